version: 1
id: interrupted
severity: warning
description: Somebody pressed Ctrl-C. babysit never restarts such a run by itself.
match:
  - '^(?:\^C)*KeyboardInterrupt(?::.*)?$|Detected KeyboardInterrupt'
  - '(?i)^\W*(?:(?:caught|received|got) (?:a )?(?:keyboard ?interrupt|SIGINT|ctrl.c)|keyboard ?interrupt (?:received|detected|caught))\b'
  - '(?i)^\W*(?:training |run )?interrupted by (?:the )?user'
  - 'Received (?:2|Signals\.SIGINT) death signal|got signal: 2\b|Main process received SIGINT'
  - 'failed \(exitcode: -2\)|forrtl: error \(200\)|srun: (?:sending Ctrl-C|forcing job termination)'
  - '(?i)^\W*\w+ (?:interr[ou]mpido (?:por el|pelo) usu|interrompu par l.utilisateur|interrotto dall.utente)'
  - '(?i)^\W*(?:training (?:was )?interrupted\W*(?:saving.*)?|exiting from training early)$'
or_when: run.job.exit_code in (-2, 130)
grace: 1
cause: 55
state: stopped
message: The run was interrupted with Ctrl-C.
advice: "`babysit restart` resumes it."
tests:
  - {name: by its log, log: KeyboardInterrupt}
  - {name: under torchrun, log: "torch.distributed.elastic.multiprocessing.api.SignalException: Process 51 got signal: 2"}
  - {name: by its exit status, run: {job: {state: gone, exit_code: -2}}}
  - {name: a mere mention, log: "handling KeyboardInterrupt is on", fires: false}
  - {name: LSF's first signal at the time limit, log: "KeyboardInterrupt\nTERM_RUNLIMIT: job killed after reaching LSF run time limit.", fires: false}
  - {name: in Spanish, log: "Proceso interrumpido por el usuario"}
  - {name: in the script's words, log: "Training interrupted. Saving a checkpoint"}
