"""Steps that are taken with NaN weights do not show that a relaunch has helped."""

from types import SimpleNamespace

import pytest

from babysit.model.hook import Hook
from babysit.model.log import Progress
from babysit.model.plan import Setback
from babysit.model.snapshot import Run
from babysit.recovery.plan.guards import restarts_without_progress, went_bad_no_further


@pytest.mark.parametrize(("finite", "went_bad", "expected"), [(False, 9, True), (False, 71, False), (True, 9, False)])
def test_it_goes_by_where_the_weights_went_bad(finite, went_bad, expected):
    hook = Hook(steps_before=50, steps=150, weights_finite=finite, went_bad_step=went_bad)
    relaunch = SimpleNamespace(setback=Setback(reached=120, back_to=50, since=0, until=0))
    assert went_bad_no_further(hook, relaunch) is expected


@pytest.mark.parametrize(("finite", "went_bad", "restarts"), [(False, 9, 2), (False, 71, 0), (True, None, 0)])
def test_they_do_not_renew_the_restart_budget(finite, went_bad, restarts):
    hook = Hook(passes=150, steps_before=50, steps=150, weights_finite=finite, went_bad_step=went_bad)
    run = Run(hook=hook, progress=Progress(step=200, epoch=3))
    case = SimpleNamespace(run=run, record=SimpleNamespace(best_position=(120, 2), restarts=2))
    assert restarts_without_progress(case) == restarts
