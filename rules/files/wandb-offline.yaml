version: 1
id: wandb-offline
severity: warning
description: W&B is logging to disk only. Nothing of this run will show on the dashboard until it is synced.
match:
  - "wandb: .*(syncing is set to .offline|Run `wandb sync|wandb sync .*offline-run)"
or_when: run.wandb and run.wandb.offline
message: W&B is offline{{ " for " ~ run.wandb.folder if run.wandb else "" }}.
advice: Upload it later with `wandb sync`. If that is the plan, turn this rule off in babysit.yaml.
playbook: report
tests:
  - {name: an offline folder, run: {wandb: {folder: wandb/offline-run-1, offline: true}}}
  - {name: by its log, log: "wandb: W&B syncing is set to `offline` in this directory."}
  - {name: an online folder, run: {wandb: {folder: wandb/run-1}}, fires: false}
