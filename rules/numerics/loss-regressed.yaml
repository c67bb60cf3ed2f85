version: 1
id: loss-regressed
severity: warning
description: |
  The training loss leapt to `times` its level, at least halfway back to where it began, and has stayed there for `steps`.
  A blow-up that stays finite often leaves a model that predicts the same for every input.

  The hook must have seen the rate or the weights leap too, or else the loss stuck as high as it began. It also rules out
  a new optimizer and the swings of a GAN. Under a loss scale, the leap must show in `readings` of the log as well.
params:
  times: 2
  steps: 30
  readings: 4
needs: [run.hook.trains]
only_if: not (run.reward or run.in_sweep or run.hook.settings_vary or run.hook.searching_rate or run.hook.weights_finite is false)
let:
  leap: run.hook | regression(params.times, params.steps)
when: >
  leap and (run.loss and run.loss | has_lasting_leap(params.readings) if run.hook.has_grad_scaler or run.hook.uses_fp16
  else not run.loss or run.loss.count < 2 or run.loss.since_best)
grade: witnessed
suppresses: [loss-spike, loss-rising, loss-plateau, metric-stalled]
evidence: [run.loss.latest if run.loss else none]
message: >
  The training loss leapt after step {{ leap.step }}, and {{ leap.steps_since }} steps later is still about
  {{ leap.times | round | int }} times what it had been.
  {{ "The learning rate had gone up." if leap.rate_rose else "The weights have grown severalfold since." if leap.weights_grew else "" }}
advice: >
  {{ "The" if leap.rate_rose else "Unless the script changed its loss or its data there, the" }} model has lost much of what it had
  learned, so prefer a checkpoint from before that step, if there is one. To do better, {{ run.how_to_lower_rate }}.
playbook: report
tests:
  - name: a classifier that prints nothing falls back to guessing
    run:
      job: {state: gone, exit_code: 0}
      hook: &collapsed
        passes: 200
        newest_optimizer_at: 1
        history: [
          {step: 1, time: 1, loss: 2.3}, {step: 40, time: 1, loss: 0.5}, {step: 50, time: 1, loss: 0.4}, {step: 60, time: 1, loss: 0.4},
          {step: 70, time: 1, loss: 2.3}, &high {step: 200, time: 1, loss: 2.3},
          *high, *high, *high, *high, *high, *high, *high, *high, *high, *high, *high, *high, *high, *high]
    says: [after step 60, 6 times]
  - {name: a new stage with its own optimizer, run: {hook: {<<: *collapsed, newest_optimizer_at: 65}}, fires: false}
  - {name: a discriminator is caught up with, run: {hook: {<<: *collapsed, losses_in_turn: 2}}, fires: false}
  - {name: only the loss scale may have grown, run: {hook: {<<: *collapsed, has_grad_scaler: true}}, fires: false}
  - name: under a loss scale, the log shows it too
    generate: "{% for loss in [1.6, 0.9, 0.6, 0.5, 0.45, 0.4, 0.38, 1.4, 2.31, 2.3, 2.3, 2.3] %}Epoch {{ loop.index }} loss {{ loss }}\n{% endfor %}"
    run: {hook: {<<: *collapsed, has_grad_scaler: true}}
  - name: the loss that the script prints is at its best
    generate: "{% for loss in [1.6, 0.9, 0.6, 0.5] %}Epoch {{ loop.index }} loss {{ loss }}\n{% endfor %}"
    run: {hook: *collapsed}
    fires: false
