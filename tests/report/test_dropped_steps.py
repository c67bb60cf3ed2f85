"""What reports say of the steps that rescues have dropped."""

import math

import pytest

from babysit.model.hook import Hook
from babysit.model.log import Attempt, Series
from babysit.model.plan import Setback
from babysit.model.rescue import Rescue
from babysit.model.snapshot import Run
from babysit.report.headline import vitals
from babysit.report.night import describe_loss


@pytest.mark.parametrize(("step", "shown"), [(88, "loss 9"), (100, "loss 9 (of a dropped step)"), (102, "loss 9")])
def test_a_loss_from_a_climb_that_was_undone_says_so(step, shown):
    attempt = Attempt(series={"loss": Series(name="loss", values=(9,), steps=(step,))}, train_loss_name="loss")
    hook = Hook(weights_finite=True, rescues=(Rescue(cause="climb", back_to_step=88, step=101),))
    assert vitals(Run(attempt=attempt, hook=hook)) == [shown]


@pytest.mark.parametrize(("finite", "remarked"), [(True, True), (False, False)])
def test_a_mean_that_a_bad_batch_left_nan_says_so(finite, remarked):
    series = Series(name="loss", values=(math.nan,), steps=(20,))
    hook = Hook(weights_finite=finite, rescues=(Rescue(back_to_step=8, step=9),))
    run = Run(attempt=Attempt(series={"loss": series}, train_loss_name="loss"), hook=hook)
    assert ("loss nan (of a dropped step)" in vitals(run)) is remarked


def test_a_step_is_dropped_once_but_may_be_run_again_twice():
    rescues = [Rescue(back_to_step=63, step=step).setback(0) for step in (98, 105)]
    restarts = [Setback(back_to=63, reached=step, since=0, until=0) for step in (98, 105)]
    assert [describe_loss(setbacks, 0).split()[0] for setbacks in (rescues, restarts)] == ["42", "77"]
