version: 1
id: killed
severity: critical
description: The job was killed by SIGKILL. That is often the kernel reclaiming memory, but the log does not prove it.
match: ^Killed$
or_when: run.job.exit_code in (-9, 137)
cause: 45
message: The job was killed (SIGKILL).
advice: Look in `dmesg` for an out-of-memory kill.
playbook: restart-with-resume
tests:
  - {name: by its exit status, run: {job: {state: gone, exit_code: -9}}}
  - {name: another status, run: {job: {state: gone, exit_code: 1}}, fires: false}
