"""What the hook can supply to a trainer that the script's source did not show."""

import pytest

from babysit.launch.supply import with_supply
from babysit.model.hook import Hook
from babysit.model.recipe import Recipe
from babysit.model.supply import TrainerCall


@pytest.mark.parametrize(
    ("knobs", "splits"), [({"lr": 1}, False), ({"lr": 1, "batch_size": 67, "grad_accum": 1}, True)]
)
def test_an_agent_is_known_to_split_its_batch_by_the_knobs_that_it_has(knobs, splits):
    hook = Hook(trainer=TrainerCall(adapter="stable_baselines", knobs=knobs))
    recipe = with_supply(Recipe(), hook, None, launched=True)
    assert (recipe.hook_resizes, recipe.trainer.uneven_pieces) == (splits, splits)
