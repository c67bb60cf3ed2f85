"""What happened in one incident, as far as it was seen: when, what went first, and the readings that led up to it."""

import math
import time
from collections.abc import Iterator, Sequence

from babysit.frozen import frozen
from babysit.model.finding import Finding, Grade
from babysit.model.log import Role, Series
from babysit.model.rescue import Rescue
from babysit.model.snapshot import Run
from babysit.model.units import format_duration, format_number
from babysit.report.phrases import describe_count

_ROWS, _RECENT = 8, 40
_NAMES_IN_A_RESCUE = 3
_CLIMB = 3  # times the level before
_SILENCE_S = 60
_BESIDE_THE_LOSS: tuple[Role, ...] = ("lr", "grad_norm", "loss_scale")
_WITNESSED = "as the script passed them to `backward`, where they may be scaled"
_GRADES: dict[Grade, str] = {
    "witnessed": "what the hook saw inside the job",
    "measured": "what was measured on the machine, such as an exit status or a checkpoint",
    "read": "the log's text alone",
    "inferred": "the command and its source alone",
}


@frozen
class Account:
    sentences: tuple[str, ...]
    caption: str = ""
    readings: tuple[tuple[str, ...], ...] = ()  # a table, its heading first


def account_of(run: Run, finding: Finding, rescue: Rescue | None, now: float) -> Account:
    """`run` is as it was when the incident was found. A rescue has its own record, as the job has gone on since."""
    source, unit, columns = _columns(run, rescue)
    losses = next(iter(columns.values()), {})
    whose = " on rank 0" * (source == _WITNESSED and len(run.hook.ranks) > 1 and run.hook.rank == 0)
    sentences = [
        _when(run, rescue, now),
        _course(f"The loss{whose}", losses, unit),
        *_what_went_first(run, finding, rescue),
        _settings(run, rescue),
        _machine(run),
        f"This rests on {_GRADES[finding.grade]}. `babysit explain {finding.rule}` describes faults of its kind.",
    ]
    rows = [
        (format_number(at), *(format_number(column[at]) if at in column else "" for column in columns.values()))
        for at in _shown(losses)
    ]
    return Account(
        sentences=tuple(filter(None, sentences)),
        caption=f"The last readings before it{whose}, {source}:",
        readings=((unit, *columns), *rows) if rows else (),
    )


def places_by_unit(series: Series) -> dict[str, Sequence[float | None]]:
    """Where each reading lies, in the most telling unit first."""
    return {"step": series.steps, "epoch": series.epochs, "log line": series.lines}


def positions(series: Series) -> tuple[str, Sequence[float | None]]:
    """The unit in which a log's readings are best told apart, and where each of them lies."""
    for unit, places in places_by_unit(series).items():
        known = [place for place in places if place is not None]
        if 2 * len(set(known)) > len(series.values) and known == sorted(known):
            return unit, places
    return "reading", range(series.count - len(series.values) + 1, series.count + 1)


def _when(run: Run, rescue: Rescue | None, now: float) -> str:
    hook, progress = run.hook, run.progress
    bad_since = hook.went_bad_at if hook.weights_finite is False else None
    witnessed = rescue.time if rescue else bad_since or (hook.ended_at if hook.uncaught else None)
    at = witnessed or now
    day = time.strftime("%Y-%m-%d at %H:%M:%S", time.localtime(at))
    parts = [f"It {'happened' if witnessed else 'was found'} on {day}"]
    parts += [f"{format_duration(at - run.began_at)} into the run"] if run.began_at and at > run.began_at else []
    own_step = rescue.step if rescue else hook.went_bad_step if bad_since else None
    if own_step is not None:
        parts.append(f"at optimizer step {hook.steps_before + own_step}")
        parts += [f"which is step {rescue.last_step(0)}"] if rescue and rescue.model > 1 else []
    elif progress.step is not None:
        parts.append(f"after {describe_count('step', progress.step, progress.max_steps)}")
    elif progress.epoch is not None:
        parts.append(f"in {describe_count('epoch', progress.epoch, progress.max_epochs)}")
    elif not run.attempt.advances:
        parts.append("before any training was seen")
    silent = not witnessed and (run.log_age_s or 0) > _SILENCE_S
    return f"{', '.join(parts)}." + f" The log had been silent for {format_duration(run.log_age_s or 0)}." * silent


def _columns(run: Run, rescue: Rescue | None) -> tuple[str, str, dict[str, dict[float, float]]]:
    """Where the readings come from, their unit, and each quantity by its place, the loss first."""
    hook = run.hook
    if rescue:
        points = [(point.step, point.loss) for point in hook.history if point.step <= rescue.step]
        points = sorted(dict([*points, *rescue.lead_up]).items())
        return _WITNESSED, "step", {"loss": {hook.steps_before + at: loss for at, loss in points}}
    if run.loss and (len(run.loss.values) > 1 or not hook.loss):
        unit = positions(run.loss)[0]
        others = [series for role in _BESIDE_THE_LOSS for series in run.attempt.with_role(role)[:1]]
        logged = [run.loss, *(series for series in others if positions(series)[0] == unit != "reading")]
        return "from the log", unit, {series.name: _by_place(series) for series in logged}
    return _WITNESSED, "step", {each.name: _by_place(each, each.steps) for each in (hook.loss, hook.rates) if each}


