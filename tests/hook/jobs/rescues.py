"""Plain loops that meet NaN, each in a fork, so that torch is imported once. Each writes its own truth to NAME.json."""

import copy
import gc
import json
import math
import mmap
import os
import random
import socket
import sys
import time
import traceback
from collections import deque
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import torch
from simulated_gpu import Gpu, OnGpu, hook
from torch import nn

STEPS = 200
MADV_PAGEOUT = 21
torch.optim.SGD([torch.zeros(1)])  # imports what the first optimizer needs


def batch(step):
    inputs = torch.randn(32, 8, generator=torch.Generator().manual_seed(step * 2 + int(os.environ.get("RANK", 0))))
    return inputs, inputs[:, :4].sum(1, keepdim=True)


class Job:
    def __init__(self, kind=torch.optim.Adam, lr=0.01, norm=True, wrap=lambda model: model, **options):
        torch.manual_seed(0)
        self.model = wrap(
            nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16) if norm else nn.Identity(), nn.Linear(16, 1))
        )
        self.optimizer = kind(self.model.parameters(), lr=lr, **options)

    def backward(self, step, spoil=None):
        inputs, targets = batch(step)
        self.optimizer.zero_grad()
        loss = nn.functional.mse_loss(self.model(inputs * spoil if spoil else inputs), targets)
        loss.backward()
        return loss

    def step(self, step, spoil=None):
        loss = self.backward(step, spoil)
        self.optimizer.step()
        return loss.item()

    def train(self, bad=(), *, spoil=math.nan, skip=(), first=1, last=STEPS):
        for step in range(first, last + 1):
            if step not in skip:
                self.step(step, spoil if step in bad else None)
        return self

    def set_rate(self, rate):
        for group in self.optimizer.param_groups:
            group["lr"] = rate

    def truth(self):
        self.model.eval()
        inputs, targets = batch(0)
        return {
            "weights": torch.cat([value.detach().flatten() for value in self.model.parameters()]).tolist(),
            "loss": nn.functional.mse_loss(self.model(inputs), targets).item(),
            "lr": self.optimizer.param_groups[0]["lr"],
        }


def without_batch_50():
    return Job().train(skip=[50])


def bad_batch():
    return Job().train([50])


def bad_first_batch():
    return Job().train([1])


def bad_shard():
    return Job().train(range(50, 70))


def bad_batch_each_epoch():
    return Job().train(range(20, STEPS, 20))


def bad_from_50_on():
    return Job().train(range(50, STEPS + 1))


def bad_batch_in_a_closure(then=lambda job: None, kind=torch.optim.Adam):
    job = Job(kind)

    def closure():
        job.backward(step, math.nan if step == 50 else None)
        then(job)

    for step in range(1, STEPS + 1):  # noqa: B007
        job.optimizer.step(closure)
    return job


def bad_batch_before_an_idle_closure():
    """As under Lightning's manual optimization."""
    job = Job()
    for step in range(1, STEPS + 1):
        job.backward(step, math.nan if step == 50 else None)
        job.optimizer.step(closure=lambda: None)
    return job


class OwnSGD(torch.optim.Optimizer):
    """It counts its steps in its group, and draws random numbers."""

    def __init__(self, parameters, lr, mend=False, strict=False):
        super().__init__(parameters, {"lr": lr, "steps": 0})
        self.mend, self.strict = mend, strict

    @torch.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            group["steps"] += 1
            for value in (value for value in group["params"] if value.grad is not None or self.strict):
                speed = self.state[value].setdefault("speed", torch.zeros_like(value))
                speed.mul_(0.5).add_(value.grad.nan_to_num() if self.mend else value.grad)
                value.sub_(speed + self.mend * torch.randn_like(value) / group["steps"], alpha=group["lr"])


class SignSGD(torch.optim.Optimizer):
    """As under Lion, NaN in its momentum leaves the weights finite, and stops them for good."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            for value in (value for value in group["params"] if value.grad is not None):
                speed = self.state[value].setdefault("speed", torch.zeros_like(value))
                value.sub_(speed.lerp_(value.grad, 0.5).sign(), alpha=group["lr"])


def signs_without_batch_50():
    return Job(SignSGD).train(skip=[50])


def signs():
    return Job(SignSGD).train([50])


def large_signs():
    return as_if_large(signs)


def signs_seen_late():
    return bad_batch_seen_late(SignSGD)


def keras_job(make_optimizer):
    os.environ.update(KERAS_BACKEND="torch", KERAS_HOME=os.getcwd() + "/keras")
    import keras

    keras.utils.set_random_seed(0)
    inputs, targets = map(torch.cat, zip(*map(batch, range(STEPS)), strict=True))
    inputs[32 * 4] = math.nan
    model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1)])
    model.compile(make_optimizer(keras.optimizers), "mse")
    model.fit(inputs, targets, shuffle=False, verbose=0)
    weights = [value.tolist() for value in model.parameters()]
    return SimpleNamespace(truth=lambda: {"loss": model.evaluate(*batch(0), verbose=0), "weights": weights})


def keras_lion():
    return keras_job(lambda optimizers: optimizers.Lion(0.02))


def large_keras_lion():
    return as_if_large(keras_lion)


def keras_accumulating():
    return keras_job(lambda optimizers: optimizers.AdamW(0.05, clipnorm=1, gradient_accumulation_steps=5))


def large_keras_accumulating():
    return as_if_large(keras_accumulating)


def keras_own(mend=False):
    """Its setting is not in its config."""

    def own(optimizers):
        class Own(optimizers.SGD):
            def __init__(self, mend=False, **options):
                super().__init__(**options)
                self.mend = mend

            def _clip_gradients(self, grads):
                return super()._clip_gradients([grad.nan_to_num() if self.mend else grad for grad in grads])

        return Own(mend, learning_rate=0.05, momentum=0.5)

    return keras_job(own)


def large_keras_own():
    return as_if_large(keras_own)


def large_keras_that_mends():
    return as_if_large(lambda: keras_own(mend=True), may_copy=True)


class NestedSGD(torch.optim.Optimizer):
    """As SOAP, Shampoo and MADGRAD do, it keeps tensors in lists, in objects, under a name, and among its settings."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr, "norms": {"kind": [2]}, "scale": torch.ones(1), "taken": 0})
        self.state["steps"], self.drift, self.weights = torch.zeros(()), 0.0, [0.5, 0.25]

    @torch.no_grad()
    def step(self, closure=None):
        self.state["steps"] += 1
        for group in self.param_groups:
            group["taken"] += 1
            for value in group["params"]:
                zeros = SimpleNamespace(owner=value, speed=torch.zeros_like(value))
                past = self.state[value].setdefault("past", deque([zeros], maxlen=2))
                past.append(SimpleNamespace(owner=value, speed=past[-1].speed * self.weights[0] + value.grad))
                group["scale"] += 0 * value.grad.norm(*group["norms"]["kind"])
                self.drift += 0 * value.grad.sum().item()
                rate = group["lr"] * group["scale"] * (1 + 1 / (self.state["steps"] + group["taken"])) + self.drift
                past[0].owner.sub_(rate * past[-1].speed)


