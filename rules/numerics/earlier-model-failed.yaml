version: 1
id: earlier-model-failed
severity: warning
description: |
  The job trains several models in turn, and one of them ended with NaN weights, or too soon after a blow-up to have got
  over it. The later ones hide that. Where the optimizers' settings vary, `sweep-trial-diverged` says so instead.
needs: [run.hook.trains]
only_if: run.hook.bad_models and not run.hook.settings_vary or run.hook.unrecovered
let:
  more: run.hook.bad_model_count - run.hook.bad_models | length
when: not run.in_sweep
grade: witnessed
message: >
  {% for model in run.hook.bad_models %}Model {{ model.number }} ended its training with NaN or inf weights, bad by its step {{ model.step }}.
  {% endfor %}{{ "So did %d more." % more if more > 0 else "" }}
  {% for rescue in run.hook.unrecovered[:8] %}Model {{ rescue.model }} blew up and was put back, but
  {{ "ended %d steps later" % rescue.steps_after if rescue.loss_is_back else "its loss never came down again" }}.
  {% endfor %}The job went on to the next.
advice: >
  Unless the script went back to earlier weights, leave such a model out of any mean or ensemble, or train it again with
  a lower learning rate. If it was a trial of other settings, that is its result.
playbook: report
tests:
  - name: the second of three folds
    run: {hook: {passes: 300, models: 3, weights_finite: true, bad_models: [{number: 2, step: 40}], bad_model_count: 1}}
    says: [Model 2, step 40]
  - name: a fold that stops at its first NaN loss
    run:
      hook: {passes: 300, models: 3, rescues: [{cause: climb, step: 150, back_to_step: 130, model: 2, model_ended: true}]}
    says: ended 0 steps later
  - name: a fold that got over it
    run:
      hook:
        passes: 300
        rescues: [{cause: climb, step: 150, back_to_step: 130, steps_after: 50, model: 2, model_ended: true}]
    fires: false
  - name: a grid of rates
    run: {hook: {passes: 300, models: 3, settings_vary: true, bad_models: [{number: 2, step: 40}], bad_model_count: 1}}
    fires: false
