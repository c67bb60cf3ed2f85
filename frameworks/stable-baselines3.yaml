version: 1
id: stable-baselines3
description: The agents of Stable-Baselines3 and SB3-Contrib.

saves:
  calls: [CheckpointCallback]
  folder_arguments:
    - {call: CheckpointCallback, keyword: save_path, at: 1}

files:
  checkpoint_files: ['*_steps.zip']

memory:
  phases:
    acting: {calls: ['\bcollect_rollouts\b']}

hooked_trainers:
  - name: Stable-Baselines3
    adapter: stable_baselines
    packages: [sb3_contrib]  # whose batches are not split
    call: learn
    knobs: [lr]
    checkpoints: ['*.zip']
  - name: Stable-Baselines3
    adapter: stable_baselines
    packages: [stable_baselines3]
    call: learn
    knobs: [lr, batch_size, grad_accum]
    uneven_pieces: true
    checkpoints: ['*.zip']

tests:
  - script: |
      from stable_baselines3 import PPO
      from stable_baselines3.common.callbacks import CheckpointCallback
      PPO("MlpPolicy", "CartPole-v1").learn(10_000, callback=CheckpointCallback(1000, "agents"))
    trains: true
    saves_in: [agents]
