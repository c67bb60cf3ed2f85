version: 1
id: sweep-not-saved
severity: warning
description: An Optuna study is kept in memory. If its process dies, every result is lost, and the sweep cannot be resumed.
when: run.trends.sweep and run.trends.sweep.in_memory and not run.completed
soften: not run.job.live
evidence: [run.attempt.markers.study]
message: The study exists only in memory, so its results last no longer than its process.
advice: >
  Give `optuna.create_study` a `study_name`, `storage="sqlite:///study.db"` and `load_if_exists=True`.
playbook: report
tests:
  - {name: in memory, run: {job: {state: alive}, trends: {sweep: {in_memory: true, stored: false}}}, severity: warning}
  - name: it came to its end
    run: {job: {state: gone, exit_code: 0}, trends: {sweep: {in_memory: true, stored: false}}}
    fires: false
  - {name: in a database, run: {job: {state: alive}, trends: {sweep: {stored: true}}}, fires: false}
