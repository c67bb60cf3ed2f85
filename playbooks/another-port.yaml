version: 1
id: another-port
description: Starts the job on a free port, once it is certain that the port's holder is not a live copy of the job.
steps:
  - when: twin()
    refuse:
      reason: another copy of the job is running ({{ twin() }}), and probably holds the port
  - pick_checkpoint: {which: latest}
  - set_knob: {knob: port, to: free_port()}
  - stop
  - launch
  - verify
  - write_issue
