version: 1
id: overfitting
severity: warning
subtype: model
description: The evaluation loss keeps rising while the training loss falls. The model is memorising its training data.
params:
  evaluations: 3
  percent: 2
needs: [run.loss, run.eval_loss]
only_if: run.eval_loss.since_best >= params.evaluations and not run.trials
let:
  rises: run.eval_loss.values | rises_in_a_row
  train: run.loss.by_epoch if run.loss.by_epoch | length > rises else run.loss.values
when: >
  rises >= params.evaluations and train | length > rises and train[-1] < train[-rises - 1]
  and run.eval_loss.last > run.eval_loss.best + (run.eval_loss.best | abs) * params.percent / 100
evidence: [run.eval_loss.latest]
message: >
  {{ run.eval_loss.name }} rose {{ rises }} times in a row, to {{ run.eval_loss.last | number }} (best
  {{ run.eval_loss.best | number }}), while the training loss fell.
advice: Use the best checkpoint and stop early, or add regularisation or data.
playbook: report
tests:
  - name: dev loss up three times, train loss down
    generate: "{% for e in range(1, 5) %}Epoch {{ e }}: train loss = 0.{{ 9 - e }}, dev loss = 1.{{ e }}\n{% endfor %}"
  - name: up only twice
    generate: "{% for e in range(1, 4) %}Epoch {{ e }}: train loss = 0.{{ 9 - e }}, dev loss = 1.{{ e }}\n{% endfor %}"
    fires: false