def nested_state_without_batch_50():
    return Job(NestedSGD).train(skip=[50])


def nested_state():
    return Job(NestedSGD).train([50])


def large_nested_state():
    return as_if_large(nested_state)


def nested_state_seen_late():
    return bad_batch_seen_late(NestedSGD)


class CountsInItsGroup(torch.optim.Optimizer):
    """As many published optimizers do, it makes its state when its group has no count of steps yet."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            if "step" not in group:
                self.state.update({value: {"speed": torch.zeros_like(value)} for value in group["params"]})
            group["step"] = group.get("step", 0) + 1
            for value in group["params"]:
                speed = self.state[value]["speed"].lerp_(value.grad, 0.1)
                value.sub_(group["lr"] * speed / (1 - 0.9 ** group["step"]))


def counted_bad_first_batch():
    return Job(CountsInItsGroup, norm=False).train([1])


def counted_without_first_batch():
    return Job(CountsInItsGroup, norm=False).train(skip=[1])


class Wrapper(torch.optim.Optimizer):
    def __init__(self, parameters, lr):
        self.inner = torch.optim.Adam(parameters, lr)
        super().__init__(self.inner.param_groups, self.inner.defaults)

    def step(self, closure=None):
        self.inner.step(closure)


class Blending(Wrapper):
    def step(self, closure=None):
        values = self.param_groups[0]["params"]
        starts = [value.detach() + 0 * value.grad for value in values]
        self.inner.step(closure)
        for value, start in zip(values, starts, strict=True):
            value.data.lerp_(start, 0.1)


class TalkingSGD(OwnSGD):
    """Its step calls the other ranks. If only one of them tries it, their calls no longer match."""

    def step(self, closure=None):
        steps = torch.tensor([self.param_groups[0]["steps"]])
        torch.distributed.all_reduce(steps, torch.distributed.ReduceOp.MAX)
        if steps != self.param_groups[0]["steps"]:
            os.abort()
        super().step()


class Shifted(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.shift, self.model = nn.Embedding(4, 8, sparse=True), model

    def forward(self, inputs):
        return self.model(inputs + self.shift(torch.tensor([1])))


def closure_that_is_passed_on():
    return bad_batch_in_a_closure(kind=Wrapper)


def wrapper_that_blends():
    return Job(Blending).train([50])


def own_optimizer_without_batch_50():
    return Job(OwnSGD).train(skip=[50])


def own_optimizer_that_mends():
    return Job(OwnSGD, norm=False, mend=True).train([50])


def bad_gradient_of_a_finite_loss():
    job = Job().train(last=49)
    (job.model(batch(50)[0]) * 0).abs().sqrt().sum().backward()
    job.optimizer.step()
    return job.train(first=51)


def bad_batch_seen_late(kind=torch.optim.Adam, **options):
    """As on a GPU that is too dear to wait for."""
    hook("gradient_probe").is_on_host = lambda tensor: False
    hook("device_probe").DeviceProbe._wants_gradient = False
    hook("device_probe")._STEPS_A_READING = 1
    return Job(kind, **options).train([50])


def as_if_large(scenario, may_copy=False):
    """As a rule, no copy may be made for the sake of one step."""
    hook("snapshot_store")._LARGE_BYTES = 0
    if not may_copy:
        del hook("snapshot_store").SnapshotStore.fill_for_one_step
    return scenario()


def large_bad_batch():
    return as_if_large(bad_batch)


def large_bad_batch_in_a_closure():
    return as_if_large(bad_batch_in_a_closure)


def large_closure_that_steps_another_optimizer():
    other = torch.optim.SGD([nn.Parameter(torch.ones(1))])
    return as_if_large(lambda: bad_batch_in_a_closure(lambda job: other.step()), may_copy=True)


def large_closure_that_mends():
    mend = lambda job: [value.grad.nan_to_num_() for value in job.model.parameters()]  # noqa: E731
    return as_if_large(lambda: bad_batch_in_a_closure(mend), may_copy=True)


def large_own_optimizer():
    return as_if_large(lambda: Job(OwnSGD).train([50]))


def large_own_optimizer_that_mends():
    return as_if_large(own_optimizer_that_mends, may_copy=True)


def large_own_optimizer_that_needs_gradients():
    return as_if_large(lambda: Job(OwnSGD, strict=True).train([50]))


def large_wrapped_optimizer():
    return as_if_large(lambda: Job(Wrapper).train([50]))


class Subclass(torch.optim.Adam):
    """Once its base class has been used by itself, each step calls the hooks twice."""

    def __init__(self, parameters, lr):
        torch.optim.Adam([torch.zeros(1)])
        super().__init__(parameters, lr)

    def step(self, closure=None):
        return super().step(closure)


def large_subclass():
    return as_if_large(lambda: Job(Subclass).train([50]))


def large_subclass_that_mends():
    class Mending(Subclass):
        def step(self, closure=None):
            for value in self.param_groups[0]["params"]:
                value.grad.nan_to_num_()
            return super().step(closure)

    job = as_if_large(lambda: Job(Mending, norm=False).train([50]), may_copy=True)
    assert hook("training").current().rescuer._snapshots._for_one_step == []  # else it would never give way
    return job


def large_subclass_with_step_hooks():
    def scenario():
        job = Job(Subclass)
        job.optimizer.register_step_pre_hook(lambda *_: None)
        return job.train([50])

    return as_if_large(scenario)


def large_subclass_that_rolls_back_itself():
    return as_if_large(lambda: rolls_back_itself(Subclass))


def layers_split():
    return Job(Split).train([50])


def layers_split_with_a_bad_shard():
    return Job(Split).train(range(50, 57))


def layers_split_climb():
    return rate_warms_up_too_far(kind=partial(Split, kind=torch.optim.SGD))


def quick_layers_split():
    as_if_quick()
    return layers_split()


def quick_layers_split_with_an_unprobed_bad_gradient():
    """The snapshot that it goes back to must hold both optimizers, though few of their steps were attended to."""
    as_if_quick()
    hook("snapshot_pace").SnapshotPace.steps_to_next = lambda *_: 30  # by their cost alone they would be far apart
    job = Job(Split, norm=False).train(last=49)
    handle = job.model[2].bias.register_hook(lambda gradient: gradient * math.nan)
    job.step(50)
    handle.remove()
    return job.train(first=51)


class Towers(nn.Module):
    """Neither tower's gradients flow through the other."""

    def __init__(self):
        super().__init__()
        self.left, self.right = (nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1)) for _ in range(2))
        self.scale = 1

    def forward(self, inputs):
        return self.left(inputs) + 0.01 * (self.right(inputs).square() * self.scale).sqrt()


