version: 1
id: loss-nan
severity: critical
description: |
  The training loss became NaN or infinite. Most trainers carry on regardless, overwrite their checkpoints with
  NaN weights and exit 0. Transformers hides it, by printing a loss of 0. The usual cause is a learning rate that is
  too high. A streak counts only if it is longer than any that the run has got over.

  The weights settle it, as the hook or a checkpoint shows them: scripts also print NaN for steps that they skip. With
  neither, the log is believed once `confirm_after` has passed with no finite loss. In a rate finder, or in one of several
  models that a job trains in turn, NaN weights wait as long.
params:
  confirm_after: 5m
  readings: 2
  # Where the run may only be starting up, or skipping bad batches.
  patient_readings: 20
  skipped: '(?i)skipping|skipped[)\].]*$'
  # Lightning 1 shows loss=nan until the first step. An agent has no loss until its replay buffer has filled.
  placeholder: 'loss=nan, v_num|(?i:episode|epsilon)'
  # One class's loss, or generated text.
  other_text: '(?i)\bclass \d|^\W*(prompt|completion|sample|response|generated)\w*:'
clues:
  gave_up:
    - '(?i)\b(?:loss (?:is|=|became) (?:nan|-?inf)\w*|(?:nan|invalid|non-?finite)(?:/inf| or inf)? (?:(?:detected|found|encountered) )?(?:in (?:the )?)?(?:training )?loss)\b(?:(?!skip).){1,60}\b(?:stop(?:ping|ped)?|terminat(?:e|ing)|abort(?:ing|ed)?|exit(?:ing)?|halting|breaking|ending)\b'
    - '(?i)\btraining diverged\b(?!.*\b(?:attempt|retry|restart|roll|LR\b)).{0,40}\b(?:nan|inf)\b'
    - '^\s+assert .{0,60}(?:is_?(?:nan|inf|finite)\(\w*loss|loss\w*\.is(?:nan|inf|finite)\()'
    - '(?:Error|Exception): .{0,80}(?i:loss\b.{0,30}\b(?:nan|infinite|non-?finite|not finite)\b|\b(?:nan|non-?finite)[\W_].{0,30}(?<![a-z])(?:loss|objective))'
    - 'Current loss scale already at minimum|Minimum loss scale reached|NanLossDuringTrainingError|Tensor had (?:NaN|Inf) values'
    - 'Error: .{0,80}(?:returned nan values in its|Training has diverged|gradients are Nan/Inf|invalid value \(nan\) encountered in|found (?:NaN|Inf) in local)'
    - '^RuntimeWarning: .{0,80}(?i:loss\W{1,4}nan\b)|Error: The total norm of order .{1,60} is non-finite|(?:Error|Exception): (?i:loss (?:has )?exploded)'
    - 'The gradients at all steps are invalid|Monitored metric (?!val|eval|test)\S*loss\S* = (?:nan|-?inf) is not finite'
  # Before the first step these point to the data or the set-up instead.
  in_model:
    - 'Error: Expected parameter \w+ .{0,400}(?P<shown>found invalid values)|Error: probability tensor contains either'
    - '(?:Error|Exception): .{0,60}(?i:\b(?:nans?|non-?finite)\b.{0,30}\b(?:gradients?|grad.norm|logits|update|model (?:outputs?|weights|parameters))\b|\b(?:gradients?|grad.norm|logits)\b.{0,20}\b(?:is|are|contains?) nan)'
  noticed:
    - '(?i)^\W*(?:(?:the |training |train )?loss(?: is| became|:| =)? (?:nan|-?inf)|nan (?:loss|(?:detected )?in loss)(?: detected)?)(?: (?:at|in) [a-z]+ \d+)?\W*$'
  overflowed: ['^OverflowError: math range error']
needs: [run.hook.weights_finite is false or run.loss or clues.gave_up or clues.in_model]
only_if: >
  run.hook.weights_finite is false or clues.gave_up or clues.in_model or clues.noticed or clues.overflowed
  or run.loss.last == 0 or run.loss.nonfinite_streak
