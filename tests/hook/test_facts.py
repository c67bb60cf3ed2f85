"""What the hook makes of loops that go wrong, resume badly, or do something unusual."""

import textwrap

import pytest

from tests.support.hooked import run_job

pytestmark = pytest.mark.trainers

PRELUDE = """
import copy, os, torch
from torch import nn
torch.manual_seed(0)
x = torch.randn(16, 4)
y = x.sum(1, keepdim=True)
def build():
    return nn.ModuleDict({"body": nn.Linear(4, 8), "head": nn.Linear(8, 1)})
def loss_of(model):
    return nn.functional.mse_loss(model["head"](model["body"](x)), y)
def train(model, optimizer, steps, extra=lambda step: 0):
    for step in range(steps):
        optimizer.zero_grad()
        (loss_of(model) + extra(step)).backward()
        optimizer.step()
"""


def seen(workspace, code):
    done = run_job(workspace, workspace.write("job.py", PRELUDE + textwrap.dedent(code)))
    assert (done.status, done.hook.problem) == (0, None), done.errors
    return done.hook


def test_the_parameter_that_went_bad_first_is_named_although_main_has_freed_it(workspace):
    code = """
        def main():
            model = build()
            bias = model["head"].bias
            optimizer = torch.optim.SGD(model.parameters(), 0.01)
            train(model, optimizer, 30, lambda step: (bias * (step != 9)).abs().sqrt().sum())
        main()
    """
    hook = seen(workspace, code)
    assert (hook.weights_finite, hook.went_bad_step, hook.bad_parameters) == (False, 10, ("head.bias",))


def test_among_several_networks_a_bad_parameter_is_named_with_its_own(workspace):
    code = """
        body, head = build().values()
        model = {"body": body, "head": head}
        optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], 0.01)
        train(model, optimizer, 10, lambda step: (head.bias * (step != 9)).abs().sqrt().sum())
    """
    assert seen(workspace, code).bad_parameters == ("head.bias",)


@pytest.mark.parametrize("kind", ["float16", "bfloat16"])
def test_fp16_is_told_from_other_precisions(workspace, kind):
    code = f"""
        with torch.autocast("cpu", torch.{kind}):
            loss = loss_of(build())
        loss.backward()
    """
    assert seen(workspace, code).uses_fp16 is (kind == "float16")


def test_weights_that_go_bad_in_the_very_last_step(workspace):
    code = """
        def main():
            model = build()
            optimizer = torch.optim.SGD(model.parameters(), 0.01)
            train(model, optimizer, 9)
            model["body"].bias.grad.fill_(float("nan"))
            optimizer.step()
        main()
    """
    hook = seen(workspace, code)
    assert (hook.weights_finite, hook.went_bad_step, hook.bad_count) == (False, 10, 1)


@pytest.mark.parametrize(("rate", "finite"), [(0.01, True), (10, False)])
def test_a_loop_with_no_optimizer(workspace, rate, finite):
    code = f"""
        weight = torch.zeros(4, 1, requires_grad=True)
        for step in range(60):
            ((x @ weight - y) ** 2).mean().backward()
            with torch.no_grad():
                weight -= {rate} * weight.grad
            weight.grad = None
    """
    hook = seen(workspace, code)
    assert (hook.steps, hook.batch_size, hook.weights_finite, hook.lr) == (60, 16, finite, None)
    assert (hook.loss.last < hook.loss.values[0]) == finite


def test_a_mask_and_an_unused_parameter_may_hold_anything(workspace):
    code = """
        model = build()
        model.mask, model.unused = (nn.Parameter(torch.full((2,), float(value))) for value in ("-inf", "nan"))
        train(model, torch.optim.SGD(model.parameters(), 0.01), 9)
    """
    assert seen(workspace, code).weights_finite


def test_two_optimizers_make_one_step_and_a_new_model_counts_on(workspace):
    code = """
        for fold in range(2):
            model = build()
            optimizers = [torch.optim.Adam(part.parameters()) for part in model.values()]
            for step in range(10):
                for optimizer in optimizers:
                    train(model, optimizer, 1)
    """
    hook = seen(workspace, code)
    assert (hook.steps, hook.passes_per_step, hook.models) == (20, 2, 2)


@pytest.mark.parametrize(("rate", "searching"), [("1e-4 * 1.5 ** step", True), ("1e-3 * (step + 1)", False)])
def test_a_rate_finder_is_told_from_a_warm_up(workspace, rate, searching):
    code = f"""
        model = build()
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for step in range(12):
            optimizer.param_groups[0]["lr"] = {rate}
            train(model, optimizer, 1)
    """
    assert seen(workspace, code).searching_rate == searching


def test_a_long_run_has_a_bounded_record(workspace):
    code = """
        model = build()
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for save in range(100):
            train(model, optimizer, 50)
            torch.save({}, f"{save}.pt")
    """
    hook = seen(workspace, code)
    assert (hook.steps, hook.history[0].step, hook.history[-1].step) == (5000, 1, 5000)
    assert (len(hook.history) <= 64, len(hook.saved)) == (True, 32)


def test_a_signal_handlers_exception_is_the_jobs_wherever_it_strikes(workspace):
    code = """
        import signal
        def out_of_time(*_):
            raise TimeoutError
        signal.signal(signal.SIGUSR1, out_of_time)
        norm = torch._foreach_norm
        torch._foreach_norm = lambda tensors: signal.raise_signal(signal.SIGUSR1)
        model = build()
        try:
            train(model, torch.optim.SGD(model.parameters(), 0.01), 9)
        except TimeoutError:
            torch._foreach_norm = norm
    """
    assert seen(workspace, code).steps == 1


RESUMES = {
    "all of it": ("model.load_state_dict(saved['model']); optimizer.load_state_dict(saved['optimizer'])", True, True),
    "by hand": ("[p.data.copy_(saved['model'][name]) for name, p in model.named_parameters()]", True, False),
    "after a trial step": (
        "train(model, optimizer, 1); model.load_state_dict(torch.load('last.pt')['model'])",
        True,
        False,
    ),
    "all but the head": (
        "model.load_state_dict({k: v for k, v in saved['model'].items() if 'body' in k}, False)",
        False,
        False,
    ),
    "read and not used": ("pass", False, False),
    "under other names": (
        "model.load_state_dict({'module.' + k: v for k, v in saved['model'].items()}, False)",
        False,
        False,
    ),
    "into another model": ("build().load_state_dict(saved['model'])", False, False),
}


@pytest.mark.parametrize("how", RESUMES)
def test_what_was_really_restored(workspace, how):
    restore, model, optimizer = RESUMES[how]
    code = f"""
        if os.fork() == 0:
            model = build()
            train(model, optimizer := torch.optim.Adam(model.parameters()), 5)
            torch.save({{"model": model.state_dict(), "optimizer": optimizer.state_dict()}}, "last.pt")
            os._exit(0)
        os.wait()
        model = build()
        optimizer = torch.optim.Adam(model.parameters())
        saved = torch.load("last.pt")
        {restore}
        train(model, optimizer, 3)
    """
    hook = seen(workspace, code)
    assert (hook.model_restored, hook.optimizer_restored) == (model, optimizer)
    assert hook.loaded == (f"{workspace.root}/hooked/last.pt",)
    assert hook.unrestored == (2 if how == "all but the head" else 0)
    assert hook.restored_from == (hook.loaded[0] if model or hook.unrestored else None)