def towers(bad=True, wrap=lambda model: model, skip=()):
    """The root of 0 is finite, and its slope is not."""
    job = Job(wrap=lambda _: wrap(Towers())).train(last=49)
    model = getattr(job.model, "module", job.model)
    model.scale = int(not bad)
    job.train(first=50, last=50, skip=skip)
    model.scale = 1
    return job.train(first=51)


def towers_without_batch_50():
    return towers(skip=[50])


def quick_towers():
    as_if_quick()
    return towers()


def gpu_towers():
    Gpu()
    return towers()


def masked_nan_row(skip=()):
    """The loss leaves the row out. Through ReLU no bias gets NaN, but the weights do, as 0 times NaN."""
    job = Job(wrap=lambda _: nn.Sequential(nn.Linear(8, 600), nn.ReLU(), nn.Linear(600, 1)))
    for step in sorted({*range(1, STEPS + 1)} - {*skip}):
        inputs, targets = batch(step)
        inputs[0, 0] *= math.nan if step == 50 else 1
        job.optimizer.zero_grad()
        outputs = job.model(inputs)
        known = outputs.isfinite()
        nn.functional.mse_loss(outputs[known], targets[known]).backward()
        job.optimizer.step()
    return job


def masked_without_batch_50():
    return masked_nan_row(skip=[50])


class Table(nn.Module):
    def __init__(self, sparse=False):
        super().__init__()
        self.layer, self.rows, self.row, self.scale = nn.Linear(8, 1), nn.Embedding(1000, 8, sparse=sparse), 0, 1

    def forward(self, inputs):
        return self.layer(inputs) + 0.01 * (self.rows(torch.tensor(self.row)) * self.scale).square().sum().sqrt()


def bad_row(used_again=120, wrap=lambda model: model, looks_at=None):
    """Step 50 spoils one row of a table, long after the only snapshot."""
    pace = hook("snapshot_pace").SnapshotPace
    pace.steps_to_next = pace.steps_to_renewal = lambda self, cost_s, done, share: 1000 if done else 10
    hook("looks")._LOOK_INTERVAL_S = math.inf
    job = Job(wrap=lambda _: wrap(Table()))
    model = getattr(job.model, "module", job.model)
    for step in range(1, STEPS + 1):
        model.row, model.scale = 50 if step == used_again else step, int(step != 50)
        if step == looks_at:
            hook("training").current().end_routine()
            hook("training").current().looks.due = 0
        job.step(step)
    assert all(state["exp_avg"].isfinite().all() for state in job.optimizer.state.values())
    return job


def sparse_bad_row():
    job = Job(torch.optim.SGD, wrap=lambda _: Table(sparse=True))
    for step in range(1, STEPS + 1):
        job.model.row, job.model.scale = step, int(step != 50)
        job.step(step)
    return job


def large_bad_row():
    return as_if_large(bad_row, may_copy=True)


def bad_row_that_is_not_used_again():
    return bad_row(used_again=None, looks_at=119)


def in_turns(jobs, happens, toggles=False):
    """Networks with a loss and an optimizer each. `happens` may return another loss."""
    for step in range(1, STEPS + 1):
        for at, job in enumerate(jobs):
            for each in jobs if toggles else ():
                each.model.requires_grad_(each is job)
            job.optimizer.zero_grad()
            loss = nn.functional.mse_loss(job.model(batch(step)[0]), batch(step)[1])
            (happens(step, at, loss) or loss).backward()
            job.optimizer.step()
    return SimpleNamespace(truth=lambda: {"loss": sum(job.truth()["loss"] for job in jobs)})


