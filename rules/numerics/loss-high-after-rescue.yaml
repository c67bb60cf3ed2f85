version: 1
id: loss-high-after-rescue
severity: warning
description: |
  A blow-up was undone and training went on, but the loss has not come back to where it had been. The model may have
  collapsed, or the lower rate may need more steps.
needs: [run.hook.rescues]
only_if: run.hook.is_rescued
let:
  last: run.hook.rescues[-1]
when: last.held and not last.loss_is_usual and (last.has_had_time or last.model_ended or not run.job.live)
grade: witnessed
suppresses: [loss-regressed]
message: >
  After the rescue at step {{ last.last_step(run.hook.steps_before) }} the weights are finite, but
  {{ last.steps_after }} steps later the loss was {{ last.loss_after | number }}, where it had been {{ last.loss_to_reach | number }}.
advice: Check the model's results before you use it. If they are poor, train again with a lower learning rate.
playbook: report
tests:
  - name: the job ended with its loss still up
    run:
      job: {state: gone, exit_code: 0}
      hook: &still_up
        passes: 150
        steps: 150
        weights_finite: true
        rescues: [{cause: climb, step: 70, back_to_step: 50, steps_after: 80, loss_before: 0.02, usual_loss: 0.4, loss_after: 6}]
    says: [step 70, loss was 6, had been 0.02]
  - {name: it may yet come down, run: {job: {state: alive}, hook: *still_up}, fires: false}
  - name: it has had the time
    run:
      job: {state: alive}
      hook:
        passes: 300
        steps: 300
        weights_finite: true
        rescues: [{cause: climb, step: 70, back_to_step: 50, steps_after: 230, loss_before: 0.02, usual_loss: 0.4, loss_after: 6}]
    fires: true
  - name: it was back for long, and has risen since for reasons of its own
    run:
      job: {state: gone, exit_code: 0}
      hook:
        passes: 900
        steps: 900
        weights_finite: true
        rescues: [{cause: climb, step: 70, back_to_step: 50, steps_after: 830, usual_after: 500, loss_before: 0.02, usual_loss: 0.4, loss_after: 6}]
    fires: false
  - name: the loss is back
    run:
      job: {state: gone, exit_code: 0}
      hook:
        passes: 150
        steps: 150
        weights_finite: true
        rescues: [{cause: climb, step: 70, back_to_step: 50, steps_after: 80, loss_before: 0.02, usual_loss: 0.4, loss_after: 0.03}]
    fires: false
