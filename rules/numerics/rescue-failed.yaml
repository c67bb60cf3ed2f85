version: 1
id: rescue-failed
severity: critical
description: |
  The hook put good weights back after they went NaN, but the job then ended without real progress: it took too few
  steps, its loss stayed far too high, or most of its steps were dropped. Its weights are finite, and not trained.
params:
  most_dropped: 0.5
needs: [run.hook.rescues]
only_if: >
  run.hook.rescues and run.exited_cleanly and run.hook.weights_finite
  and not (run.hook.rescues[-1].overruled or run.hook.rescues[-1].model_ended)
let:
  last: run.hook.rescues[-1]
  # One bad batch may well be among the very last.
  ran_out: run.short_of_total is false or last.loop_runs_out and run.hook.ending == "returned" and not run.short_of_total
  harmless: last.dropped == 1 and (last.steps_after or ran_out)
  wasted: run.hook.dropped > params.most_dropped * run.hook.steps and last.steps_after < run.hook.dropped / 2
when: wasted or not (last.held or harmless)
grade: witnessed
cause: 88
suppresses: [rescued, loss-diverged, loss-regressed]
message: >
  The weights had gone bad by step {{ last.last_step(run.hook.steps_before) }} and were put back, but
  {% if not last.loss_is_back %}the loss never came down again.
  {% else %}the job ended {{ last.steps_after }} steps later, with {{ run.hook.dropped }} of its {{ run.hook.steps }} steps dropped.{% endif %}
advice: >
  {% if last.cause == "batch" %}Look for NaN in the data from the dropped steps on, and at what the script does when it sees one.
  {% else %}Train again with a lower learning rate.{% endif %}
playbook: rollback-lower-lr
tests:
  - name: the script ends as soon as it has seen the NaN
    run:
      job: {state: gone, exit_code: 0}
      hook: {passes: 50, steps: 50, weights_finite: true, rescues: [{step: 50, back_to_step: 49}]}
    fires: true
  - name: the bad batch was the last of a loop that cannot end early
    run:
      job: {state: gone, exit_code: 0}
      hook: {passes: 50, steps: 50, weights_finite: true, ending: returned, rescues: [{step: 50, back_to_step: 49, loop_runs_out: true}]}
    fires: false
  - name: the loss stays far above where it was
    run:
      job: {state: gone, exit_code: 0}
      hook:
        passes: 500
        steps: 500
        weights_finite: true
        rescues: [{cause: climb, step: 50, back_to_step: 30, steps_after: 450, loss_before: 0.5, loss_after: 900}]
    fires: true
  - name: training went on
    run:
      job: {state: gone, exit_code: 0}
      hook:
        passes: 500
        steps: 500
        weights_finite: true
        rescues: [{cause: climb, step: 50, back_to_step: 30, steps_after: 450, loss_before: 0.5, loss_after: 0.1}]
    fires: false