def toggled_climb():
    """As under Lightning's `toggle_optimizer`, each network is frozen while the other steps."""
    jobs = Job(norm=False), Job(torch.optim.SGD, norm=False)
    return in_turns(jobs, lambda step, *_: step == 100 and jobs[1].set_rate(0.6), toggles=True)


def small_losses_and_a_growing_one():
    """As an actor's grows with its rewards, beside its critics'. A bad batch follows it."""

    def happens(step, at, loss):
        return loss + step if at == 4 else loss * (math.nan if (step, at) == (150, 0) else 1)

    return in_turns([Job(norm=False) for _ in range(5)], happens)


def generator_with_an_unprobed_bad_gradient():
    """It steps seldom, and for several snapshots on end none of its steps is attended to."""
    critic, generator = Job(), Job(norm=False, lr=0.05)
    hook("snapshot_pace").SnapshotPace.steps_to_next = lambda *_: 10
    hook("looks")._LOOK_INTERVAL_S = math.inf
    generator.model[2].bias.register_hook(lambda gradient: gradient * (math.nan if step == 948 else 1))
    for step in range(1, 1001):
        critic.step(step)
        if step % 5 == 3 or step == 1:
            generator.step(step)
    return generator


def critic_and_generator():
    """The second steps after every fifth step of the first. Its weights go bad with no sign in a loss."""
    as_if_quick()
    critic, generator, training, attended = Job(), Job(), hook("training").current(), []
    stepped = training.stepped
    training.stepped = lambda optimizer: (attended.append(optimizer), stepped(optimizer))
    training.rescuer._on, hook("looks")._LOOK_INTERVAL_S = False, math.inf
    for step in range(1, 1001):
        critic.step(step)
        if step % 5 == 1:
            generator.step(step)
        if step == 991:
            training.last_look(), training.end_routine()
    generator.model[0].weight.data[0] = math.nan
    training.last_look()
    return SimpleNamespace(truth=lambda: {"attended": len(attended)})


def with_step_hooks(train=lambda job: job.train([50]), mend=False):
    """They need the gradients, and are the script's only hooks afterwards too."""
    job, seen = Job(norm=not mend), []

    def look(*_):
        seen.append([value.grad.norm() for value in job.model.parameters()])

    def clean(*_):
        seen.append([value.grad.nan_to_num_() for value in job.model.parameters()])

    handle = job.optimizer.register_step_pre_hook(clean if mend else look)
    job.optimizer.register_step_post_hook(look)
    train(job)
    assert (len(seen), list(job.optimizer._optimizer_step_pre_hooks)) == (2 * STEPS, [handle.id])
    assert "_optimizer_step_code" not in vars(job.optimizer)
    return job


def large_with_step_hooks():
    return as_if_large(with_step_hooks)


def large_with_step_hooks_and_a_closure():
    def train(job):
        job.backward(0), job.model[1].reset_running_stats()
        for step in range(1, STEPS + 1):
            job.optimizer.step(partial(job.backward, step, math.nan if step == 50 else None))

    return as_if_large(lambda: with_step_hooks(train))


def average_in_a_step_hook():
    job = Job(norm=False)
    average = torch.optim.swa_utils.AveragedModel(job.model, avg_fn=lambda mean, value, _: mean.lerp(value, 0.1))
    job.optimizer.register_step_post_hook(lambda *_: average.update_parameters(job.model))
    job.train([50]).model = average
    return job


def step_hook_that_mends():
    return with_step_hooks(mend=True)


def large_step_hook_that_mends():
    return as_if_large(step_hook_that_mends, may_copy=True)


def post_hook_that_mends(make_hook):
    job = Job(torch.optim.SGD, norm=False)
    job.optimizer.register_step_post_hook(make_hook(job.model))
    return job.train([50])


def post_hook_that_overwrites():
    return post_hook_that_mends(lambda model: lambda *_: [value.data.nan_to_num_(0.1) for value in model.parameters()])


class GoingBack:
    def __init__(self, model):
        self.model, self.first = model, copy.deepcopy(model.state_dict())

    @torch.no_grad()
    def __call__(self, *_):
        if not all(value.isfinite().all() for value in self.model.parameters()):
            self.model.load_state_dict(self.first)


def global_post_hook_that_copies():
    job = Job(torch.optim.SGD, norm=False)
    pairs = [(value.data, value.detach().clone()) for value in job.model.parameters()]

    def guard(*_):
        for value, first in pairs:
            value.copy_(torch.where(value.isnan(), first, value))

    sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(guard)
    return job.train([50])


def loop_that_copies_back():
    job = Job(torch.optim.SGD, norm=False)
    pairs = [(value.data, value.detach().clone()) for value in job.model.parameters()]
    for step in range(1, STEPS + 1):
        job.step(step, math.nan if step == 50 else None)
        fine = all(value.isfinite().all() for value, _ in pairs)
        if not fine:
            for value, first in pairs:
                value.copy_(first)
    return job


def loop_that_averages_while_finite():
    job, mean = Job(), torch.zeros(())
    for step in range(1, STEPS + 1):
        loss = job.step(step, math.nan if step == 50 else None)
        if math.isfinite(loss):
            mean.copy_(0.9 * mean + 0.1 * loss)
    return job


def post_hook_that_only_looks():
    job = Job(norm=False)
    average = torch.optim.swa_utils.AveragedModel(job.model, avg_fn=lambda mean, value, _: mean.lerp(value, 0.1))
    job.optimizer.register_step_post_hook(lambda *_: (average.update_parameters(job.model), math.isnan(0)))
    job.train([50]).model = average
    return job


def post_hook_that_goes_back():
    return post_hook_that_mends(GoingBack)


def large_post_hook_that_goes_back():
    return as_if_large(post_hook_that_goes_back, may_copy=True)


def sparse_gradients():
    job = Job(torch.optim.Adagrad, lr=0.3, wrap=Shifted)
    return job.train([50])


