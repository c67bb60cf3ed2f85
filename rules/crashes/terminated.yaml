version: 1
id: terminated
severity: warning
description: Somebody sent the job SIGTERM. babysit never restarts such a run by itself.
match: Received SIGTERM
or_when: run.job.exit_code in (-15, 143)
cause: 40
state: stopped
message: The run was terminated by a signal.
advice: "`babysit restart` resumes it."
tests:
  - {name: by its exit status, run: {job: {state: gone, exit_code: -15}}}
  - {name: another status, run: {job: {state: gone, exit_code: 1}}, fires: false}
