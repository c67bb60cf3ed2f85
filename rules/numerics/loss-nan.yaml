version: 1
id: loss-nan
severity: critical
description: |
  The training loss became NaN or infinite. Most trainers carry on regardless, overwrite their checkpoints with
  NaN weights and exit 0. The usual cause is a learning rate that is too high.
params:
  readings: 2
needs: [run.loss]
when: run.loss.nonfinite_streak >= (params.readings if run.job.live else 1)
cause: 80
suppresses: [loss-rising, loss-plateau, overfitting, metric-stalled]
evidence: [run.loss.went_nonfinite]
message: The training loss is {{ run.loss.last | number }}.
advice: >
  Resume from before the loss began to climb, with a lower learning rate. A lower flag alone is not enough: the
  checkpoint restores the old rate.
playbook: rollback-lower-lr
tests:
  - name: two NaN losses in a live run
    log: |
      Epoch 1: train loss = 0.9
      Epoch 2: train loss = nan
      Epoch 3: train loss = nan
    run: {job: {state: alive}}
  - name: one NaN in a live run may pass
    log: |
      Epoch 1: train loss = 0.9
      Epoch 2: train loss = nan
    run: {job: {state: alive}}
    fires: false
  - name: the last loss of a run that has ended
    log: |
      Epoch 1: train loss = 0.9
      Epoch 2: train loss = inf
    run: {job: {state: gone}}
    says: inf
  - name: a NaN that training got over
    log: |
      Epoch 1: train loss = nan
      Epoch 2: train loss = nan
      Epoch 3: train loss = 0.8
    fires: false
