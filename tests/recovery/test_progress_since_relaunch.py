"""Steps that are taken with NaN weights do not show that a relaunch has helped."""

from types import SimpleNamespace

import pytest

from babysit.model.hook import Hook
from babysit.model.plan import Setback
from babysit.recovery.plan.guards import went_bad_no_further


@pytest.mark.parametrize(("finite", "went_bad", "expected"), [(False, 9, True), (False, 71, False), (True, 9, False)])
def test_it_goes_by_where_the_weights_went_bad(finite, went_bad, expected):
    hook = Hook(steps_before=50, steps=150, weights_finite=finite, went_bad_step=went_bad)
    relaunch = SimpleNamespace(setback=Setback(reached=120, back_to=50, since=0, until=0))
    assert went_bad_no_further(hook, relaunch) is expected
