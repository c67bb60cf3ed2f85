version: 1
id: exit-hang
severity: warning
subtype: performance
description: |
  Training has finished, yet the process lives on and holds its GPU. Often it waits in W&B's shutdown or for a thread
  that never ends.

  A final save or an upload that still moves is left alone. The limit is `after` for an idle job, and `busy` for one that
  still computes. `--stall-after` replaces both.
params:
  after: 2m
  busy: 1h
needs: [run.trends.idle_s]
when: >
  run.trends.phase == "ending" and ((run.trends.still_s or 0) > (run.options.stall_after or params.after)
  or (run.trends.quiet_s or 0) > (run.options.stall_after or params.busy))
state: finished
suppresses: [output-buffered, wandb-stale]
evidence: [run.attempt.markers.finished or run.attempt.last_advance]
message: >
  Training has finished, but the process has not exited, and has moved no data for {{ run.trends.quiet_s | duration }}.
  {{ run.trends.stuck_at or "" }}
advice: >
  `babysit stop` frees the GPU; the run is complete.
  {% if run.wandb %}`wandb sync {{ run.wandb.folder }}` uploads what W&B has not.{% endif %}
playbook: stop-finished
tests:
  - name: idle for three minutes
    run: {job: {state: alive}, trends: {phase: ending, idle_s: 180, quiet_s: 180, still_s: 180}}
    says: 3m
  - name: an upload that moves
    run: {job: {state: alive}, options: {stall_after: 5}, trends: {phase: ending, idle_s: 900, quiet_s: 0, still_s: 0}}
    fires: false
  - name: a last evaluation
    run: {job: {state: alive}, trends: {phase: ending, idle_s: 900, quiet_s: 900, still_s: 0}}
    fires: false
  - name: the user's limit
    run: {job: {state: alive}, options: {stall_after: 5}, trends: {phase: ending, idle_s: 6, quiet_s: 6, still_s: 0}}
  - name: it has not finished
    run: {job: {state: alive}, trends: {idle_s: 180, quiet_s: 180, still_s: 180}}
    fires: false
