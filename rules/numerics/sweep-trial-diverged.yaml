version: 1
id: sweep-trial-diverged
severity: info
description: |
  The job tries several settings of its optimizer, and a model ended with NaN weights. It was left alone, since with a
  lower rate it would have been another experiment.
needs: [run.hook.trains]
only_if: run.hook.bad_models and run.hook.settings_vary
let:
  more: run.hook.bad_model_count - run.hook.bad_models | length
when: "true"
grade: witnessed
message: >
  The job tries several optimizer settings. Ended with NaN or inf weights, and left alone:
  {% for model in run.hook.bad_models %}model {{ model.number }}{{ ", " if not loop.last else "" }}{% endfor %}
  {{- ", %d more" % more if more > 0 else "" }}{{ ", and the latest" if run.hook.weights_finite is false else "" }}.
tests:
  - name: a grid of rates
    run: {hook: {passes: 300, models: 3, settings_vary: true, bad_models: [{number: 2, step: 40}], bad_model_count: 1}}
    says: "alone: model 2."
  - name: folds
    run: {hook: {passes: 300, models: 3, bad_models: [{number: 2, step: 40}], bad_model_count: 1}}
    fires: false
