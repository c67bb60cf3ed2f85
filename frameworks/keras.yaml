version: 1
id: keras
description: Keras.

script:
  training_calls: [train_on_batch]
  self_resuming_calls: [BackupAndRestore]
  checkpoint_finders: [latest_checkpoint]

saves:
  calls: [BackupAndRestore]
  folder_arguments:
    - {call: ModelCheckpoint, at: 0}
    - {call: BackupAndRestore, keyword: backup_dir, at: 0}

hooked_trainers:
  - name: Keras
    adapter: keras
    packages: [keras]
    call: fit
    objects: ['(?i)model|net|Sequential']
    knobs: [batch_size, grad_accum]
    uneven_pieces: true
    checkpoints: ['*.keras', '*.weights.h5']

tests:
  - script: |
      import keras
      model.fit(x, y, callbacks=[keras.callbacks.BackupAndRestore("backup")])
    trains: true
    saves_in: [backup]
