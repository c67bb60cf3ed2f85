version: 1
id: rescued
severity: info
description: |
  The weights went NaN, and the hook put good ones back without a restart. The script does not know: a running mean of
  its loss may go on printing NaN or a huge value, which is no sign of new trouble.
needs: [run.hook.rescues]
only_if: run.hook.is_rescued
when: "true"
grade: witnessed
suppresses: [loss-diverged, loss-spike, loss-rising]
message: >
  Rescued in place, dropping {% for rescue in run.hook.rescues[-5:] %}{{ rescue.dropped_steps(run.hook.steps_before) }}{{ ", " if not loop.last else "" }}{% endfor %}
  {{- " and earlier ones, %d in all" % run.hook.dropped if run.hook.rescues | length > 5 else "" }}.
  The learning rate {% if run.hook.lr_scale != 1 %}is {{ run.hook.lr_scale | number }} times the script's
  {%- elif run.hook.rescues | rejectattr("lr_factor", "eq", 1) | list %}was lowered, and is the script's own again
  {%- else %}is unchanged{% endif %}.
tests:
  - name: one bad batch
    run:
      hook: {passes: 80, steps: 80, weights_finite: true, rescues: [{step: 50, back_to_step: 49, steps_after: 30}]}
    fires: true
  - name: a fold that has ended
    run:
      hook:
        passes: 300
        steps: 300
        weights_finite: true
        rescues: [{cause: climb, step: 150, back_to_step: 130, lr_factor: 0.3, model: 2, model_began: 100, model_ended: true}]
    says: [steps 31 to 50 of model 2, was lowered]
  - name: the weights have gone bad again
    run:
      hook: {passes: 80, steps: 80, weights_finite: false, rescues: [{step: 50, back_to_step: 49, steps_after: 3}]}
    fires: false
