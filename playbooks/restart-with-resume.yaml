version: 1
id: restart-with-resume
description: Stops what is left of the job and resumes it, unchanged, from its latest sound checkpoint.
params:
  recent: 1h
steps:
  # A bare `kill` looks just like a crash, so a job that vanished is restarted only on good grounds.
  - when: finding.rule == "run-vanished" and not run.short_of_total
    refuse: {reason: it is not known to be short of its total; `babysit restart` resumes it}
  - when: finding.rule == "run-vanished" and (run.log_age_s or 0) > params.recent
    refuse:
      reason: it last wrote {{ run.log_age_s | duration }} ago, so it may have been given up; `babysit restart` resumes it
  - when: finding.rule == "run-vanished" and run.job.exit_code
    refuse:
      reason: it exited with status {{ run.job.exit_code }} by itself, which a restart would only repeat
  - when: finding.rule != "checkpoint-corrupt"
    pick_checkpoint: {which: latest}
  - when: finding.rule == "checkpoint-corrupt"
    pick_checkpoint: {which: before-failed-load}
  - stop
  - launch
  - verify
  - write_issue
