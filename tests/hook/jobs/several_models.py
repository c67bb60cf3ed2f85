"""Processes that train several models in turn, of which some blow up. Each writes the truth of all of them."""

import math
from functools import partial
from types import SimpleNamespace

import torch
from rescues import DDP, Job, main
from simulated_gpu import hook
from torch import nn


def fit(job, *, blows_up, steps=200, stops_at_nan=False):
    """Its rate at the first step is the same either way."""
    rate = job.optimizer.param_groups[0]["lr"]
    for step in range(1, steps + 1):
        job.set_rate(0.6 if blows_up and step > 30 else rate)
        if not math.isfinite(job.step(step)) and stops_at_nan:
            break
    return job


def new(rate=0.05, **options):
    return Job(torch.optim.SGD, lr=rate, norm=False, **options)


def trained(blows_up, rate=0.05, **options):
    return fit(new(rate, **options), blows_up=blows_up).truth()


def of(truths):
    return SimpleNamespace(model=None, truth=lambda: {"each": truths})


def healthy():
    return of([trained(False)])


def folds(bad=(1,), **options):
    truths = []
    for fold in range(3):
        truths.append(trained(fold in bad, **options))
    return of(truths)


first_fold, last_fold, every_fold = (partial(folds, bad) for bad in ([0], [2], [0, 1, 2]))


def folds_in_a_comprehension():
    return of([trained(seed == 1) for seed in (0, 1, 2)])


def folds_that_are_kept():
    jobs = []
    for fold in range(3):
        jobs.append(fit(new(), blows_up=fold == 1))
    return of([job.truth() for job in jobs])


def counted_folds():
    truths = []
    for k in range(3):
        truths.append(trained(k == 1))
    return of(truths)


def one_model_that_is_reset():
    job, truths, kept = new(), [], []
    for run in range(3):
        job.model.load_state_dict(new().model.state_dict())
        kept.append(job.optimizer)
        job.optimizer = torch.optim.SGD(job.model.parameters(), lr=0.05)
        truths.append(fit(job, blows_up=run == 1).truth())
    return of(truths)


def many_folds_that_blow_up():
    return of([trained(True) for fold in range(7)])


def fold_that_stops_at_nan():
    return of([fit(new(), blows_up=fold == 1, stops_at_nan=True).truth() for fold in range(3)])


def wider(model):
    return nn.Sequential(model, nn.Linear(1, 1))


def teacher_then_student():
    teacher, student = fit(new(wrap=wider), blows_up=False), new()
    student.optimizer = torch.optim.SGD(student.model.parameters(), lr=0.05)
    return of([teacher.truth(), fit(student, blows_up=True).truth()])


def folds_made_beforehand():
    jobs = [new() for _ in range(3)]
    return of([fit(jobs[fold], blows_up=fold == 1).truth() for fold in range(3)])


def trials_made_beforehand():
    jobs = {new(): blows_up for blows_up in (False, True, False)}
    return of([fit(job, blows_up=blows_up).truth() for job, blows_up in jobs.items()])


def wider_trial_from_the_same_lines():
    first = trained(False)
    return of([first, trained(True, wrap=wider), trained(False)])


def reloaded():
    job, truths = new(), []
    first = new().model.state_dict()
    for blows_up in (True, True, False):
        job.model.load_state_dict(first)
        job.set_rate(0.05)
        truths.append(fit(job, blows_up=blows_up).truth())
    return of(truths)


def reloaded_for_each_rate():
    job, truths = new(), []
    first = new().model.state_dict()
    for rate in (0.05, 5, 0.04):
        job.model.load_state_dict(first)
        job.optimizer = torch.optim.SGD(job.model.parameters(), lr=rate)
        truths.append(fit(job, blows_up=False).truth())
    return of(truths)


def reloaded_from_its_latest_save():
    job, tries = new(), 0
    saved = new().model.state_dict()
    while tries < 3:
        job.model.load_state_dict(saved)
        saved = {name: value.clone() for name, value in fit(job, blows_up=False).model.state_dict().items()}
        tries += 1
    return of([job.truth()])


