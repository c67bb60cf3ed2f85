version: 1
id: loss-diverged
severity: critical
description: |
  The training loss is finite, but orders of magnitude above where it was, and staying there. Adam and gradient
  clipping often keep a run that has blown up from ever reaching NaN. In reinforcement learning, where the loss grows
  with the rewards, this is a warning, and none while the reward still improves. A later stage may simply have a larger loss, so a job that exited 0 has failed only
  if the hook saw its weights grow `weight_growth` times over, and the loss has not come down since it rose. With such
  weights, the finding stays until the loss is back under `times_start` times its start.
params:
  readings: 5
  times_best: 100
  times_start: 10
  weight_growth: 100
  confirm_after: 5m
clues:
  said: ['(?i)^\W*(?:\w+Error: )?(?:training|loss) (?:has )?diverged\b(?!.*\b(?:attempt|retry|restart|roll|LR\b|rate))']
needs: [run.loss]
only_if: clues.said or run.loss.count > 2 and run.loss.last > params.times_start
let:
  # Its learning rate gives away a run that blew up `from_the_start`. A `settling` loss has come down since it rose.
  climbed, still_up, start, from_the_start, settling, lr: run | divergence(params.readings, params.times_start, params.times_best)
  gave_up: clues.said is final and not run.job.live and run | lines_after(clues.said) < 10
  reward_improves: run.reward and run.reward.since_best < params.readings < run.reward.count
  weights_grew: (run.hook.weight_growth or 0) >= params.weight_growth and run.hook.models == 1 and not run.hook.searching_rate
  rose: climbed or still_up and weights_grew
when: (gave_up or (rose or from_the_start) and run.loss.values is not running_total and not reward_improves) and not run.in_sweep
soften: >
  run.reward or (run.attempt.series | join(" ") ~ run.loss.latest.text) is matching("(?i)unnamed|reward|rew_mean|value_loss|critic|episode")
cause: 62
suppresses: [loss-spike, loss-rising, loss-regressed, overfitting, metric-stalled]
evidence: [run.loss.latest, clues.said if gave_up else none]
grade: >
  witnessed if weights_grew and not settling
  else measured if run.job.live and run.changes.lr and lasted > params.confirm_after and not settling else run.failure_grade
message: >
  {% if gave_up and not rose %}The script stopped, saying that training had diverged.
  {% else %}The training loss has diverged: it is {{ run.loss.last | number }}{{ ", after starting near " ~ start | number if rose
  else ", under a learning rate of up to " ~ lr | number }}.{% endif %}
advice: >
  {% set lr = run | rate_when_bad %}
  Go back to before the climb: {{ run.how_to_lower_rate }}.{{ " Stay below %s, at which it went bad." % (lr | number) if lr }} Check that gradients are clipped.
playbook: report
tests:
  - name: a job that exited 0 with blown-up weights
    generate: "{% for loss in [2.3, 1.5, 1.1, 4000, 9000, 3000, 7000, 5000] %}step {{ loop.index }} loss {{ loss }}\n{% endfor %}"
    run: {job: {state: gone, exit_code: 0}, hook: {first_weight_norm: 2, weight_norm: 900}}
    severity: critical
  - name: a second stage on a larger scale
    generate: "{% for loss in [2.3, 1.5, 1.1, 9000, 8000, 7000, 6500, 6000] %}step {{ loop.index }} loss {{ loss }}\n{% endfor %}"
    run: {job: {state: gone, exit_code: 0}, hook: {first_weight_norm: 2, weight_norm: 900}}
    severity: warning
  - name: blown-up weights, under a loss that is sinking but still far above its start
    generate: &sinking "{% for loss in [1.4, 1.4, 1.4, 570, 350, 300, 270, 250, 210, 170, 130, 90] %}step {{ loop.index }} loss {{ loss }}\n{% endfor %}"
    run: {job: {state: gone, exit_code: 0}, hook: &blown_up {first_weight_norm: 2, weight_norm: 900}}
    severity: warning
  - {name: the same loss with ordinary weights, generate: *sinking, run: {hook: {first_weight_norm: 2, weight_norm: 9}}, fires: false}
  - {name: it has come all the way down, generate: *sinking, log: "step 13 loss 3\n", run: {hook: *blown_up}, fires: false}
  - name: up a thousandfold for five readings
    generate: "{% for loss in [2.3, 1.5, 1.1, 4000, 9000, 3000, 7000, 5000] %}step {{ loop.index }} loss {{ loss }}\n{% endfor %}"
    severity: critical
    says: ["5000", "2.3"]
  - name: the rate is that of the leap, not of the noise before it
    generate: "{% for loss in [2.3, 1.5, 1.0, 1.05, 1.1, 4000, 9000, 3000, 7000, 5000] %}step {{ loop.index }} loss {{ loss }} lr {{ 0.1 if loss > 9 else 0.001 }}\n{% endfor %}"
    says: Stay below 0.1,
  - name: only four so far
    generate: "{% for loss in [2.3, 1.5, 1.1, 1.0, 9000, 3000, 7000, 5000] %}step {{ loop.index }} loss {{ loss }}\n{% endfor %}"
    fires: false
  - name: huge from the first reading, under an absurd rate
    generate: "{% for at in range(1, 9) %}step {{ at }} loss {{ 9 - at }}.1e9 lr 50.0\n{% endfor %}"
    says: up to 50
  - name: huge from the first reading, but not from the first step
    generate: "{% for at in range(1, 9) %}step {{ at * 10 }} loss {{ 9 - at }}.1e9\n{% endfor %}"
    run:
      hook:
        passes: 80
        history:
          - {step: 1, time: 1, loss: 1.16}
          - {step: 76, time: 2, loss: 1.5e+9}
          - {step: 77, time: 3, loss: 1.4e+9}
          - {step: 78, time: 4, loss: 1.3e+9}
          - {step: 79, time: 5, loss: 1.2e+9}
          - {step: 80, time: 6, loss: 1.1e+9}
    says: starting near 1.16
  - name: a squared error in dollars
    generate: "{% for at in range(1, 9) %}step {{ at }} loss {{ 9 - at }}.1e9 lr 0.001\n{% endfor %}"
    fires: false
  - name: a sum over the epoch's batches
    generate: "{% for at in range(1, 400) %}step {{ at }} loss {{ at * 2.25 }}\n{% endfor %}"
    fires: false
  - name: a loss that starts near 0 and grows
    generate: "{% for at in range(1, 9) %}step {{ at }} loss {{ 0.000001 * 6 ** at }}\n{% endfor %}"
    fires: false
  - name: a millionfold within its first readings
    generate: "{% for loss in [0.9, 40000.5, 800000000.5] %}epoch {{ loop.index }} loss {{ loss }}\n{% endfor %}"
  - name: two steps that overflowed
    generate: "{% for loss in [0.9, 0.8, 'inf', 'inf'] %}step {{ loop.index }} loss {{ loss }}, skipping\n{% endfor %}"
    run: {job: {state: alive}}
    fires: false
  - name: one wild batch
    generate: "{% for loss in [0.9, 0.8, 800000000.5] %}step {{ loop.index }} loss {{ loss }}\n{% endfor %}"
    fires: false
