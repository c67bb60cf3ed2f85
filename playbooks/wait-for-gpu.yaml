version: 1
id: wait-for-gpu
description: Waits until the other process has left enough of the card, then resumes the job unchanged.
params:
  blind_wait: 10s  # where the card cannot be read; it triples with each use
let:
  card: (run.machine.gpus or []) | rejectattr("in_use", "false") | rejectattr("memory_total", "none") | list
  gpu: card[finding.facts.gpu] if finding.facts.gpu is integer and finding.facts.gpu < card | length else card | first | default(none)
  needed: (finding.facts.own_bytes or 0) + (finding.facts.asked_bytes or 0)
steps:
  - pick_checkpoint: {which: latest}
  - stop
  - wait_for:
      what: room on the GPU
      timeout: 6h
      # What the job held when it failed is only a lower bound on what it needs.
      condition: >
        gpu.memory_total - gpu.memory_used >= [[2 * needed, gpu.memory_total / 2] | max, gpu.memory_total * 0.9] | min
        if gpu else waited >= params.blind_wait * 3 ** ([uses - 1, 0] | max)
  - launch
  - verify
  - write_issue
