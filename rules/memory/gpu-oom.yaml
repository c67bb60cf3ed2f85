version: 1
id: gpu-oom
severity: critical
description: The GPU ran out of memory. The batch, the sequence length or the model is too large for it.
match:
  - CUDA out of memory(\. Tried to allocate (?P<asked>[\d.]+ \w+))?
cause: 70
message: The GPU ran out of memory{{ " while allocating " ~ asked if asked else "" }}.
advice: Halve the batch and double gradient accumulation. A plain restart would only repeat it.
playbook: smaller-batch
tests:
  - name: the job died of it
    log: "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
    says: 2.00 GiB
  - name: the job handled it
    log: |
      CUDA out of memory, skipping this batch
      Epoch 2: train loss = 0.5
    fires: false
