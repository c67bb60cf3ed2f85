version: 1
id: stop-finished
description: Stops a job that has finished but does not exit. The run counts as complete, and is never restarted.
steps:
  - stop
  - write_issue
