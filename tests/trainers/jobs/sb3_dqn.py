import faults
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import CheckpointCallback

model = DQN("MlpPolicy", "CartPole-v1", learning_starts=32, seed=0)
model.q_net.register_forward_hook(
    lambda _, inputs, values: faults.batch(values, step=model.num_timesteps // 16, size=len(values), lr=0)
)
model.learn(total_timesteps=960, callback=CheckpointCallback(save_freq=160, save_path="./logs/"))
model.save("dqn_cartpole")
print("own", DQN.load("dqn_cartpole").learning_starts)
faults.finish(model.policy)