def optimizer_for_each_epoch():
    job = new()
    for epoch in range(50):
        del job.optimizer
        job.optimizer = torch.optim.SGD(job.model.parameters(), lr=0.6 if epoch > 10 else 0.05)
        job.train(first=epoch * 4 + 1, last=epoch * 4 + 4)
    return of([job.truth()])


def actor_and_critic():
    actor, critic = new(), new()
    for first in range(1, 200, 20):
        critic.set_rate(0.6 if first > 50 else 0.05)
        actor.train(first=first, last=first + 19)
        critic.train(first=first, last=first + 19)
    return of([actor.truth(), critic.truth()])


def nan_from_an_earlier_model():
    """As in federated training, each begins with the weights of those before."""
    job = new()
    for rate in (3, 0.05, 0.05):
        last, job = job, new(rate)
        job.model.load_state_dict(last.model.state_dict())
        job.train(last=40)
    job.model.load_state_dict(last.model.state_dict())
    return of([job.truth()])


def stuck_after_an_old_snapshot():
    hook("snapshot_pace").SnapshotPace.steps_to_next = lambda *_: 1000
    job = new().train(last=200)
    job.set_rate(1000)
    while math.isfinite(job.step(201)):
        pass
    job.set_rate(0)
    return of([job.train(last=50).truth()])


def rescued_teacher_then_student():
    teacher = fit(new(), blows_up=True)
    return of([teacher.truth(), trained(False)])


def probes_between_epochs():
    job, probes = new(), []
    for epoch in range(4):
        job.set_rate(0.6 if epoch else 0.05)
        job.train(first=epoch * 50 + 1, last=epoch * 50 + 50)
        probes.append(trained(False))
    return of([job.truth(), *probes])


def rates():
    return of([trained(False, rate) for rate in (3, 3.1, 0.05)])


def folds_of_each_rate():
    truths = []
    for rate in (3, 0.05):
        for _fold in range(2):
            truths.append(trained(False, rate))
    return of(truths)


def rates_from_seeds():
    return of([trained(False, 0.05 + 3 * (seed == 1)) for seed in range(3)])


def unseen_setting():
    return of([trained(blows_up) for blows_up in (False, True, False)])


def unseen_setting_by_index():
    choices = False, True, False
    return of([trained(choices[at]) for at in range(3)])


def trials_spelt_out():
    first = trained(False)
    second = trained(True)
    return of([first, second, trained(False)])


def trials_by_a_library():
    return of(list(map(trained, (False, True, False))))


def bad_batch_after_a_trial_that_is_kept():
    jobs = []
    for rate in (3, 0.05):
        jobs.append(new(rate).train([50]))
    return of([job.truth() for job in jobs])


def with_no_regular_looks(jobs, end_badly):
    hook("looks")._LOOK_INTERVAL_S = math.inf
    truths = []
    for fold, job in enumerate(jobs):
        job.train(last=60)
        if fold == 1:
            end_badly(job)
        truths.append((job, job.truth()))
    return of([truth for _, truth in truths])


def bad_last_gradient(job):
    job.backward(61)
    job.model[0].weight.grad.fill_(math.nan)
    job.optimizer.step()


def overflow_long_before_nan(job):
    for step in range(61, 64):
        job.optimizer.zero_grad()
        (job.model(torch.ones(1, 8)).sum() * (math.nan if step == 63 else 1) + math.inf).backward()
        job.optimizer.step()


def reset_each_time(job):
    for _fold in range(3):
        for layer in job.model[::2]:
            layer.reset_parameters()
        job.optimizer = torch.optim.SGD(job.model.parameters(), lr=0.05)
        yield job


def kept_after_a_bad_last_step():
    return with_no_regular_looks((new() for _ in range(3)), bad_last_gradient)


def made_beforehand_with_a_bad_last_step():
    return with_no_regular_looks([new() for _ in range(3)], bad_last_gradient)


def reset_after_an_overflow():
    return with_no_regular_looks(reset_each_time(new()), overflow_long_before_nan)


def without_batch_50():
    return of([new().train(skip=[50]).truth()])


main(globals(), {"ddp_folds": lambda rank: folds(wrap=DDP)})
