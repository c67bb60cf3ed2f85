version: 1
id: gpu-oom
severity: critical
description: |
  The GPU or TPU ran out of memory. The batch, the sequence length or the model is too large for it. Where the
  message's numbers show fragmentation or another process instead, a more specific rule takes over.
match:
  - '(?:CUDA|HIP|XPU|NPU|MPS backend) out of memory(?:\. Tried| \(MPS)'
  - '(?:Error|Exception|what\(\)): .{0,120}(?:CUDA|HIP|XPU|NPU|GPU|MPS backend) (?:ran )?out of memory'
  - '(?:torch|cuda|cupy\.cuda\.memory)\.OutOfMemoryError: '
  - '(?i:\b(?:cuda|hip)\]? (?:runtime |driver )?(?:error|failure))\b.{0,60}out of memory|Triton Error .{1,8}: out of memory'
  - '^out of memory$|CUresult error.{1,20}out of memory|Failed to CUDA (?:calloc|malloc)(?: async)? \d+ bytes'
  - 'Error\b.{0,120}(?:CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|hipErrorOutOfMemory|HSA_STATUS_ERROR_OUT_OF_RESOURCES)'
  - 'Error\b.{0,120}_STATUS_(?:ALLOC_FAILED|INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)'
  - 'Error\b.{0,80}(?P<likely>CUBLAS_STATUS_NOT_INITIALIZED|Unable to find a valid cuDNN algorithm)'
  - '(?:RESOURCE_EXHAUSTED|Resource exhausted): .{0,120}(?:ut of memory|llocat|Attempting to reserve)'
  - 'OOM when allocating tensor'
  - 'ResourceExhaustedError: .{0,200}(?:failed to allocate memory|Out of memory)'
  - '^(?:failed to allocate memory$|Out of memory while trying to allocate)'
  - 'Dst tensor is not initialized'
  - 'Out of memory error on GPU'
  - 'kIOGPUCommandBufferCallbackErrorOutOfMemory|RuntimeError: Invalid buffer size: \d'
  - 'No executable batch size found|No available memory for the cache blocks|Not enough memory\. Please try to increase --mem-fraction'
  - '(?P<busy>CUDA-capable device.{1,12} busy or unavailable|is less than desired GPU memory utilization)'
  - 'Check failed: \w+ == cudaSuccess.{0,20}out of memory'
  - 'errors_impl\.ResourceExhaustedError: |(?:GpuArrayException|THCudaCheck FAIL).{0,200}out of memory'
  - '(?:cudaMalloc\w*|hipMalloc|cuMemAlloc\w*)\b.{0,40}(?:failed|error).{0,40}out of memory|^Error out of memory at line \d+ in file'
  - 'NCudaLib::TOutOfMemoryError|stack_like_memory_pool\.h.{0,20}Out of memory|std::bad_alloc: (?:out.of.memory|cudaErrorMemoryAllocation|CUDA error)'
  - 'Error: .{0,80}(?:not enough GPU video memory|(?:PI|UR_RESULT)_ERROR_OUT_OF_(?:RESOURCES|DEVICE_MEMORY)|\[metal::malloc\]|Allocation on device)'
  - 'Error: (?P<likely>NVML_SUCCESS) == r INTERNAL ASSERT FAILED at .{0,120}CUDACachingAllocator'
  - '(?:(?i:(?:CUDA|GPU) (?:ran )?out of memory)|\bOOM\b).{0,40}\b(?i:exiting|aborting|stopping training|terminating)\b'
  - 'Error: .{0,60}memory isn.t enough and alloc failed'
  - '(?i)^\W*(?:CUDA|GPU) (?:ran )?out of memory\W*$|\bfailed with (?:a )?(?:CUDA|GPU) OOM\b'
unless:
  - '(?i)(?<!NCCL )\bwarn(?:ing)?\b|\bW (?:tensorflow|external)/(?!core/framework/op_kernel.*OOM when)|^W\d{4} |\bskipping\b|\bretrying\b|not a failure|重试|跳过'
  # XLA and TensorFlow ask for less until it fits.
  - 'failed to allocate .{1,40} from device: '
  - 'by allocator (?:cpu|mklcpu)|more than 1EB|^\s+(?:raise|except|if|print)\b'
