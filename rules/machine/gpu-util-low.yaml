version: 1
id: gpu-util-low
severity: warning
subtype: performance
description: A GPU of the run is mostly idle while it trains. Usually the data loader cannot keep up.
params:
  percent: 30
for: 5m
each: run.machine.gpus
when: item.in_use is not false and item.utilization < params.percent and run.training
message: "{{ item.name }} is only {{ item.utilization }}% busy."
advice: Give the data loader more workers, or use a larger batch.
playbook: report
tests:
  - name: 29% for five minutes
    log: &training "Epoch 1: train loss = 0.9"
    run: &idle {job: {state: alive}, machine: {gpus: [{utilization: 29, in_use: true}]}}
    after: 5m
  - {name: not for long enough, log: *training, run: *idle, after: 4m, fires: false}
  - name: 30%
    log: *training
    run: {job: {state: alive}, machine: {gpus: [{utilization: 30, in_use: true}]}}
    after: 5m
    fires: false
  - name: unsupported is not zero
    log: *training
    run: {job: {state: alive}, machine: {gpus: [{in_use: true}]}}
    after: 5m
    fires: false
