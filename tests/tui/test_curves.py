import math

from babysit.model.checkpoint import Checkpoint, Contents
from babysit.model.finding import Finding
from babysit.model.log import Attempt, EarlierAttempt, Evidence, Series
from babysit.model.snapshot import Run
from babysit.tui.curves import choices, picture_of


def series(values, *, name="loss", first=1, epochs=None):
    places = tuple(range(first, first + len(values)))
    nothing = (None,) * len(values)
    lines = tuple(10 * place for place in places)
    return Series(name=name, values=values, steps=nothing if epochs else places, epochs=epochs or nothing, lines=lines)


def run_of(loss, **fields):
    return Run(attempt=Attempt(series={"loss": loss}, train_loss_name="loss"), **fields)


def test_marks_stand_where_training_stood():
    earlier = EarlierAttempt(number=1, first_line=1, train_loss=series((2.0, 1.0, 1e30, math.nan)))
    checkpoints = (
        Checkpoint(path="says-so", contents=Contents(step=2)),
        Checkpoint(path="seen", seen_at_line=50, seen_in_attempt=1),
        *(Checkpoint(path=f"found-together-{n}", seen_at_line=60, seen_in_attempt=1) for n in range(2)),
    )
    run = run_of(series((0.9, 0.8, 0.7, 0.6), first=3), earlier=(earlier,), checkpoints=checkpoints)
    quoted = Finding(rule="a", severity="warning", run="run", message="", evidence=(Evidence(line=40),))
    picture = picture_of(run, (quoted, Finding(rule="b", severity="warning", run="run", message="")), None)
    assert (picture.restarts, picture.checkpoints, picture.findings) == ([3], [2, 5], [4])
    assert max(picture.values) == 2 and not picture.needs_log_scale


def test_a_blow_up_asks_for_a_log_scale_unless_values_are_negative():
    assert picture_of(run_of(series((1.0, 0.5, 1e6))), (), None).needs_log_scale
    assert not picture_of(run_of(series((1.0, -0.5, 1e6))), (), None).needs_log_scale


def test_readings_within_an_epoch_are_spread_over_it():
    picture = picture_of(run_of(series((5.0, 4.0, 3.0, 2.0, 1.0), epochs=(1, 1, 2, 2, 3))), (), None)
    assert picture.unit == "epoch"
    assert [x for x, _ in picture.curves[0].points] == [0.5, 1, 1.5, 2, 2.5]


def test_a_run_without_a_loss_opens_on_its_metric():
    assert choices(Run(attempt=Attempt(series={"reward": series((1.0,), name="reward")}))) == ["reward"]