def large_sparse_gradients():
    return as_if_large(sparse_gradients)


def large_bad_from_50_on():
    return as_if_large(bad_from_50_on)


def large_rolls_back_itself():
    return as_if_large(rolls_back_itself)


def as_if_quick():
    vars(hook("training")).update(_QUICK_STEPS=10, _QUICK_STEP_S=math.inf)


def quick_bad_batch():
    as_if_quick()
    return bad_batch()


def quick_bad_batch_in_a_closure():
    as_if_quick()
    return bad_batch_in_a_closure()


def quick_bad_gradient_of_a_finite_loss():
    as_if_quick()
    return bad_gradient_of_a_finite_loss()


def with_no_idle_core(scenario, advance_s=60):
    """As a large model in its first minutes. There is time to add to its first snapshot's memory, but not for more."""
    hook("snapshot_store")._LARGE_BYTES, mmap.PAGESIZE = 0, 64  # else the state would fit in the weights' page
    vars(hook("next_memory")).update(_SHARE_OF_TIME=0, _ADVANCE_S=advance_s)
    hook("next_memory").record = SimpleNamespace(start_thread=lambda _, cold, *rest: vars(cold).update(lacks_core=True))
    pace = hook("snapshot_pace").SnapshotPace
    pace.steps_to_renewal, pace.steps_to_next = (lambda *_, n=n: n for n in (10, 4))
    job = scenario()
    assert len(hook("training").current().rescuer._snapshots.kept) == 1
    return job


def without_batches_45_to_51():
    return Job().train(skip=range(45, 52))


def without_batches_1_to_51():
    return Job().train(first=52)


def bad_batch_before_there_is_room_for_the_state():
    """Going back makes it hurry."""
    return with_no_idle_core(bad_batch_seen_late, advance_s=0)


def early_bad_batch_seen_late():
    return with_no_idle_core(bad_batch_seen_late)


def early_bad_batch_with_state_from_the_start():
    return with_no_idle_core(lambda: bad_batch_seen_late(torch.optim.Adagrad))


def early_climb():
    def climb():
        job = Job(torch.optim.SGD, norm=False, momentum=0.5).train(last=100)
        job.set_rate(0.9)
        return job.train(first=101)

    return with_no_idle_core(climb)


def bad_batch_after_a_hard_one():
    job = Job(norm=False).train(last=148)
    first = Job(norm=False).backward(1).item()
    (job.backward(149) * 0).detach().add(2 * first).requires_grad_().backward()
    job.optimizer.step()
    return job.train([150], first=150)


def climb_before_a_noisier_stage():
    job = rate_warms_up_too_far()
    job.optimizer = torch.optim.SGD(job.model.parameters(), 1e-9)
    return job.train(range(1, 31), spoil=3, last=30)


def outlier():
    return Job(torch.optim.SGD, norm=False).train([50], spoil=1e5)


def rate_warms_up_too_far(wrap=lambda model: model, kind=torch.optim.SGD):
    job = Job(kind, norm=False, wrap=wrap)
    job.average = copy.deepcopy(getattr(job.model, "module", job.model))
    for step in range(1, STEPS + 1):
        job.set_rate(0.6 * min(step / 60, 1))
        job.step(step)
        for mean, weight in zip(job.average.parameters(), job.model.parameters(), strict=True):
            mean.data.lerp_(weight.data, 0.1)
    return job


def moving_average():
    job = rate_warms_up_too_far()
    job.model = job.average
    return job


def averages_in_a_list_and_a_dict():
    """The list's tensors change in place, and the dict's are replaced. What only has their shapes is left alone."""
    job = Job(torch.optim.SGD, norm=False, wrap=lambda model: nn.Sequential(model, nn.Identity()))
    job.model.register_buffer("count", torch.tensor(0))
    listed = [value.detach().clone() for value in job.model.parameters()]
    named, importance = copy.deepcopy(job.model.state_dict()), [torch.zeros_like(value) for value in listed]
    for step in range(1, STEPS + 1):
        job.set_rate(0.6 * min(step / 60, 1))
        job.step(step)
        torch._foreach_lerp_(listed, [value.data for value in job.model.parameters()], 0.1)
        named |= {name: 0.9 * named[name] + 0.1 * value for name, value in job.model.state_dict().items()}
        torch._foreach_add_(importance, [value.grad**2 for value in job.model.parameters()])
    assert all(torch.allclose(mean, named[name], atol=1e-4) for mean, name in zip(listed, list(named)[1:], strict=True))
    assert not any((value < 1e6).all() for value in importance)
    for value, mean in zip(job.model.parameters(), listed, strict=True):
        value.data = mean
    return job


class Lookahead(torch.optim.Optimizer):
    """As is usual, it does not call its base class, so its own step fires no hook."""

    def __init__(self, parameters, lr):
        self.inner, self.steps = torch.optim.SGD(parameters, lr), 0
        self.param_groups, self.zero_grad = self.inner.param_groups, self.inner.zero_grad
        self.state = {value: {"slow": value.detach().clone()} for value in self.param_groups[0]["params"]}

    def step(self):
        self.inner.step()
        self.steps += 1
        for value, state in self.state.items() if self.steps % 5 == 0 else ():
            value.data.copy_(state["slow"].lerp_(value.data, 0.5))


def slow_weights():
    return rate_warms_up_too_far(kind=Lookahead)


def rate_too_high_from_the_start():
    return Job(torch.optim.SGD, lr=2, norm=False).train()


def rate_beyond_help():
    return Job(torch.optim.SGD, lr=1e6, norm=False).train()


def loads_afterwards():
    job = rate_warms_up_too_far()
    torch.manual_seed(0)
    job.model.load_state_dict(Job(norm=False).model.state_dict())
    job.set_rate(0.01)
    return job.train()


