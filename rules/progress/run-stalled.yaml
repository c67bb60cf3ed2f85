version: 1
id: run-stalled
severity: critical
subtype: performance
description: The job is alive, but training has not advanced for far longer than it ever paused before.
params:
  after: 10m
  pauses: 3
needs: [run.trends.idle_s]
let:
  limit: run.options.stall_after or [params.after, params.pauses * run.trends.longest_pause_s] | max
when: run.trends.idle_s > limit and not run.said_finished
cause: 15
state: stalled
evidence: [run.attempt.last_advance]
message: Training has not advanced for {{ run.trends.idle_s | duration }}.
advice: See where it is stuck with `py-spy dump --pid {{ run.job.pid }}`; `babysit restart` resumes it.
playbook: restart-with-resume
tests:
  - {name: eleven minutes, run: {job: {state: alive}, trends: {idle_s: 660}}}
  - {name: nine minutes, run: {job: {state: alive}, trends: {idle_s: 540}}, fires: false}
  - {name: it has paused that long before, run: {job: {state: alive}, trends: {idle_s: 660, longest_pause_s: 500}}, fires: false}