def _by_place(series: Series, places: Sequence[float | None] = ()) -> dict[float, float]:
    return {
        at: value for at, value in zip(places or positions(series)[1], series.values, strict=False) if at is not None
    }


def _up_to_fault(losses: dict[float, float]) -> list[float]:
    """The places, without those after the first of a closing streak of NaN."""
    places = list(losses)
    while len(places) > 1 and not (math.isfinite(losses[places[-1]]) or math.isfinite(losses[places[-2]])):
        places.pop()
    return places


def _climb_began(losses: dict[float, float]) -> float | None:
    """The last place at which a loss that then climbed was still near its lowest of late."""
    recent = [at for at in _up_to_fault(losses)[-_RECENT:] if math.isfinite(losses[at])]
    values = sorted(losses[at] for at in recent)
    level = values[len(values) // 8] if values else 0
    if level <= 0 or losses[recent[-1]] <= _CLIMB * level:
        return None
    return next(at for at in reversed(recent) if losses[at] <= _CLIMB / 2 * level)


def _shown(losses: dict[float, float]) -> list[float]:
    """The last few places; of a longer climb, some from all along it."""
    places, began = _up_to_fault(losses), _climb_began(losses)
    climb = [at for at in places if began is not None and at >= began]
    if len(climb) <= _ROWS:
        return places[-_ROWS:]
    return [climb[row * (len(climb) - 2) // (_ROWS - 2)] for row in range(_ROWS - 1)] + climb[-1:]


def _course(subject: str, losses: dict[float, float], unit: str) -> str | None:
    places = _up_to_fault(losses)
    finite = [at for at in places if math.isfinite(losses[at])]

    def reading(at: float) -> str:
        return f"{format_number(losses[at])} at {unit} {format_number(at)}"

    if not finite:
        return f"{subject} was never finite: it was {reading(places[0])}." if places else None
    then = f", and then {reading(places[-1])}" if places[-1] != finite[-1] else ""
    if (began := _climb_began(losses)) is not None:
        return f"{subject} had gone up from {reading(began)} to {reading(finite[-1])}{then}."
    return f"{subject} was {reading(finite[-1])}{then}."


def _what_went_first(run: Run, finding: Finding, rescue: Rescue | None) -> Iterator[str]:
    hook = run.hook
    names = rescue.parameters if rescue else hook.bad_parameters if hook.weights_finite is False else ()
    if names:
        more = f", and {hook.bad_count - len(names)} more" if not rescue and hook.bad_count > len(names) else ""
        more = ", and perhaps more" if rescue and len(names) == _NAMES_IN_A_RESCUE else more
        yield f"NaN or inf first showed in the parameters {', '.join(names)}{more}."
    ranks = [rank for rank in hook.ranks if rank.rank is not None]
    if rescue:
        own = {rank.rank: each for rank in ranks for each in rank.rescues if each.number == rescue.number}
        steps, what = {rank: _first_bad_loss(each) for rank, each in own.items()}, "loss"
    else:
        steps, what = {rank.rank: rank.went_bad_step for rank in ranks if rank.weights_finite is False}, "weights"
    if len(ranks) > 1 and (first := min(filter(None, steps.values()), default=None)):
        earliest = [str(rank) for rank, step in steps.items() if step == first]
        who = f"all {len(ranks)} ranks at once" if len(earliest) == len(ranks) else f"rank {', '.join(earliest)} first"
        yield f"The {what} went NaN or inf on {who}, at step {hook.steps_before + first}."
    elif len(ranks) > 1 and (raised := [rank for rank in ranks if rank.uncaught]) and not rescue:
        yield f"Of {len(ranks)} ranks, rank {min(raised, key=lambda rank: rank.ended_at or 0).rank} raised first."
    elif quoted := [each.rank for each in run.attempt.tracebacks if each.rank and each.evidence in finding.evidence]:
        yield f"The log puts the error on {quoted[0].strip('[]: ')}."


def _first_bad_loss(rescue: Rescue) -> int | None:
    return next((at for at, loss in rescue.lead_up if at > rescue.back_to_step and not math.isfinite(loss)), None)


def _settings(run: Run, rescue: Rescue | None) -> str | None:
    hook, knobs = run.hook, run.recipe.knobs
    if not hook.trains:
        given = [f"{name} {format_number(knob.value)}" for name, knob in knobs.items() if knob.value is not None]
        return f"By its command and source, it ran with {', '.join(given)}." if given else None
    rate, scale = (rescue.lr, rescue.lr_scale / rescue.lr_factor) if rescue else (hook.lr, hook.lr_scale)
    numbers = {
        "learning rate": rate and rate * scale,
        "batch size": hook.batch_size,
        "backward passes a step": hook.passes_per_step if hook.passes_per_step != 1 else None,
        "gradient norm": None if rescue else hook.grad_norm,
    }
    seen = [f"{name} {format_number(value)}" for name, value in numbers.items() if value is not None]
    return f"In force at the time: {', '.join(seen)}." if seen else None


def _machine(run: Run) -> str | None:
    """Only while the job lives: a dead one has given its memory back."""
    gpus = [gpu for gpu in run.machine.gpus or () if gpu.in_use and gpu.memory_percent is not None and run.job.live]
    fullest = max(gpus, key=lambda gpu: gpu.memory_percent or 0, default=None)
    return f"The memory of GPU {fullest.index} was {fullest.memory_percent:.0f}% full." if fullest else None
