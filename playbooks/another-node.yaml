version: 1
id: another-node
description: Under Slurm, resumes the job away from the faulty node. Elsewhere, only writes an issue file.
let:
  movable: run.job.backend == "slurm"
steps:
  - {when: movable, pick_checkpoint: {which: latest}}
  - {when: movable, stop: {}}
  - {when: movable, launch: {avoid_nodes: true}}
  - {when: movable, verify: {}}
  - write_issue
