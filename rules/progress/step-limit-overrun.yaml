version: 1
id: step-limit-overrun
severity: warning
subtype: performance
description: |
  The run has gone past a step limit on its own command line. Many scripts test such a limit only between epochs. Since
  the log may count batches where the limit counts optimizer steps, gradient accumulation widens the limit.
params:
  margin: 10%
needs: [run.progress.step]
let:
  limit: run.recipe.limits.max_steps
when: >
  limit and limit.source == "command" and (limit.value or 0) > 0 and not run.completed
  and run.progress.step - ((run.attempt.first_progress.step or 0) if run.attempt.markers.resumed else 0)
  > 1 + limit.value * (1 + params.margin / 100) * ((run.recipe.knobs.grad_accum and run.recipe.knobs.grad_accum.value) or 1)
evidence: [run.attempt.last_advance]
message: The run is at step {{ run.progress.step }}, although its command line says {{ limit.flag }} {{ limit.value | number }}.
advice: >
  The script probably tests its limit only between epochs. `babysit run --max-steps {{ limit.value | number }}` ends it
  mid-epoch.
playbook: report
tests:
  - name: step 24 of 20
    run:
      job: {state: alive}
      progress: {step: 24}
      recipe: &limited {limits: {max_steps: {flag: --max_steps, value: 20}}}
    says: --max_steps 20
  - {name: step 21 of 20, run: {job: {state: alive}, progress: {step: 21}, recipe: *limited}, fires: false}
  - name: the log counts batches
    run:
      job: {state: alive}
      progress: {step: 80}
      recipe: {limits: {max_steps: {flag: --max_steps, value: 20}}, knobs: {grad_accum: {flag: --accum, value: 4}}}
    fires: false
  - name: a default that the script may not use
    run:
      job: {state: alive}
      progress: {step: 500}
      recipe: {limits: {max_steps: {flag: --max_steps, value: 20, source: default}}}
    fires: false
  - name: no limit
    run: {job: {state: alive}, progress: {step: 500}, recipe: {limits: {max_steps: {flag: --max_steps, value: -1}}}}
    fires: false
