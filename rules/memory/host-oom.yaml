version: 1
id: host-oom
severity: critical
description: The machine, container or allocation ran out of RAM. Each loader worker and each rank holds its own copy of the data.
match:
  - 'DefaultCPUAllocator: (?:can.t allocate|not enough) memory(?:: you tried to allocate (?P<asked>\d+))?'
  - '^(?:[\w.]+\.)?(?:_?Array|Arrow)?MemoryError(?::|$)'
  - 'Error: .{0,160}(?:Cannot allocate memory|The paging file is too small|\[Errno 12\]|\[WinError 1455\])|fork: Cannot allocate memory'
  - '(?:what\(\):|Error:|instance of) +.?std::bad_alloc|memory allocation of \d+ bytes failed'
  - 'OOM when allocating tensor.{0,300}by allocator (?:cpu|mklcpu)'
  - '(?P<killer>Detected \d+ oom[-_]kill event|task[s]? [\d,-]+: Out Of Memory|Exceeded (?:job|step) memory limit|exceeded memory limit \()'
  - '(?P<killer>Out of memory: Kill(?:ed)? process|cgroup out of memory|Reason: +OOMKilled|State: OUT_OF_MEMORY)'
  - '(?P<killer>TERM_MEMLIMIT:|PBS: job killed: [pv]?mem|gone over (?:cgroup )?memory limit)'
  - '(?P<killer>killed due to (?:the node running low on memory|memory pressure)|RayOutOfMemoryError: )'
  - '(?P<killer>killed by YARN for exceeding (?:physical )?memory|is running .{0,20}beyond .{0,14}memory limit|java\.lang\.OutOfMemoryError)'
  - '(?P<killer>node was low on resource: memory|ObjectStoreFullError: |replica \w+ \d+ ran out-of-memory|exceeds job (?:hard|master) limit .h_(?:vmem|rss))'
  - 'Error: bad allocation$|OpenBLAS(?: error)?: Memory allocation still failed|shared file mapping: .{0,80}error code: <1455>'
unless: ['(?i)\bwarn(?:ing)?\b(?! +Evicted)|\bretrying\b|cudaError|CUDA error|bad_alloc: out.of.memory|^\s+(?:raise|except)\b']
or_when: run.job.reason == "OUT_OF_MEMORY" or run.job.oom_killed and not run.stopped_by
clues:
  sigkill: ['\bKilled\b|SIGKILL|(?:exitcode:|code|code =) -9\b|on signal 9\b']
  died: ['\bKilled\b|SIGKILL|Bus error|CANCELLED AT']
let:
  during: run | memory_phase("") if hit and not killer else none  # the playbook then leaves the batch alone
  # The cgroup's count may have risen for a neighbour, so the job must also have ended as a killed one does.
  as_if_killed: >
    run.job.exit_code in (-9, 137) or clues.sigkill is final
    or run.job.exit_code is none and not run.attempt.tracebacks and run.short_of_total and (run.log_age_s or 0) < 3600
  # Older Slurm says "at some point" of jobs that only filled the page cache, and ended well.
  harmless: hit and "at some point" in hit.first.text and clues.died is not final
when: >
  not harmless and hit.following is not matching("Out of memory error on GPU") if hit
  else as_if_killed or run.job.reason == "OUT_OF_MEMORY"
suppresses: [terminated]
cause: 72
grade: run.failure_grade
message: >
  {% if run.job.oom_killed and not hit %}The kernel killed the job for using more RAM than there was: the count of
  such kills in its cgroup rose as it died.
  {% elif killer or not hit %}The job was killed for using more RAM than it was allowed.
  {% else %}The host ran out of RAM{{ " while allocating " ~ asked | size if asked else "" }}.{% endif %}
advice: >
  Ask for more memory (`--mem` under Slurm), or use fewer loader workers or a smaller batch. If it grew over time, look
  for tensors or results that are kept from every step.
playbook: smaller-batch
tests:
  - {name: PyTorch, log: "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 2147483648 bytes.", says: 2 GiB}
  - {name: NumPy, log: "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 74.5 GiB for an array with shape (100000, 100000)"}
  - {name: Ray, log: "ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory."}
  - name: the scheduler explains a dead worker
    log: |
      RuntimeError: DataLoader worker (pid 12) is killed by signal: Killed.
      slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.batch.
    says: was killed
  - {name: the cgroup's count, run: {job: {state: gone, exit_code: -9, oom_killed: true}}, says: cgroup}
  - name: the count explains a killed rank
    log: "E0101 10:00:00.000000 4 api.py:869] failed (exitcode: -9) local_rank: 1 (pid: 6) of binary: python"
    run: {job: {state: gone, exit_code: 1, oom_killed: true}}
  - {name: a neighbour was killed, log: "KeyError: 'label'", run: {job: {state: gone, exit_code: 1, oom_killed: true}}, fires: false}
  - {name: any other SIGKILL, run: {job: {state: gone, exit_code: -9}}, fires: false}
  - {name: Slurm's end state alone, run: {job: {state: gone, reason: OUT_OF_MEMORY}}}
  - {name: TensorFlow's hint, log: "W tensorflow/core/framework/cpu_allocator_impl.cc:82] Allocation of 188160000 exceeds 10% of free system memory.", fires: false}
  - {name: the GPU's memory, log: "MemoryError: std::bad_alloc: out_of_memory: CUDA error at: rmm/cuda_memory_resource.hpp", fires: false}
  - {name: a Kubernetes eviction, log: "1m  Warning  Evicted  pod/train  The node was low on resource: memory."}