clues:
  report: ['Tried to allocate \d']
  # A search for the batch size runs out of memory on purpose.
  tried_again:
    - '(?i)\b(?:trying|testing|retrying|probing)\b.{0,30}\bbatch[ _-]?size\W{1,3}\d'
    - '(?i)\b(?:found|best|using|selected|optimal) batch[ _-]?size(?: found| is)?\W{1,3}\d|\bauto_?batch\]?:? \w'
let:
  # The line with the numbers need not be the last that matched.
  report: clues.report if clues.report is final else hit
  text: report.evidence.text ~ " " ~ report.following
  gpu, asked_bytes, total_bytes, free_bytes, tensor_bytes, reserved_bytes, own_bytes, listed: text | gpu_memory
  # "wake-up", "engine", "loading" or "acting", where the batch size has no part in it.
  during: run | memory_phase(text)
  hints_expandable: '"expandable_segments" in text'
  hip: '"HIP" in text'
  only_warned: hit.first.text is matching("W tensorflow/") and hit.evidence.text is matching("W tensorflow/")
# TensorFlow logs a failed operation as a warning, and the script may catch it. It counts if it ends a dead job's log.
when: >
  (clues.tried_again is not after(hit) or "No executable" in text)
  and (not only_warned or run.ended_early and run | lines_after(hit) == 0)
cause: 69 if likely else 71 if "Failed to CUDA" in text else 70
grade: run.failure_grade
message: >
  {% if likely %}A GPU library failed ({{ likely }}). That is most often a lack of GPU memory, though the log
  does not prove it.
  {% else %}The GPU ran out of memory
  {{- {"wake-up": " as vLLM woke up", "engine": " for the generation engine", "loading": " as the model was loaded",
  "acting": " as the agent acted"}[during]
  if during else " during evaluation" if run.in_evaluation else "" }}
  {{- " while allocating " ~ asked_bytes | size if asked_bytes else "" }}
  {{- ", with %s of %s in tensors" % (tensor_bytes | size, total_bytes | size) if tensor_bytes and total_bytes else "" }}.
  {% endif %}
advice: >
  {% if asked_bytes and total_bytes and asked_bytes > total_bytes %}One tensor is {{ (asked_bytes / total_bytes) | round(1) }}
  times the whole card, so look for an input that is far too long, or a broadcast by mistake.
  {% elif during == "wake-up" %}vLLM takes its share of the card back when it wakes, and training still holds part of it. Lower its
  `gpu_memory_utilization`, or offload the optimizer and the weights before it wakes.
  {% elif during == "engine" %}{{ "Raise" if "cache blocks" in text or "increase --mem" in text else "Lower" }} the engine's share of the card
  (`gpu_memory_utilization` in vLLM), shorten its longest sequence, or spread it over more GPUs.
  {% elif during == "loading" %}The weights alone do not fit. Load them in bf16 or quantised, or shard them over more GPUs.
  {% elif during == "acting" %}The size of the training batch has no part in that. Run fewer environments at once, or
  use smaller observations.
  {% elif run.in_evaluation %}Lower the evaluation batch size, and evaluate under `torch.no_grad()`.
  {% else %}{{ "The batch is 1 already, so" if (run.hook.batch_size or run.setting("batch_size")) == 1
  else "Halve the batch and double gradient accumulation. At a batch of 1," }} shorten the sequences, turn on gradient
  checkpointing or use bf16.{% endif %} A plain restart would only repeat it.
  {{ "If you set PYTORCH_MPS_HIGH_WATERMARK_RATIO, set the low ratio below it too; 0.0 can take the machine down." if "MPS" in text else "" }}
