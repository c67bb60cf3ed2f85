version: 1
id: interrupted
severity: warning
description: Somebody pressed Ctrl-C. babysit never restarts such a run by itself.
match: ^KeyboardInterrupt
or_when: run.job.exit_code in (-2, 130)
cause: 60
state: stopped
message: The run was interrupted with Ctrl-C.
advice: "`babysit restart` resumes it."
tests:
  - {name: by its log, log: KeyboardInterrupt}
  - {name: by its exit status, run: {job: {state: gone, exit_code: -2}}}
  - {name: a mere mention, log: "handling KeyboardInterrupt is on", fires: false}
