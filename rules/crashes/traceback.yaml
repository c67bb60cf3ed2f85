version: 1
id: traceback
severity: critical
description: The job raised an exception that nothing more specific explains. That is usually a bug, which a restart repeats.
match: Traceback \(most recent call last\)
let:
  error: run.attempt.tracebacks | rejectattr("trained_after") | list | last | default(none)
  frame: error and error.user_frame
when: not error or error.exception != "KeyboardInterrupt"
cause: 20
evidence: [error]
message: >
  {{ error.exception ~ ": " ~ error.message if error else "The job raised an exception" }}
  {{ "at %s:%d in %s" % (frame.file, frame.line, frame.function) if frame else "" }}
advice: Fix the cause, then resume with `babysit restart`.
playbook: report
tests:
  - name: names the innermost frame of the user's code
    log: |
      Traceback (most recent call last):
        File "train.py", line 88, in main
          loss = step(batch)
        File "model.py", line 12, in step
          return net(batch["x"])
        File "/venv/lib/python3.11/site-packages/torch/nn/modules/module.py", line 1, in _call_impl
          return forward_call(*args)
      KeyError: 'x'
    says: [KeyError, "model.py:12"]
  - name: training went on
    log: |
      Traceback (most recent call last):
        File "train.py", line 88, in main
      OSError: bad image
      Epoch 2: train loss = 0.5
    fires: false
