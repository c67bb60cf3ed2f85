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
  Of models with different optimizer settings, these ended with NaN or inf weights and were left alone:
  {{ run.hook.bad_models | map(attribute="number") | join(", ") }}{{ " and %d more" % more if more > 0 else "" }}.
tests:
  - name: a grid of rates
    run: {hook: {passes: 300, models: 3, settings_vary: true, bad_models: [{number: 2, step: 40}], bad_model_count: 1}}
    says: "alone: 2."
  - name: folds
    run: {hook: {passes: 300, models: 3, bad_models: [{number: 2, step: 40}], bad_model_count: 1}}
    fires: false
