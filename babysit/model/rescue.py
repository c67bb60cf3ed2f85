"""A rescue in place: the hook put good weights back, and the script carried on."""

from typing import Literal

from babysit.frozen import added_later, frozen
from babysit.model.plan import Setback

_FEWEST_STEPS, _MOST_STEPS = 3, 20  # that must follow a rescue, to show that it held
_PATIENT_STEPS = 200
_LISTED_BATCHES = 5
_STILL_HIGH = 10  # times the loss that it went back to


@frozen
class Rescue:
    """Steps are counted from the process's start. Bad batches in a row are one rescue."""

    number: int = 1
    cause: Literal["batch", "climb", "repeat"] = "batch"
    time: float = 0
    seconds: float = 0  # that putting the state back took
    step: int = 0  # the last one that was dropped
    back_to_step: int = 0
    back_to_time: float = 0
    lr: float | None = None  # the script's own, at that step
    lr_factor: float = 1
    lr_scale: float = 1  # all factors so far
    parameters: tuple[str, ...] = ()  # the first few that were bad
    loss_before: float = 0  # the size of what is passed to `backward`, where it went back to
    loss_after: float | None = None  # and as it is now, or was at the next rescue
    steps_after: int = 0
    overruled: bool = False  # the script has since loaded weights of its own
    lead_up: tuple[tuple[int, float], ...] = added_later(())  # the last steps before it, each with its loss
    usual_loss: float | None = added_later(None)  # the highest that passed for noise, before the trouble
    averages_reset: int = added_later(0)  # copies of the model that had followed it, and were given its weights
    left_spoilt: int = added_later(0)  # other lists or dicts of tensors in its shapes
    loss_reached: float | None = added_later(None)  # before the trouble, which may be long after the snapshot
    model: int = added_later(1)  # of those that the process trained in turn
    model_began: int = added_later(0)  # the steps before that one's first
    model_ended: bool = added_later(False)  # the process went on to the next, with no further rescue between
    usual_after: int = added_later(0)  # the most steps after it at which the loss was usual
    rows_reset: int = added_later(0)  # of the weights; an earlier step had spoilt them, and they went further back
    rows_to_step: int = added_later(0)
    loop_runs_out: bool = added_later(False)  # the script's loops have no early way out

    @property
    def dropped(self) -> int:
        return self.step - self.back_to_step

    @property
    def is_listed(self) -> bool:
        """Later bad batches of a launch are only counted, so as not to crowd its history.

        A script that goes back by itself a moment later has dealt with it.
        """
        return not self.was_needless and (self.cause != "batch" or self.number <= _LISTED_BATCHES)

    @property
    def was_needless(self) -> bool:
        """The script loaded other weights before it had trained on for long."""
        return self.overruled and not self.held

    @property
    def loss_to_reach(self) -> float:
        return self.loss_reached or self.loss_before

    def setback(self, steps_before: int) -> Setback:
        """What it cost, in steps counted from the start of the whole run."""
        reached, back_to = steps_before + self.step, steps_before + self.back_to_step
        return Setback(reached=reached, back_to=back_to, since=self.back_to_time, until=self.time, in_place=True)

    @property
    def loss_is_high(self) -> bool:
        return (self.loss_after or 0) > _STILL_HIGH * max(self.loss_before, 1)

    @property
    def is_over(self) -> bool:
        """What the loss does now is no doing of this trouble. After a bad batch it never left."""
        return self.cause == "batch" or self.usual_after >= max(_PATIENT_STEPS, 2 * self.dropped)

    @property
    def loss_is_back(self) -> bool:
        return self.is_over or not self.loss_is_high

    @property
    def loss_is_usual(self) -> bool:
        """It is where it was, and not only short of blowing up. A model that has collapsed has a finite loss too."""
        return self.is_over or not self.usual_loss or (self.loss_after or 0) <= self.usual_loss

    @property
    def has_had_time(self) -> bool:
        """For its loss to come back."""
        return self.steps_after >= _PATIENT_STEPS

    @property
    def held(self) -> bool:
        """Training has gone on soundly for long enough to tell."""
        return self.loss_is_back and self.steps_after >= min(max(self.dropped, _FEWEST_STEPS), _MOST_STEPS)

    def dropped_steps(self, steps_before: int = 0) -> str:
        """Such as `steps 41 to 50`, or `step 7 of model 2`."""
        if self.dropped == 1:
            return f"step {self.last_step(steps_before)}"
        return f"steps {self._as_counted(self.back_to_step + 1, steps_before)} to {self.last_step(steps_before)}"

    def last_step(self, steps_before: int) -> str:
        """Such as `50`, or `7 of model 2`."""
        return f"{self._as_counted(self.step, steps_before)}" + f" of model {self.model}" * (self.model > 1)

    def _as_counted(self, step: int, steps_before: int) -> int:
        return step - self.model_began if self.model > 1 else step + steps_before