def as_if_only_loaded():
    return Job(torch.optim.SGD, norm=False).train()


def rolls_back_itself(kind=torch.optim.Adam):
    job, good = Job(kind), None
    for step in range(1, STEPS + 1):
        job.step(step, math.nan if step == 45 else None)
        if step % 10 == 0:
            spoilt = not all(value.isfinite().all() for value in job.model.parameters())
            if spoilt:
                job.model.load_state_dict(good[0])
                job.optimizer.load_state_dict(good[1])
            good = copy.deepcopy((job.model.state_dict(), job.optimizer.state_dict()))
    return job


def grid_of_rates():
    for rate in (3, 0.01):
        job = Job(torch.optim.SGD, lr=rate, norm=False).train(last=40)
        assert math.isnan(job.truth()["loss"]) == (rate == 3)
    return job


def fused_under_a_scaler():
    job, scaler = Job(fused=True, norm=False), torch.amp.GradScaler("cpu")
    for step in range(1, STEPS + 1):
        inputs, targets = batch(step)
        job.optimizer.zero_grad()
        scaler.scale(nn.functional.mse_loss(job.model(inputs), targets) * (math.inf if step == 50 else 1)).backward()
        scaler.step(job.optimizer)
        scaler.update()
    return job


def two_optimizers():
    job, other = Job(), Job()
    for step in range(1, STEPS + 1):
        job.step(step, math.nan if step == 50 else None)
        other.step(step, math.nan if step == 50 else None)
    assert job.truth() == other.truth()
    return job


def optimizers_freed_at_any_moment():
    """The collector may free an earlier fold's optimizer on any line of the hook. Here it does on many in turn."""
    tried, earlier = set(), []
    files = {hook(name).__file__ for name in ("training", "rescue", "snapshot_store")}

    def trace(frame, *_):
        if not (earlier and frame.f_code.co_filename in files):
            return None
        if (place := (frame.f_code, frame.f_lineno)) not in tried:
            tried.add(place), earlier.clear()
        return trace

    hook("snapshot_pace").SnapshotPace.steps_to_next = lambda *_: 1
    hook("snapshot_pace").SnapshotPace.can_afford_one = lambda *_: True
    while not earlier:
        earlier.append((job := Job(Split, norm=False)).train(last=1).optimizer.both.pop())
        job = Job(norm=False)
        sys.settrace(trace)
        for step in (1, 2):
            job.step(step)
        sys.settrace(None)
    assert len(tried) > 100
    return job.train([50], first=3)


def earlier_optimizer_freed():
    """The snapshots that it shares with the present one stay."""
    hook("snapshot_pace").SnapshotPace.steps_to_next = lambda *_: 1000
    hook("snapshot_pace").SnapshotPace.can_afford_one = lambda *_: True
    earlier = Job().train(last=3)
    job = Job(torch.optim.SGD, norm=False).train(last=20)
    del earlier
    job.set_rate(0.6)
    return job.train(first=21)


class GpuJob(Job):
    """`forward` and `back` are the host's and the device's milliseconds. `waits` is where the script reads a value."""

    def __init__(
        self, forward=(5, 30), back=(10, 60), load_ms=1, waits="after the step", passes=1, workers=0, **options
    ):
        super().__init__(**options)
        self.gpu, self.times, self.waits, self.passes = Gpu(), (load_ms, forward, back), waits, passes
        hook("snapshot_pace").SnapshotPace.steps_to_next = lambda *_: 8  # however busy the host is
        self.batches = iter(torch.utils.data.DataLoader(range(10**6), collate_fn=self.load))
        self.batches._num_workers, self.loading = workers, deque([0.0] * 2 * workers)

    def load(self, _):
        """Workers take turns, and each has two batches on order."""
        if not self.loading:
            self.gpu.now += self.times[0] / 1000
            return
        self.gpu.now = max(self.gpu.now, self.loading.popleft())
        self.loading.append(max(self.gpu.now, self.loading[-self.batches._num_workers]) + self.times[0] / 1000)

    def step(self, step, spoil=None):
        (_, forward, back), (inputs, targets), gpu = self.times, batch(step), self.gpu
        self.optimizer.zero_grad()
        for number in range(self.passes):
            next(self.batches)
            if self.waits == "after loading":  # as `inputs.cuda()` does
                gpu.wait()
            gpu.launch(*forward)
            loss = nn.functional.mse_loss(self.model(inputs * spoil if spoil and not number else inputs), targets)
            loss.register_hook(lambda _: gpu.launch(*back))
            loss.as_subclass(OnGpu).backward()
            if self.waits == "after the pass":
                gpu.wait()
        self.optimizer.step()
        gpu.launch(2, 5)
        if self.waits == "after the step":
            gpu.wait()

    def truth(self):
        self.gpu.wait()
        waits_for = hook("training").current().rescuer._probe.device.waits_for
        return {**super().truth(), "seconds": self.gpu.now, "waits_for": waits_for}


def gpu_tutorial():
    return GpuJob().train([50])


def large_gpu_tutorial():
    return as_if_large(gpu_tutorial)


def gpu_never_read():
    return GpuJob(waits=None).train([50])


def gpu_read_before_the_step():
    return GpuJob(waits="after the pass").train([50])


def gpu_faster_than_its_host():
    return GpuJob(forward=(5, 1), back=(10, 2), waits=None).train([50])


def gpu_with_slow_loading():
    return GpuJob(load_ms=80, waits=None).train([50])


def gpu_with_slow_workers():
    return GpuJob(load_ms=1000, waits=None, workers=4).train([50])


def gpu_tutorial_with_slow_loading():
    return GpuJob(load_ms=80).train([50])


def gpu_with_slow_loading_and_more_bad_batches():
    return GpuJob(load_ms=80, waits=None).train([50, 54, 190])


