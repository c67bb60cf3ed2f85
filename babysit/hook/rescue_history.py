"""What a process's rescues were and how it has fared since: for its record, its log and its budget."""

from __future__ import annotations

import time
from typing import Any

from . import agreement, record
from .device_skip import BeforeStep
from .snapshots import WeightSnapshot
from .supply import say
from .tally import Tally

_MOST_NAMES = 3
_MOST_LEAD_UPS = 8  # so that the record stays small
_TELLING_STEPS = (3, 20)  # after a rescue, that show it to have held
_FILE_CLOCK_TICK_S = 0.02
_CAUSES = {
    "batch": "the weights went NaN",
    "climb": "the loss blew up",
    "repeat": "the weights kept going NaN",
}


class RescueHistory:
    def __init__(self, limits: dict[str, Any], tally: Tally) -> None:
        self.rescues: list[dict[str, Any]] = []  # as `model.hook.Rescue`; bad batches in a row are one
        self.facts: dict[str, Any] = {}
        self.count = 0
        self.relapsed = self.has_gone_back = self._same_stage = False
        self.level = 0.0  # of the loss, where it last went back to
        self._limits, self._tally = limits, tally
        self._inherited = self.lr_scale = float(limits.get("lr_scale", 1))
        self._lowerings = self._streak = self._last_step = self._went_back_at = self._returns = 0
        self._model, self._model_began = 1, 0
        self._lowered: dict[int, tuple[float, int]] = {}  # the scale and the lowerings of other models, by number

    @property
    def is_following(self) -> bool:
        """Whether the last rescue was of the present model."""
        return bool(self.rescues) and not self.rescues[-1].get("model_ended")

    def all_facts(self) -> dict[str, Any]:
        """Called by the writing thread."""
        return {**self.facts, "lr_scale": self.lr_scale, "rescues": [dict(rescue) for rescue in self.rescues]}

    def streak(self, step: int, *, late: bool) -> int:
        """How many rescues in a row this step would follow, with no good step between."""
        if step != self._last_step:  # else it is a further optimizer's part of the same step
            self._streak = self._streak + 1 if self.count and step - self._last_step <= 1 + late else 0
        return self._streak

    def undoes_all_since_going_back(self, to_step: int) -> bool:
        """Whether going back to this step would, not for the first time, keep nothing of what was done meanwhile."""
        self._returns = self._returns + 1 if to_step <= self._went_back_at and self.has_gone_back else 0
        return self._returns > 1

    def why_not(self, lower: bool) -> str | None:
        """The limit that one more rescue would pass."""
        if self.count >= self._limits["most"]:
            return f"it had been rescued {self.count} times already"
        if lower and self._lowerings >= self._limits["times"]:
            return f"going back {self._lowerings} times did not help"
        return None

    def add(
        self, target: WeightSnapshot | BeforeStep, step: int, cause: str, lower: bool, names: list[str], seconds: float
    ) -> None:
        """Notes a rescue, scales the rate if it is to be lowered, and says so in the job's log."""
        if step == self._last_step == target.step + 1 and not lower:
            self.rescues[-1]["time"] = time.time()  # a further optimizer's part of the same step
            return
        self._lowerings += lower
        factor = self._limits["factor"] if lower else 1
        self.lr_scale *= factor
        last, level = self.rescues[-1] if self.is_following else None, target.loss or self._tally.level.level
        rescue = {
            "number": len(self.rescues) + 1,
            "cause": cause,
            "model": self._model,
            "model_began": self._model_began,
            "time": time.time(),
            "seconds": seconds,
            "step": step,
            "back_to_step": target.step,
            "back_to_time": target.time,
            "lr": record.number(self._tally.rate),
            "lr_factor": factor,
            "lr_scale": self.lr_scale,
            "parameters": names[:_MOST_NAMES],
            "loss_before": record.number(level),
            "lead_up": self._tally.losses.lead_up() if len(self.rescues) < _MOST_LEAD_UPS else [],
        }
        if last and cause == last["cause"] == "batch" and target.step <= last["step"] and not last.get("steps_after"):
            last.update(step=step, time=rescue["time"])
            if target.step < last["back_to_step"]:
                last.update(back_to_step=target.step, back_to_time=target.time)
        else:
            self.rescues.append(rescue)
        self.count, self._last_step, self._same_stage = self.count + 1, step, True
        if step > target.step + 1:
            self.has_gone_back, self._went_back_at, self.level = True, step, level
            time.sleep(_FILE_CLOCK_TICK_S)  # so that a save after the rescue is dated after it
        if agreement.is_first():
            before = -self._model_began if self._model > 1 else self._limits.get("steps_before", 0)
            first, end = before + target.step + 1, before + step
            dropped = f"step {end}" if first == end else f"steps {first} to {end}"
            dropped += f" of model {self._model}" * (self._model > 1)
            rate = f"now {self.lr_scale:.3g} times the script's" if factor != 1 else "unchanged"
            say(f"{_CAUSES[cause]}; dropped {dropped} and carried on; the learning rate is {rate}")

    def note_averages(self, mended: int, left_spoilt: int) -> None:
        """For the last rescue."""
        last = self.rescues[-1]
        last.update(averages_reset=last.get("averages_reset", 0) + mended, left_spoilt=left_spoilt)

    def note_rows(self, rows: int, to_step: int) -> None:
        """For the last rescue."""
        last = self.rescues[-1]
        last.update(rows_reset=last.get("rows_reset", 0) + rows, rows_to_step=to_step)
        if agreement.is_first():
            back = last["step"] - to_step
            say(f"an earlier step had spoilt {rows} of the weights' rows, and those went back {back} steps")

    def note_loop(self, *, runs_to_its_end: bool) -> None:
        """For the last rescue."""
        self.rescues[-1]["loop_runs_out"] = runs_to_its_end

    def note_loss_reached(self, level: float) -> None:
        """The last rescue has to get back there, however old its snapshot was, and to where the one before had to."""
        last = self.rescues[-1]
        unmet = [
            before["loss_reached"]
            for before in self.rescues[-2:]
            if before.get("loss_reached") and not before.get("model_ended") and not _got_back(before)
        ]
        last["loss_reached"] = min([level or last["loss_before"], *unmet])
        last["usual_loss"] = self._tally.level.most_usual_at(last["loss_reached"])

    def new_stage(self) -> None:
        """Another optimizer may be for another loss, which says nothing of the last rescue."""
        self._same_stage = False

    def stepped(self, step: int, loss: float) -> None:
        last = self.rescues[-1]
        if "overruled" not in last:
            last["steps_after"] = step - last["step"]
            if self._same_stage or "loss_after" not in last:
                last["loss_after"] = record.number(loss)
            if loss <= last["usual_loss"]:
                last["usual_after"] = last["steps_after"]
            if last["steps_after"] in _TELLING_STEPS:
                record.current.write_promptly()

    def script_loaded(self) -> None:
        if self.is_following:
            self.rescues[-1]["overruled"] = True
        if self.lr_scale != self._inherited and agreement.is_first():
            say("the script loaded weights of its own, so its learning rate is no longer lowered")
        self.new_model()

    def turn_to(self, model: int, began_at: int) -> None:
        """An earlier model goes on where it was, as after a probe that was trained on its features."""
        if self._lowerings:
            self._lowered[self._model] = self.lr_scale, self._lowerings
        self._model, self._model_began, self.has_gone_back, self.relapsed = model, began_at, False, False
        self.lr_scale, self._lowerings = self._lowered.pop(model, (self._inherited, 0))
        if self.rescues:
            self.rescues[-1]["model_ended"] = self.rescues[-1]["model"] != model
            self._same_stage = not self.rescues[-1]["model_ended"]

    def new_model(self) -> None:
        self.lr_scale, self.has_gone_back = self._inherited, False


def _got_back(rescue: dict[str, Any]) -> bool:
    return bool(rescue["cause"] == "batch" or rescue.get("loss_after", float("inf")) <= rescue["usual_loss"])