let:
  # `hidden` is behind a loss of 0. A `doubtful` line may not be about the training loss at all.
  printed, from_the_start, hidden, doubtful: run | nan_in_log(params)
  # The script's own last word: it says that it stops, or it dies of what NaN does to a perplexity or a model.
  overflowed: run.attempt.tracebacks and run.attempt.tracebacks[-1] is raised_by("exp[(].*loss") and clues.overflowed
  model_broke: run.attempt.advances and clues.in_model and (not clues.in_model.groups.shown or "nan" in clues.in_model.following) and clues.in_model
  noticed: not (run.attempt.markers.finished or run.in_evaluation or run.says_it_skips) and run.short_of_total is not false and clues.noticed
  gave_up: none if run.job.live else [clues.gave_up, overflowed, model_broke, noticed] | select("final") | first | default(none)
  weights: run | weights_since(now - lasted)
  timed_out: run | without_progress(lasted, now) > params.confirm_after and not weights.saved_since
when: (run.hook.weights_finite is false or gave_up or (printed or hidden) and not run.hook.is_rescued) and not run.in_sweep
soften: >
  (run.hook.searching_rate or run.hook.left_as_trial and run.job.live) and not timed_out if weights.finite is false
  else not gave_up and (doubtful or weights.finite and not timed_out and (run.job.exit_code or 0) <= 0)
grade: >
  weights.grade if weights.finite is false and not (run.hook.searching_rate or run.trains_several)
  else witnessed if gave_up and run.hook.is_rescued else measured if timed_out else run.failure_grade
cause: 90
suppresses: [checkpoint-nonfinite, loss-diverged, loss-spike, loss-rising, loss-plateau, overfitting, metric-stalled]
evidence:
  - run.loss.went_nonfinite if printed else none
  - run.attempt.with_role("grad_norm")[:1] | map(attribute="went_nonfinite") | list + [run.loss.latest] if hidden else none
  - gave_up
message: >
  {% if printed %}The training loss is {{ run.loss.last | number }}
  {{- ", and has been from the start" if from_the_start and run.loss.values | length > 1 and run.hook.models == 1 else "" }}.
  {% elif hidden %}The training loss has read 0 for {{ run.loss.values | trailing(0) }} readings, which is how {{ "Transformers prints" if run is using("transformers") else "some trainers print" }} nan
  {{- "; nothing else in the log confirms it" if hidden == "suspected" else "" }}.
  {% elif not gave_up %}Training has gone non-finite.
  {% elif gave_up == clues.overflowed %}The loss grew so large that its exponential overflowed.
  {% else %}Training stopped itself, because the loss, the gradients or the outputs were no longer finite.{% endif %}
  {% if run.hook.weights_finite is false %}The weights were NaN or inf by step {{ run.hook.steps_before + run.hook.went_bad_step }}
  {{- ", first in " ~ run.hook.bad_parameters[:3] | join(", ") if run.hook.bad_parameters else "" }}
  {{- " and %d more" % (run.hook.bad_count - 3) if run.hook.bad_parameters and run.hook.bad_count > 3 else "" }}.
  {{ "The rate was being searched for, so this may be meant." if run.hook.searching_rate else "" }}
  {{ "It was left alone, as it may be a sweep's trial." if run.hook.left_as_trial else "" }}
  {% elif weights.finite and not gave_up %}The weights are finite, so the script may be skipping those steps.{% endif %}
advice: >
  {% set lr = run | rate_when_bad %}
  {% set may_be_fp16 = run.hook.uses_fp16 or run.hook.uses_fp16 is none and run.command | join(" ") is not matching("bf16|bfloat16") %}
  {% if run.hook.models > 1 %}This is model {{ run.hook.models }} of those that the job trains in turn
  {{- ", and %d before it ended so too" % run.hook.bad_model_count if run.hook.bad_model_count else "" }}.
  In a trial of other settings, that is its result.{% endif %}
  {% if run.loss and not (run.loss.values | finite | select | list or run.hook.loss and run.hook.loss.values | finite) %}It never had a finite loss, so check the inputs and labels for NaN,
  and try {{ "bf16 in place of fp16 or " if may_be_fp16 }}a much lower learning rate.
  {% elif not run | has_trained %}No step was seen, so check the inputs, the labels and the loaded weights for NaN.
  {% elif run.hook.weights_finite is false and run.hook.loss and run.hook.loss.last is finite and not (lr or run.loss and run.loss.nonfinite_streak) and (run.hook.weight_growth or 0) < 10 %}The loss
  stayed finite, so look for a gradient that is not, as that of a root or a norm at 0.
  {% elif run.command and not run.recipe.resume %}It needs a lower learning rate{{ ", or bf16 in place of fp16" if may_be_fp16 }}: {{ run.how_to_lower_rate }}.
  {% else %}Resume from before the trouble began, with a lower learning rate{{ " than %s, at which it went bad" % (lr | number) if lr }}.
  A lower flag alone is not enough: the checkpoint restores the old rate. {{ "Under fp16, bf16 may be enough." if may_be_fp16 }}{% endif %}
  {{ "The last good checkpoint is " ~ run.last_good_checkpoint ~ "." if run.last_good_checkpoint else "" }}
