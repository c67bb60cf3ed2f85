version: 1
id: loss-regressed
severity: warning
description: |
  The training loss leapt to `times` its level, at least halfway back to where it began, and is not coming down. A blow-up
  that stays finite often leaves a model that predicts the same for every input. It needs the hook, to rule out a new
  model, a new optimizer and the swings of a GAN.
params:
  times: 2
  readings: 4
needs: [run.loss, run.hook.trains]
only_if: >
  not (run.reward or run.in_sweep or run.hook.settings_vary or run.hook.searching_rate)
  and run.loss.last is finite and run.hook | has_unlearned(params.times)
let:
  leap: run.loss | lasting_leap(params.times, params.readings)
when: leap
suppresses: [loss-spike, loss-rising, loss-plateau, metric-stalled]
evidence: [run.loss.latest]
message: >
  The training loss leapt from about {{ leap.before | number }}, and {{ leap.readings }} readings later is still about
  {{ leap.after | number }}.
advice: >
  Unless the script changed its loss or its data there, the model has lost much of what it had learned. Use a checkpoint
  from before the leap. To train it again, {{ run.how_to_lower_rate }}.
playbook: report
tests:
  - name: a classifier falls back to guessing
    generate: &collapse "{% for loss in [1.6, 0.9, 0.6, 0.5, 0.45, 0.4, 0.38, 1.4, 2.31, 2.3, 2.3, 2.3] %}Epoch {{ loop.index }} loss {{ loss }}\n{% endfor %}"
    run:
      job: {state: gone, exit_code: 0}
      hook: &seen
        passes: 120
        newest_optimizer_at: 1
        history:
          - {step: 1, time: 1, loss: 2.3}
          - {step: 40, time: 2, loss: 0.5}
          - {step: 50, time: 3, loss: 0.4}
          - {step: 60, time: 4, loss: 0.4}
          - {step: 117, time: 5, loss: 2.3}
          - {step: 118, time: 6, loss: 2.3}
          - {step: 119, time: 7, loss: 2.3}
          - {step: 120, time: 8, loss: 2.3}
    says: [about 0.425, about 2.3]
  - {name: a new stage with its own optimizer, generate: *collapse, run: {hook: {<<: *seen, newest_optimizer_at: 75}}, fires: false}
  - {name: a discriminator is caught up with, generate: *collapse, run: {hook: {<<: *seen, losses_in_turn: 2}}, fires: false}
  - name: harder data, which it is learning
    generate: "{% for loss in [1.6, 0.9, 0.6, 0.5, 0.45, 0.4, 0.38, 3.9, 3.0, 2.3, 1.7] %}Epoch {{ loop.index }} loss {{ loss }}\n{% endfor %}"
    run: {hook: *seen}
    fires: false
  - name: a slow rise, as of a value function's error
    generate: "{% for loss in [1.6, 0.9, 0.5, 0.4, 0.4, 0.5, 0.65, 0.8, 1, 1.3, 1.6, 2, 2.2, 2.3] %}Epoch {{ loop.index }} loss {{ loss }}\n{% endfor %}"
    run: {hook: *seen}
    fires: false
