version: 1
id: checkpoint-nonfinite
severity: warning
subtype: model
description: The newest checkpoint holds NaN or infinite weights. Resuming from it would only continue the failure.
needs: [run.checkpoints]
only_if: run.checkpoints and run.checkpoints[-1].contents.health == "nonfinite"
let:
  # The log was read before it was saved, so the next look may find a NaN loss. One dated further ahead has another clock.
  saved_during_look: run.job.live and now < run.checkpoints[-1].modified < now + 5
# One that is saved after a rescue holds something that was not put back, such as an average of the weights.
when: >
  run.checkpoints[-1].modified > run.hook.rescues[-1].time if run.hook.is_rescued
  else not (run.loss and run.loss.nonfinite_streak or saved_during_look)
grade: measured
message: "{{ run.checkpoints[-1].path }} holds NaN or inf weights."
advice: >
  Do not resume from it or ship it: {{ run.how_to_lower_rate }}.
  {{ "The last good checkpoint is " ~ run.last_good_checkpoint ~ "." if run.last_good_checkpoint else "" }}
playbook: report
tests:
  - {name: the newest, run: {checkpoints: [{path: last.pt, contents: {health: nonfinite}}]}, says: last.pt}
  - name: an old one that the run has left behind
    run: {checkpoints: [{path: old.pt, contents: {health: nonfinite}}, {path: last.pt, contents: {health: sound}}]}
    fires: false
  - name: saved after the log was read
    run: {job: {state: alive}, checkpoints: [{path: last.pt, modified: 0.2, contents: {health: nonfinite}}]}
    fires: false
  - name: the same, at a later look
    run: {job: {state: alive}, checkpoints: [{path: last.pt, modified: 0.2, contents: {health: nonfinite}}]}
    after: 1s
  - name: saved after a rescue
    run:
      checkpoints: [{path: ema.pt, modified: 20, contents: {health: nonfinite}}]
      hook: &rescued {passes: 80, steps: 80, weights_finite: true, rescues: [{time: 10, step: 50, back_to_step: 49}]}
  - name: saved in the steps that a rescue dropped
    run: {checkpoints: [{path: last.pt, modified: 9, contents: {health: nonfinite}}], hook: *rescued}
    fires: false