playbook: rollback-lower-lr
tests:
  - name: a job that prints nothing, and exits 0 with NaN weights
    run: {job: {state: gone, exit_code: 0}, hook: {passes: 9, weights_finite: false, went_bad_step: 7, bad_parameters: [head.bias]}}
    severity: critical
    says: [step 7, head.bias]
  - name: the log has only the last loss, and the hook the ones before
    log: "step 80 loss nan"
    run:
      job: {state: gone, exit_code: 0}
      hook: {passes: 80, weights_finite: false, went_bad_step: 45, history: [{step: 1, time: 0, loss: 2}]}
    says: Resume from before
  - name: NaN losses beside finite weights
    log: "step 1 loss 0.5\nstep 2 loss nan\nstep 3 loss nan"
    run: {job: {state: alive}, hook: {passes: 3, weights_finite: true}}
    severity: warning
  - name: the same, when no step has been taken for minutes
    log: "step 1 loss 0.5\nstep 2 loss nan\nstep 3 loss nan"
    run: {job: {state: alive}, hook: {passes: 3, weights_finite: true, stepped_at: 0}}
    after: 6m
    severity: critical
  - name: a rate finder
    run: {job: {state: alive}, hook: {passes: 9, weights_finite: false, went_bad_step: 7, searching_rate: true}}
    severity: warning
  - name: the last model of a sweep
    run: {job: {state: gone, exit_code: 0}, hook: {passes: 9, weights_finite: false, went_bad_step: 7, models: 3}}
    severity: warning
  - name: a first trial, while the job goes on
    run: {job: {state: alive}, hook: {passes: 9, weights_finite: false, went_bad_step: 7, left_as_trial: true}}
    severity: warning
    says: left alone
  - name: only the log says so, of a job that exited 0
    log: "step 1 loss 0.5\nstep 2 loss nan\nstep 3 loss nan"
    run: {job: {state: gone, exit_code: 0}}
    severity: warning
  - name: its checkpoint says so too
    log: "step 1 loss 0.5\nstep 2 loss nan\nstep 3 loss nan"
    run: {job: {state: gone, exit_code: 0}, checkpoints: [{path: last.pt, contents: {health: nonfinite}}]}
    severity: critical
  - name: a sound checkpoint was saved since
    log: "step 1 loss 0.5\nstep 2 loss nan\nstep 3 loss nan"
    run: {job: {state: alive}, checkpoints: [{path: last.pt, modified: 30, contents: {health: sound}}]}
    after: 6m
    severity: warning
  - name: two NaN losses in a live run
    log: |
      Epoch 1: train loss = 0.9
      Epoch 2: train loss = nan
      Epoch 3: train loss = nan
    run: {job: {state: alive}}
    severity: critical
  - name: one NaN in a live run may pass
    log: |
      Epoch 1: train loss = 0.9
      Epoch 2: train loss = nan
    run: {job: {state: alive}}
    fires: false
  - name: the last loss of a run that has ended
    log: |
      Epoch 1: train loss = 0.9
      Epoch 2: train loss = inf
    run: {job: {state: gone}}
    says: inf
  - name: a streak like one that training got over
    generate: "{% for loss in ['nan', 'nan', 0.8, 'nan', 'nan'] %}step {{ loop.index }} loss {{ loss }}\n{% endfor %}"
    run: {job: {state: alive}}
    fires: false
  - name: masked, with NaN gradient norms
    log: |
      {'loss': 2.1, 'grad_norm': 1.2, 'learning_rate': 0.002, 'epoch': 0.1}
      {'loss': 0.0, 'grad_norm': nan, 'learning_rate': 0.002, 'epoch': 0.2}
      {'loss': 0.0, 'grad_norm': nan, 'learning_rate': 0.002, 'epoch': 0.3}
    run: {job: {state: alive}}
    severity: critical
    says: than 0.002
  - name: masked, after a blow-up
    generate: "{% for loss in [1.4, 3e14, 0.0, 0.0] %}{'loss': {{ loss }}, 'learning_rate': 0.1, 'epoch': 0.{{ loop.index }}}\n{% endfor %}"
    severity: critical
  - name: a sudden 0 with nothing to confirm it does not get a live job stopped
    generate: "{% for loss in [2, 2, 2, 0, 0, 0, 0, 0] %}{'loss': {{ loss }}.0, 'learning_rate': 0.1, 'epoch': 0.{{ loop.index }}}\n{% endfor %}"
    run: {job: {state: alive}}
    severity: warning
  - name: from a high first reading straight to 0
    generate: "{% for loss in [6.2, 0.0, 0.0, 0.0, 0.0] %}{'loss': {{ loss }}, 'learning_rate': 0.1, 'epoch': 0.{{ loop.index }}}\n{% endfor %}"
    severity: critical
  - name: no step was ever made
    generate: "{% for at in range(1, 7) %}{'loss': 0.0, 'learning_rate': 0, 'epoch': 0.{{ at }}}\n{% endfor %}"
    severity: critical
  - name: a loss that converged to 0
    generate: "{% for loss in [2.0, 0.1, 0.001, 0.0, 0.0, 0.0, 0.0, 0.0] %}{'loss': {{ loss }}, 'learning_rate': 0.1, 'epoch': 0.{{ loop.index }}}\n{% endfor %}"
    fires: false
  - name: GRPO while fp16 finds its scale
    generate: "{% for at in range(1, 5) %}{'loss': 0.0, 'grad_norm': nan, 'learning_rate': 0.0, 'epoch': 0.{{ at }}}\n{% endfor %}"
    run: {job: {state: alive}}
    fires: false
  - {name: the script gave up, log: "step 10 loss 2.0\nFloatingPointError: Loss became infinite or NaN at iteration=12!", says: stopped itself}
  - {name: a number with no name, log: "Epoch 1: 0.5\nEpoch 2: nan\nEpoch 3: nan", run: {job: {state: alive}}, severity: warning}
  - name: generated text
    log: "step 9 loss 0.5\nsample: step 50 loss nan\nsample: step 60 loss nan"
    run: {job: {state: alive}}
    severity: warning
  - name: two steps that were skipped
    log: "step 1 loss 0.5\nstep 2 loss nan (skipped)\nstep 3 loss nan (skipped)"
    run: {job: {state: alive}}
    fires: false
  - name: an agent whose buffer is still filling
    generate: "{% for at in range(1, 4) %}episode {{ at }} reward 1.0 loss nan\n{% endfor %}"
    severity: warning
  - name: a sweep's first trial
    log: |
      [I 2025-01-01 10:00:00,000] A new study created in memory with name: s
      Epoch 1: train loss = nan
      Epoch 2: train loss = nan
    run: {job: {state: alive}}
    fires: false
  - name: the losses of classes with no samples
    generate: "{% for at in range(1, 9) %}step {{ at }} loss 0.5\n{% endfor %}cat: loss 0.4\ncat: loss nan\ndog: loss nan\nelk: loss nan\n"
    run: {job: {state: alive}}
    fires: false
  - {name: it gave up in a sentence, log: "step 32/70 loss 2.0\nNaN loss detected at step 33, aborting", run: {job: {state: gone, exit_code: 0}}}
  - {name: it gave up on one batch, log: "step 32/70 loss 2.0\nNaN loss at step 33, skipping it and not stopping", fires: false}
  - {name: its last words, log: "step 32/70 loss 2.0\nLoss is nan", says: stopped itself}
  - {name: the same words after its last step, log: "step 70/70 loss 2.0\nLoss is nan", fires: false}
  - name: an assertion
    log: |
      Traceback (most recent call last):
        File "train.py", line 9, in <module>
          assert not math.isnan(loss)
      AssertionError
  - name: the perplexity overflowed
    log: |
      step 9 loss 500.5
      Traceback (most recent call last):
        File "train.py", line 9, in <module>
          ppl = math.exp(loss)
      OverflowError: math range error
    says: exponential
  - name: something else overflowed
    log: |
      step 9 loss 0.5
      Traceback (most recent call last):
        File "train.py", line 9, in <module>
          rate = math.exp(step)
      OverflowError: math range error
    fires: false
