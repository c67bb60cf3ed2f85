version: 1
id: rollback-lower-lr
description: >
  Resumes from before the loss began to climb, with a lower learning rate both in the flags and in a copy of the
  checkpoint's optimizer and scheduler state.
params:
  factor: 0.3
  times: 3
steps:
  - pick_checkpoint: {which: before-blow-up}
  - scale_knob: {knob: lr, by: params.factor}
  - stop
  - launch
  - verify
  - write_issue
follows_up: [loss-diverged]
escalate: {after: params.times, to: report}