playbook: smaller-batch
tests:
  - name: a full card, with the job listed by its pid
    log: >
      torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 24.00 GiB
      of which 512.00 MiB is free. Process 81 has 23.49 GiB memory in use. Of the allocated memory 22.00 GiB is allocated
      by PyTorch, and 90.00 MiB is reserved by PyTorch but unallocated.
    says: [allocating 2 GiB, 22 GiB of 24 GiB, Halve]
  - name: one tensor larger than the card
    log: "RuntimeError: HIP out of memory. Tried to allocate 160.00 GiB (GPU 0; 16.00 GiB total capacity; 1.00 GiB already allocated; 14.20 GiB free; 1.10 GiB reserved in total by PyTorch)"
    says: 10.0 times
  - name: MPS
    log: "RuntimeError: MPS backend out of memory (MPS allocated: 17.00 GB, other allocations: 1.10 GB, max allowed: 18.13 GB). Tried to allocate 256.00 MB on private pool."
    says: [256 MiB, WATERMARK]
  - {name: vLLM wakes, log: "RuntimeError: CUDA Error: out of memory at /workspace/csrc/cumem_allocator.cpp:62", says: gpu_memory_utilization}
  - {name: no room for vLLM's cache, log: "ValueError: No available memory for the cache blocks.", says: Raise the engine's share}
  - name: the model does not fit
    log: |
      Traceback (most recent call last):
        File "train.py", line 9, in <module>
        File "/venv/site-packages/torch/nn/modules/module.py", line 930, in _apply
        File "/venv/site-packages/torch/nn/modules/module.py", line 1329, in convert
      RuntimeError: CUDA error: out of memory
    says: weights alone
  - name: an agent's rollout
    log: |
      Traceback (most recent call last):
        File "train.py", line 9, in <module>
        File "/venv/site-packages/stable_baselines3/common/on_policy_algorithm.py", line 202, in collect_rollouts
      RuntimeError: CUDA error: out of memory
    says: [as the agent acted, fewer environments]
  - {name: XLA, log: "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1073741824 bytes.", says: 1 GiB}
  - {name: TensorFlow, log: "OOM when allocating tensor with shape[64,512,512] and type float on /device:GPU:0 by allocator GPU_0_bfc"}
  - {name: NCCL's own buffers, log: "ncclUnhandledCudaError: Call to CUDA function failed.\nCuda failure 2 'out of memory'"}
  - {name: cuBLAS could not start, log: "RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`", says: does not prove}
  - name: it outranks the other ranks' errors
    log: |
      [rank0]: RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4100
      [rank1]: RuntimeError: CUDA error: out of memory
  - {name: training went on, log: "RuntimeError: CUDA error: out of memory\nEpoch 2: train loss = 0.5", fires: false}
  - {name: a batch was skipped, log: "WARNING: CUDA out of memory. Tried to allocate 2.00 GiB. Skipping", fires: false}
  - {name: a search went on, log: "RuntimeError: CUDA error: out of memory\nBatch size 64 failed, trying batch size 32", fires: false}
  - {name: advice in a banner, log: "Lower --batch if you see CUDA out of memory errors", fires: false}
  - {name: a corrupt size after a timeout, log: "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate more than 1EB memory.", fires: false}
  - {name: Caffe, log: "F0101 10:00:00.000000 7 syncedmem.cpp:71] Check failed: error == cudaSuccess (2 vs. 0)  out of memory"}
  - {name: TensorFlow with no detail, log: "tensorflow.python.framework.errors_impl.ResourceExhaustedError: Graph execution error:"}
  - name: a dead log ends with TensorFlow's warning
    log: &warned "W tensorflow/core/framework/op_kernel.cc:9] Resource exhausted: OOM when allocating tensor with shape[8,8]"
  - {name: a live job may catch it, log: *warned, run: {job: {state: alive}}, fires: false}
  - name: the script caught it
    log: "W tensorflow/core/framework/op_kernel.cc:9] Resource exhausted: OOM when allocating tensor with shape[8,8]\nNext model"
    fires: false
  - name: TensorFlow only did without a faster algorithm
    log: "W tensorflow/core/common_runtime/bfc_allocator.cc:9] Allocator (GPU_0_bfc) ran out of memory trying to allocate 2GiB"
    fires: false
