version: 1
id: deadline-miss
severity: warning
subtype: performance
description: |
  At its recent pace the run will not finish before its deadline: the scheduler's time limit, `--max-time`, or `within`
  of its first launch. Where `--max-time` is the only deadline, the early end was asked for, and this is only a note.
params:
  within: 0s
  margin: 5%
  advances: 5
needs: [run.trends.eta_s]
let:
  hard: >
    [run.job.deadline, run.machine.allocation_ends, params.within and run.began_at and run.began_at + params.within]
    | select | min | default(none)
  deadline: hard or (run.options.max_time and run.began_at and run.began_at + run.options.max_time)
when: >
  deadline and run.training and run.attempt.advances >= params.advances
  and 0 < deadline - now < run.trends.eta_s / (1 + params.margin / 100)
soften: not hard
message: >
  The run will not finish before its deadline: it needs about {{ run.trends.eta_s | duration }} more, and has
  {{ (deadline - now) | duration }}.
advice: Make sure that it saves a checkpoint before then, or ask for more time.
playbook: report
tests:
  - name: three hours of work in two
    run: {job: {state: alive, deadline: 7200}, attempt: &underway {advances: 50}, trends: {eta_s: 10800}}
    severity: warning
    says: [3h00m, 2h00m]
  - name: just in time
    run: {job: {state: alive, deadline: 7200}, attempt: *underway, trends: {eta_s: 7200}}
    fires: false
  - name: the first steps are slow
    run: {job: {state: alive, deadline: 7200}, attempt: {advances: 2}, trends: {eta_s: 10800}}
    fires: false
  - name: inside an allocation
    run: {job: {state: alive}, machine: {allocation_ends: 7200}, attempt: *underway, trends: {eta_s: 10800}}
  - name: the user's own limit
    run: {job: {state: alive}, began_at: 1, options: {max_time: 7200}, attempt: *underway, trends: {eta_s: 10800}}
    severity: info
  - name: a deadline from the config
    run: {job: {state: alive}, began_at: 1, attempt: *underway, trends: {eta_s: 10800}}
    params: {within: 2h}
    severity: warning
  - {name: no deadline, run: {job: {state: alive}, attempt: *underway, trends: {eta_s: 10800}}, fires: false}
