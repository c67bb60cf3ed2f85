"""Whether the optimizers' steps move the weights, and if not, what stands in the way."""

from __future__ import annotations

from typing import Any, Iterable

from . import graph
from .rates import readable_rates
from .record import number
from .tensors import PendingValues, is_capturing, readable, torch, unobserved

_SAMPLED_PARAMETERS, _SAMPLED_NUMBERS = 6, 2048
_SHORTEST_GAP, _LONGEST_GAP = 4, 200  # in steps between two samples; within these, a fifth of the steps so far


class OptimizerMovement:
    """What is known of one optimizer, by its own count of steps."""

    def __init__(self) -> None:
        self.steps = self.due = 0
        self.pending: tuple[PendingValues, list[int], int] | None = None
        self.last: tuple[list[int], list[float]] | None = None
        self.still_since = self.still_until = 0
        self.last_pass = 0  # the backward passes of the process, at its latest step
        self.rate: float | None = None
        self.planned_rate: float | None = None
        self.no_gradients: str | None = None  # the reason


class Movement:
    """Compares the bits of a few weights, every so many steps."""

    def __init__(self) -> None:
        self.facts: dict[str, Any] = {}
        self.wants_loss = False
        self._optimizers: dict[int, OptimizerMovement] = {}  # by id
        self._reached: set[int] | None = None  # the ids of the parameters that a loss was last seen to depend on

    def backward(self, loss: Any) -> None:
        """Notes which parameters the loss depends on."""
        self._reached = {id(leaf) for leaf in graph.leaves(loss) if isinstance(leaf, torch.nn.Parameter)}
        self.wants_loss = False

    def forget(self, optimizer_id: int) -> None:
        self._optimizers.pop(optimizer_id, None)

    def not_due(self, keys: Iterable[int]) -> dict[int, OptimizerMovement]:
        """Those of these optimizers whose next step needs no sample. Whoever passes over `stepped` counts it there."""
        states = {} if self.wants_loss else {key: self._optimizers[key] for key in keys}
        return {key: state for key, state in states.items() if state.steps + 1 < state.due}

    def stepped(self, optimizer: Any, passes: int) -> bool:
        """Returns whether there is news."""
        state = self._optimizers.get(id(optimizer)) or self._optimizers.setdefault(id(optimizer), OptimizerMovement())
        had_a_pass, state.last_pass = passes > state.last_pass, passes
        state.steps += 1
        if state.steps < state.due or is_capturing():
            return False
        state.due = state.steps + min(max(state.steps // 5, _SHORTEST_GAP), _LONGEST_GAP)
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        with unobserved():
            updated = [parameter for parameter in parameters if parameter.is_leaf and parameter.grad is not None]
            _compare(state)
            _sample(state, updated or parameters)
            _compare(state)
        state.rate = _highest([group.get("lr") for group in optimizer.param_groups])
        given = getattr(optimizer, "defaults", {}).get("lr")
        state.planned_rate = _highest([group.get("initial_lr", given) for group in optimizer.param_groups])
        state.no_gradients = None if updated else self._why_no_gradients(parameters, had_a_pass)
        self.wants_loss = self.wants_loss or not updated
        before, self.facts = self.facts, {"frozen": self._frozen(state)}
        return self.facts != before and bool(before)

    def _why_no_gradients(self, parameters: list[Any], had_a_pass: bool) -> str | None:
        if not had_a_pass:
            return "no-backward"
        if self._reached is None:
            return None
        if not self._reached:
            return "detached"
        return "other-parameters" if self._reached.isdisjoint(map(id, parameters)) else "cleared"

    def _frozen(self, latest: OptimizerMovement) -> dict[str, Any] | None:
        """Nothing is frozen while another optimizer in use moves its weights, as while half of a GAN rests."""
        in_use = [one for one in list(self._optimizers.values()) if latest.last_pass - one.last_pass < _LONGEST_GAP]
        if not all(state.still_until > state.still_since for state in in_use):
            return None
        return {
            "steps": min(state.still_until - state.still_since for state in in_use),
            "steps_before": latest.still_since - 1,
            "lr": number(latest.rate),
            "planned_lr": number(latest.planned_rate),
            "no_gradients": latest.no_gradients,
        }


def _sample(state: OptimizerMovement, parameters: list[Any]) -> None:
    """The sums are of the bits as whole numbers, so that no change is lost in rounding."""
    spread = parameters[:: -max(len(parameters) // _SAMPLED_PARAMETERS, 1)][:_SAMPLED_PARAMETERS]
    held = [(id(parameter), data) for parameter in spread if (data := readable(parameter)) is not None]
    if held and state.pending is None:
        flat = [(data if data.is_contiguous() else data[:1].contiguous()).view(-1) for _, data in held]
        sums = [numbers[:_SAMPLED_NUMBERS].view(torch.int16).sum() for numbers in flat]
        state.pending = PendingValues(sums), [key for key, _ in held], state.steps


def _compare(state: OptimizerMovement) -> None:
    if state.pending is None or not state.pending[0].is_ready():
        return
    (reading, keys, step), state.pending = state.pending, None
    before, state.last = state.last, (keys, reading.values())
    state.still_until = step
    if state.last != before:
        state.still_since = step


def _highest(rates: list[Any]) -> float | None:
    """None unless all are known."""
    known = readable_rates(rates)
    return max(known) if known and len(known) == len(rates) else None