def gpu_accumulating():
    return GpuJob(passes=3).train([50])


def gpu_accumulating_without_batch_50():
    return GpuJob(passes=3).train(skip=[50])


class Split:
    """Two optimizers that share the layers, as Muon and AdamW do."""

    def __init__(self, parameters, lr, kind=torch.optim.Adam, fused=(None, None)):
        values = list(parameters)
        self.both = [kind(part, lr, fused=each) for part, each in zip((values[:2], values[2:]), fused, strict=True)]
        self.param_groups = [optimizer.param_groups[0] for optimizer in self.both]
        self.step, self.zero_grad = (partial(self.call, name) for name in ("step", "zero_grad"))

    def call(self, name):
        for optimizer in self.both:
            getattr(optimizer, name)()


def gpu_two_optimizers():
    return GpuJob(kind=Split).train([50])


def gpu_bad_gradient_of_a_finite_loss(rank=1, bad=(50,), **options):
    job = GpuJob(**options)
    for value in job.model.parameters():
        value.register_hook(lambda gradient: gradient * (math.nan if rank and step in bad else 1))
    for step in range(1, STEPS + 1):
        job.step(step)
    return job


FUSED = {
    "adamw": {"kind": torch.optim.AdamW, "fused": True},
    "sgd": {"kind": torch.optim.SGD, "fused": True, "momentum": 0.9},
    "adagrad": {"kind": torch.optim.Adagrad, "fused": True, "lr": 0.3},
    "two": {"kind": Split, "fused": (True, True)},
}
for name, options in FUSED.items():
    globals()[f"gpu_fused_{name}"] = partial(gpu_bad_gradient_of_a_finite_loss, **options)
    globals()[f"fused_{name}_without_batch_50"] = lambda options=options: Job(**options).train(skip=[50])
gpu_fused_and_other = partial(gpu_bad_gradient_of_a_finite_loss, kind=Split, fused=(True, None))
gpu_fused_bad_shard = partial(gpu_bad_gradient_of_a_finite_loss, bad=range(50, 56), fused=True)
gpu_fused_bad_last_step = partial(gpu_bad_gradient_of_a_finite_loss, bad=[STEPS], fused=True)
gpu_fused_bad_from_50_on = partial(gpu_bad_gradient_of_a_finite_loss, bad=range(50, STEPS + 1), fused=True)


def gpu_fused_step_that_raises():
    """No later step is skipped in its place, and the script's optimizer keeps nothing of the hook's."""
    job = GpuJob(fused=True).train(last=49)
    job.optimizer.param_groups[0]["eps"], before = None, set(vars(job.optimizer))
    handle = next(job.model.parameters()).register_hook(lambda gradient: gradient * math.nan)
    try:
        job.step(50)
    except TypeError:
        handle.remove()
        job.optimizer.param_groups[0]["eps"] = 1e-8
        assert "found_inf" in vars(job.optimizer)
    weights = job.model[0].weight.clone()
    job.step(51)
    assert (set(vars(job.optimizer)), job.model[0].weight.equal(weights)) == (before, False)
    return job.train(first=52)


def gpu_fused_rolls_back_itself():
    job, went_back = GpuJob(fused=True).train(last=1), []
    job.model[0].weight.register_hook(lambda gradient: gradient * (math.nan if step == 50 else 1))
    good = copy.deepcopy((job.model.state_dict(), job.optimizer.state_dict()))
    for step in range(2, STEPS + 1):
        job.step(step)
        if not all(value.isfinite().all() for value in job.model.parameters()):
            job.model.load_state_dict(good[0]), job.optimizer.load_state_dict(good[1]), went_back.append(step)
    assert went_back == [50]
    return job


def gpu_outlier():
    return GpuJob(kind=torch.optim.SGD, norm=False).train([50], spoil=1e5)


def gpu_climb():
    job = GpuJob(kind=torch.optim.SGD, norm=False).train(last=100)
    job.set_rate(0.6)
    return job.train(first=101)


def gpu_shapes():
    """What waiting costs healthy jobs of many shapes, once it has been measured. And what it would, where it is not."""
    chance, shapes = random.Random(0), []

    def seconds(is_on, waits_for=None):
        gc.collect()  # the hook takes a last look at the weights of an optimizer that is freed
        rescuer = hook("training").current().rescuer
        rescuer._on = is_on
        rescuer.device.__init__()
        hook("training").current()._device_loss = hook("step_checks").DeviceLoss()
        job = GpuJob(forward, back, load_ms, waits, workers=workers, kind=kind).train(last=2)
        rescuer.regular.due = math.inf  # a snapshot waits for the device too
        job.train(first=3, last=25)
        rescuer._probe.device.waits_for = waits_for or rescuer._probe.device.waits_for
        began = job.train(first=26, last=28).gpu.busy_until
        return job.train(first=29, last=45).gpu.busy_until - began, job.truth()["waits_for"]

    for _ in range(100):
        forward, ratio = (chance.uniform(1, 20), 10 ** chance.uniform(0, 2.5)), chance.choice([0.05, 1, 2, 3])
        back = chance.uniform(1, 20), forward[1] * ratio
        waits = chance.choice([None, "after the pass", "after the step", "after loading"])
        load_ms, kind = 10 ** chance.uniform(0, 2.7), chance.choice([torch.optim.Adam, Split])
        workers = chance.choice([0, 0, 1, 4])
        (alone, _), (hooked, chosen) = seconds(False), seconds(True)
        forced = seconds(True, "loss")[0] / alone if chosen == "nothing" else None
        shape = {"ratio": ratio, "workers": workers, "waits_for": chosen}
        shapes.append({**shape, "slowdown": hooked / alone, "if_it_waited": forced})
    return SimpleNamespace(truth=lambda: {"shapes": shapes})


