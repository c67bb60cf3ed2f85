from dataclasses import replace

import pytest

from babysit.model.checkpoint import Checkpoint, Contents
from babysit.model.hook import Hook, Point
from babysit.model.job import Job
from babysit.model.log import Attempt, Series
from babysit.model.snapshot import Run
from babysit.recovery.plan.rollback import choose, fixed_path

NAN = float("nan")


def run_with(losses, checkpoints=()):
    steps = tuple(range(10, 10 * len(losses) + 1, 10))
    loss = Series(name="loss", values=tuple(losses), steps=steps, epochs=(None,) * len(steps), lines=steps)
    return Run(attempt=Attempt(series={"loss": loss}, train_loss_name="loss"), checkpoints=tuple(checkpoints))


def at(step, name=None, **contents):
    fields = {"health": "sound", "step": step, "resumable": True} | contents
    return Checkpoint(path=name or f"{step}.pt", modified=step, contents=Contents(**fields))


@pytest.mark.parametrize(
    ("losses", "step"),
    [
        ([2, 1, 0.5, 0.4, NAN, NAN], 40),
        ([2, 1, 0.5, 0.6, 9, 3e14, NAN], 30),
        ([2, 1, 0.5, 1e7, 2e7, 1e7, 1e7], 30),
        ([2, 1, 0.5, 40, 0, 0], 30),
        ([2, 9, 0.5, 0.4, 0.3, NAN], 50),
    ],
    ids=["sudden", "a finite climb", "never NaN", "masked", "an old spike"],
)
def test_the_rollback_predates_the_climb(losses, step):
    candidates = [at(10 * number) for number in range(1, len(losses) + 1)]
    assert choose("before-blow-up", candidates, run_with(losses), tried=None).contents.step == step


def test_the_hook_shows_the_climb_where_the_log_has_only_its_end():
    history = tuple(Point(step=10 * n, time=10 * n - 1, loss=loss) for n, loss in enumerate([2, 1, 0.5, 9, NAN], 1))
    run = replace(run_with([NAN]), hook=Hook(passes=50, weights_finite=False, history=history))
    assert choose("before-blow-up", [at(20), at(30), at(40)], run, tried=None) == at(30)


def test_a_repeat_goes_further_back():
    candidates = [at(10), at(20), at(30)]
    assert choose("before-blow-up", candidates, run_with([2, 1, 0.5, NAN]), tried=at(30)) == at(20)


def test_nothing_is_chosen_from_after_the_blow_up():
    assert choose("before-blow-up", [at(30)], run_with([2, 1, 1e9, NAN]), tried=None) is None


def test_damaged_and_weights_only_files_are_passed_over():
    candidates = [at(10), at(20, health="corrupt"), at(30, "model_best.pt", resumable=False)]
    assert choose("latest", candidates, run_with([1]), tried=None) == at(10)


def test_a_checkpoint_that_the_job_could_not_load_is_passed_over_although_it_looks_sound():
    candidates = [at(10), at(20)]
    assert choose("before-failed-load", candidates, run_with([], candidates), tried=None) == at(10)


def test_a_save_with_a_damaged_part_is_passed_over():
    candidates = [
        at(10),
        at(10, "ema_10.pt", resumable=False),
        at(20),
        at(20, "ema_20.pt", health="corrupt", problem="cut"),
    ]
    assert choose("latest", candidates, run_with([1], candidates), tried=None) == at(10)


def test_a_job_that_blew_up_at_once_goes_back_to_what_it_resumed_from():
    run = replace(run_with([60, NAN]), job=Job(started_at=7))
    assert choose("before-blow-up", [at(5), at(10)], run, tried=None) == at(5)


@pytest.mark.parametrize(
    ("chosen", "rolling", "expected"),
    [
        ("out/snapshots/e4.pt", ["out/last.pt"], "out/last.pt"),
        ("out/resnet50_ep4.pt", ["out/resnet50_last.pt"], "out/resnet50_last.pt"),
        ("out/gen_4.pt", ["out/gen_last.pt", "out/disc_last.pt"], "out/gen_last.pt"),
        ("out/a/e4.pt", ["out/b/last.pt"], "out/a/e4.pt"),
    ],
)
def test_a_script_that_is_told_no_file_finds_the_chosen_one_where_it_looks(chosen, rolling, expected):
    assert fixed_path(at(4, chosen), run_with([1], [at(9, name) for name in rolling])) == expected
