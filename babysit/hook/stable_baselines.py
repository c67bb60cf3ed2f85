"""Resumes the agents of Stable-Baselines3, at a lower rate or with their batches in pieces if need be."""

from __future__ import annotations

import json
import os
import re
import zipfile
from typing import Any

from . import guard, supply, training
from .agent_pieces import batch_size_of, train_in_pieces
from .resume import path_of

_ADAPTER = "stable_baselines"
_COUNTERS = ("num_timesteps", "_episode_num", "_n_updates", "_n_calls")


def adapt(module: Any) -> None:
    """Wraps what every algorithm's `learn` calls first, and its `save`."""
    supply.around(module.BaseAlgorithm, "_setup_learn", _setup_learn)
    guard.wrap(module.BaseAlgorithm, "save", _saved)
    guard.wrap(module.BaseCallback, "on_training_end", _ended)


def _setup_learn(original: Any, agent: Any, *args: Any, **kwargs: Any) -> Any:
    given = supply.begin(_ADAPTER)
    total, callback = original(agent, *args, **kwargs)
    guard.call(_describe, agent)
    own, wanted = given.get("knobs", {}).get("lr", (1, 1))
    if wanted != own:  # the optimizer's rate is set from this before each update
        agent.lr_schedule = _scaled(agent.lr_schedule, wanted / own)
    if "batch_size" in given.get("knobs", {}):
        train_in_pieces(agent, given["knobs"]["batch_size"][1])
    if given.get("checkpoint"):
        _restore(agent, callback, given["checkpoint"], given["origin"])
    supply.announce(given)
    return total, callback


def _describe(agent: Any) -> None:
    # A schedule is the script's code, so the rate is read from what it made of it.
    optimizer = getattr(agent.policy, "optimizer", None) or getattr(getattr(agent, "actor", None), "optimizer", None)
    knobs = {"lr": float(optimizer.param_groups[0]["lr"])} if optimizer else {}
    if size := batch_size_of(agent):
        knobs.update(batch_size=size, grad_accum=1)
    supply.note(knobs=knobs)


def _saved(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """So that a resumed job's steps are counted on from the optimizer's, and not from the environment's."""
    if path := path_of(guard.argument(args, kwargs, 1, "path")):
        training.current().saved(path if os.path.splitext(path)[1] else f"{path}.zip")


def _scaled(schedule: Any, factor: float) -> Any:
    # Checkpoints hold this. A lambda is pickled by value, so they load where there is no hook.
    return eval("lambda progress: schedule(progress) * factor", {"schedule": schedule, "factor": factor})


def _ended(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if supply.facts().get("adapter") == _ADAPTER:
        supply.end()


def _restore(agent: Any, callback: Any, path: str, origin: str) -> None:
    """The total and the schedules stay as `learn` has set them up, and the count moves on to the checkpoint's."""
    from stable_baselines3.common import save_util  # type: ignore[import-not-found,unused-ignore]

    with zipfile.ZipFile(path) as archive:
        stored = json.loads(archive.read("data"))
    calls = (stored["num_timesteps"] - agent.num_timesteps) // agent.n_envs
    missing = []
    if getattr(agent, "replay_buffer", None) is not None:
        if buffer := _beside(origin, "replay_buffer"):
            agent.load_replay_buffer(buffer)
        else:
            _warm_up(agent, min(agent.learning_starts, stored["num_timesteps"]))
            missing.append("its replay buffer was not saved, and is filled anew")
    _, parameters, variables = save_util.load_from_zip_file(path, load_data=False, device=agent.device)
    agent.set_parameters(parameters, exact_match=True)
    training.current().resume.loaded(path, parameters)
    for name, value in (variables or {}).items():
        if value is not None:
            save_util.recursive_setattr(agent, f"{name}.data", value.data)
    vars(agent).update({name: stored[name] for name in _COUNTERS if name in stored})
    agent._num_timesteps_at_start = agent.num_timesteps
    waiting = [callback]
    for each in waiting:  # they save and evaluate at multiples of their own count
        each.n_calls += calls
        waiting += getattr(each, "callbacks", [])
        if getattr(each, "pbar", None) is not None:
            each.pbar.update(calls * agent.n_envs)
    if (normalizer := agent.get_vec_normalize_env()) is not None:
        if statistics := _beside(origin, "vecnormalize"):
            saved = vars(save_util.load_from_pkl(statistics))
            vars(normalizer).update({name: saved[name] for name in ("obs_rms", "ret_rms") if name in saved})
            agent._last_obs = normalizer.normalize_obs(normalizer.get_original_obs())
        else:
            missing.append("the statistics of its VecNormalize were not saved, and are gathered anew")
    supply.note(not_restored=missing)


def _warm_up(agent: Any, steps: int) -> None:
    """Fills the replay buffer as at the start. It comes before the count is restored, so it costs the run no update."""
    from stable_baselines3.common import type_aliases  # type: ignore[import-not-found,unused-ignore]

    def show_work(*_: Any) -> bool:
        guard.call(training.current().worked)  # else a slow environment would pass for a hang
        return True

    if calls := steps // agent.n_envs:
        supply.say(f"its replay buffer was not saved, so it first takes {steps} steps of warm-up again")
        agent.collect_rollouts(
            agent.env,
            callback=agent._init_callback(show_work),
            train_freq=type_aliases.TrainFreq(calls, type_aliases.TrainFrequencyUnit.STEP),
            replay_buffer=agent.replay_buffer,
            action_noise=agent.action_noise,
            learning_starts=agent.learning_starts,
        )
        agent.ep_info_buffer.clear()  # random play is not to count in its scores
        agent.ep_success_buffer.clear()


def _beside(checkpoint: str, kind: str) -> str | None:
    """What CheckpointCallback may have saved along with it."""
    path = re.sub(r"(\d+_steps)\.zip$", rf"{kind}_\1.pkl", checkpoint)
    return path if path != checkpoint and os.path.isfile(path) else None
