"""Trains one kind of agent on batches of 16, and notes how its weights moved and what its networks had to hold."""

import json
import weakref
from pathlib import Path

import gymnasium
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.envs import SimpleMultiObsEnv
from torch.nn.utils import parameters_to_vector

kind = KIND  # noqa: F821
# Adam would hide a gradient's scale.
common = {"seed": 0, "learning_rate": 0.01, "policy_kwargs": {"optimizer_class": torch.optim.SGD, "net_arch": [256]}}
rollouts = {"n_steps": 32, "batch_size": 16, "n_epochs": 2, **common}
replays = {"batch_size": 16, "learning_starts": 32, "buffer_size": 100, "train_freq": 8, **common}
agent = {
    "PPO": lambda: sb3.PPO("MlpPolicy", "CartPole-v1", target_kl=0.1, **rollouts),
    "PPO with gSDE": lambda: sb3.PPO("MlpPolicy", "Pendulum-v1", use_sde=True, **rollouts),
    "PPO on images": lambda: sb3.PPO("MultiInputPolicy", SimpleMultiObsEnv(random_start=False), **rollouts),
    "A2C": lambda: sb3.A2C("MlpPolicy", "CartPole-v1", n_steps=16, normalize_advantage=True, **common),
    "DQN": lambda: sb3.DQN("MlpPolicy", "CartPole-v1", **replays),
    "SAC": lambda: sb3.SAC("MlpPolicy", "Pendulum-v1", use_sde=True, **replays),  # so that no row draws its own noise
    "TD3": lambda: sb3.TD3("MlpPolicy", gymnasium.make("Pendulum-v1"), **replays),
}[kind]()
result, alive = {"rows": 0, "held_bytes": 0}, []


def note(layer, inputs, output):
    """A storage lives for as long as the backward pass needs it."""
    alive[:] = [each for each in alive if each() is not None] + [weakref.ref(output.untyped_storage())]
    result["rows"] = max(result["rows"], len(output))
    result["held_bytes"] = max(result["held_bytes"], sum(each().nbytes() for each in alive))


for layer in agent.policy.modules():
    if isinstance(layer, torch.nn.ReLU | torch.nn.Tanh):
        layer.register_forward_hook(note)
first = parameters_to_vector(agent.policy.parameters()).detach()
agent.learn(64)
result["change"] = (parameters_to_vector(agent.policy.parameters()) - first).tolist()
Path("result.json").write_text(json.dumps(result))
agent.save("agent")
type(agent).load("agent")