def gpu_ranks(rank, is_off=False):
    job = GpuJob(wrap=DDP)
    if is_off:
        hook("record").current.off = bool(rank)
        hook("loss_poll").sleep = lambda seconds: vars(job.gpu).update(now=job.gpu.now + 0.01)
        return job.train()
    return job.train([50] * rank)


def gpu_rank_that_answers_late(rank, scenario):
    """The other rank's gradient has come by then, and it must not act on that alone."""
    hook("wait_costs").WaitCosts.affordable = lambda self: "loss"
    store, any_bad = hook("agreement").store(), hook("loss_poll").LossPoll.any_bad

    def in_turn(poll, step, is_bad, gradient):
        if step == 49 and rank:
            store.wait(["asked"])
        elif step == 49:
            gradient.values()
            hook("loss_poll").sleep = lambda seconds: store.set("asked", "")
        return any_bad(poll, step, is_bad, gradient)

    hook("loss_poll").LossPoll.any_bad = in_turn
    return RANKS[scenario](rank)


def set_free_memory(size):
    hook("free_memory").free_bytes = lambda: size
    vars(hook("spare_memory")).update(_NEGLIGIBLE_BYTES=0, _LOOK_INTERVAL_S=0.01)


def climbs_after(happens):
    set_free_memory(5 << 30)
    job = Job(torch.optim.SGD, norm=False).train(last=50)
    for snapshot in hook("training").current().rescuer._snapshots.kept:
        happens(*snapshot.blocks)
    job.set_rate(0.6)
    return job.train(first=51)


def idle_memory_is_reclaimed():
    """As by a kernel that makes room for a data set's pages, or tidies up unasked."""
    return climbs_after(lambda block: block._map.madvise(MADV_PAGEOUT))


def idle_watched_memory_is_reclaimed():
    vars(hook("spare_memory")).update(_HELD_SHARE=0)
    hook("watched_memory")._FILL_RATE = 10**9
    return idle_memory_is_reclaimed()


def snapshots_taken_back():
    """The kernel, short of memory, has dropped their pages."""

    def runs_short(block):
        set_free_memory(1000)
        while not block._is_lent:
            time.sleep(0.01)
        block._map.madvise(mmap.MADV_DONTNEED)
        hook("snapshot_store").SnapshotStore.add = lambda self, snapshot: None

    return climbs_after(runs_short)


def with_state(value):
    job = Job().train(last=1)
    job.optimizer.state["own"] = {"value": value}
    return job.train([50], first=2)


def state_that_cannot_be_pickled():
    return with_state(sys.stdout)


def large_state_outside_tensors():
    return with_state(bytearray(2 << 20))


def too_large():
    set_free_memory(1000)
    return Job().train([50])


def talking(rank):
    hook("snapshot_store")._LARGE_BYTES = rank << 30
    return Job(TalkingSGD, wrap=nn.parallel.DistributedDataParallel).train([50] * rank)


def as_rank(name, scenario):
    listener = socket.create_server(("127.0.0.1", 0))

    def join(rank):
        os.environ["RANK"] = str(rank)
        if "gpu" in name:
            options = {} if rank else {"master_listen_fd": listener.fileno()}
            store = torch.distributed.TCPStore(*listener.getsockname(), 2, is_master=not rank, **options)
        else:
            store = torch.distributed.FileStore(f"{name}.store", 2)
        torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
        job = scenario(rank)
        torch.distributed.barrier()
        job.model = getattr(job.model, "module", job.model)
        return job

    return [(f"{name}-{rank}", lambda rank=rank: join(rank)) for rank in (0, 1)]


def start(name, scenario):
    if pid := os.fork():
        return pid
    try:
        Path(f"{name}.json").write_text(json.dumps({"pid": os.getpid(), **scenario().truth()}))
        hook("ending")._note_ending()
    except Exception:
        traceback.print_exc()
    os._exit(0)


def run_together(group):
    for pid in list(map(start, *zip(*group, strict=True))):
        os.waitpid(pid, 0)


DDP = nn.parallel.DistributedDataParallel
RANKS = {
    "ddp_bad_batch": lambda rank: Job(wrap=DDP).train([50] * rank),
    "ddp_towers": lambda rank: towers(rank, DDP),
    "ddp_bad_row": lambda rank: bad_row(wrap=DDP),
    "ddp_signs": lambda rank: Job(SignSGD, wrap=DDP).train([50] * rank),
    "ddp_large_own": lambda rank: as_if_large(lambda: Job(OwnSGD, wrap=DDP).train([50] * rank)),
    "ddp_talking": talking,
    "ddp_unequal_hosts": lambda rank: with_no_idle_core(lambda: bad_batch_seen_late(wrap=DDP), advance_s=60 * rank),
    "ddp_climb": lambda rank: rate_warms_up_too_far(DDP),
    "ddp_gpu": gpu_ranks,
    "ddp_gpu_bad_gradient": lambda rank: gpu_bad_gradient_of_a_finite_loss(rank, wrap=DDP),
    "ddp_gpu_fused": lambda rank: gpu_bad_gradient_of_a_finite_loss(rank, wrap=DDP, fused=True),
    "ddp_gpu_with_a_hook_off": partial(gpu_ranks, is_off=True),
    "ddp_gpu_late": partial(gpu_rank_that_answers_late, scenario="ddp_gpu"),
    "ddp_gpu_late_bad_gradient": partial(gpu_rank_that_answers_late, scenario="ddp_gpu_bad_gradient"),
    "ranks_without_ddp": lambda rank: Job().train([50]),
}


def main(alone, ranks):
    gc.freeze()  # else each fork copies all of torch as the hook searches it for modules
    groups = [as_rank(name, ranks[name]) if name in ranks else [(name, alone[name])] for name in sys.argv[1:]]
    list(map(run_together, groups))


if __name__ == "__main__":
    main(globals(), RANKS)
