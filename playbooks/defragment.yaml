version: 1
id: defragment
description: >
  Leaves the batch alone and changes how PyTorch allocates GPU memory: expandable segments, or on older versions a
  split size below the failed request. If memory runs out again, goes on to smaller-batch.
let:
  option: >
    "expandable_segments:True" if finding.facts.hints_expandable or not finding.facts.asked_bytes
    else "max_split_size_mb:%d" % [(finding.facts.asked_bytes / 1048576) | power_of_two_below, 32] | max
  present: env.PYTORCH_CUDA_ALLOC_CONF or env.PYTORCH_ALLOC_CONF or env.PYTORCH_HIP_ALLOC_CONF or ""
steps:
  - pick_checkpoint: {which: latest}
  # Which of these names is read depends on the version and the build, so they are all set alike.
  - set_env: {name: PYTORCH_CUDA_ALLOC_CONF, value: "{{ present }},{{ option }}", merge: true}
  - set_env: {name: PYTORCH_ALLOC_CONF, value: "{{ present }},{{ option }}", merge: true}
  - when: finding.facts.hip
    set_env: {name: PYTORCH_HIP_ALLOC_CONF, value: "{{ present }},{{ option }}", merge: true}
  - stop
  - launch
  - verify: {compare_speed: true}
  - write_issue
escalate:
  after: 0 if option in present else 1
  to: smaller-batch
