"""Keeps the picture beside an issue file up to date.

What it shows is remembered in the run's folder, since neither a log's reader nor the hook keeps every old reading.
"""

import math
from contextlib import suppress
from dataclasses import field
from itertools import count
from pathlib import Path

from babysit.codec import ShapeError, decode, encode
from babysit.frozen import mutable, replace
from babysit.model.plan import Action
from babysit.model.rescue import Rescue
from babysit.model.snapshot import Run
from babysit.model.units import format_number
from babysit.recovery.case import Case
from babysit.report.account import places_by_unit, positions
from babysit.report.loss_picture import LossChart, Mark, Point, draw, finite
from babysit.report.phrases import describe_changes
from babysit.state.files import remove_drafts, write_atomically

_MOST_MARKS = 20


@mutable
class _Picture:
    began_at: float | None = None  # a later run of the same name shares the issue file, and gets a picture of its own
    number: int = 1
    witnessed: bool = False  # its loss is the hook's, not the log's
    chart: LossChart = field(default_factory=LossChart)


def mark_fault(case: Case, issue: Path, action: Action, rule: str, rescue: Rescue | None) -> str | None:
    """Draws the loss up to a fault. Returns the picture's file name; None where no loss is known."""
    run = case.run
    picture = _load(case, issue) or _new(case, issue, rescue)
    chart, before = picture.chart, run.hook.steps_before
    points = _points(run, picture)
    if rescue and picture.witnessed:
        points = sorted((dict(points) | {before + step: loss for step, loss in rescue.lead_up}).items())
    if len(finite(points)) < (1 if chart.curves else 2):
        return None
    if rescue and chart.unit == "step":
        fault, label = float(before + rescue.step), f"{rule} at step {before + rescue.step}"
    else:
        last = finite(points)[-1][0]
        spoilt = next((at for at, loss in points if at > last and not math.isfinite(loss)), None)
        fault = last if spoilt is None else spoilt
        label = f"{rule} {'after' if spoilt is None else 'at'} {chart.unit} {format_number(fault)}"
    mark = Mark(launch=_launch(run), fault=fault, fault_label=label, in_place=rescue is not None)
    earlier = [(key, old) for key, old in chart.marks.items() if (old.launch, old.fault) != (mark.launch, fault)]
    chart.marks = dict([*earlier, (action.id, mark)][-_MOST_MARKS:])
    _add_points(chart, run, points)
    return _save(case, issue, picture)


def redraw(case: Case, issue: Path, action: Action | None = None) -> None:
    """Adds the loss since, and what `action` did about its fault. A picture that somebody has deleted stays so."""
    picture = _load(case, issue)
    if picture is None or not _path(issue, picture.number).exists():
        return
    chart = picture.chart
    _add_points(chart, case.run, _points(case.run, picture))
    if action and (action.id in chart.marks or action.command):  # a restart by hand answers the latest fault
        key = action.id if action.id in chart.marks else next(reversed(chart.marks))
        chart.marks[key] = _with_repair(chart.marks[key], action, chart)
    _save(case, issue, picture)


def _with_repair(mark: Mark, action: Action, chart: LossChart) -> Mark:
    launches = list(chart.curves)
    following = launches[launches.index(mark.launch) + 1 :] if mark.launch in launches else []
    back_to: float | None = action.setback.back_to if action.setback and chart.unit == "step" else None
    if mark.in_place:
        what = "rescued in place" + ("" if back_to is None else f", with the weights of step {back_to}")
    elif action.command:
        # The log may count its steps in another way than the checkpoint does.
        began = chart.curves[following[0]][0][0] if following else None
        known = back_to is not None and back_to <= (mark.fault if began is None else began)
        what, back_to = (f"restarted from step {back_to}", back_to) if known else ("restarted", began)
    else:
        return mark
    label = "; ".join(filter(None, [what, describe_changes(action.changes), action.outcome]))
    return replace(mark, back_to=back_to, repair_label=label)


def _new(case: Case, issue: Path, rescue: Rescue | None) -> _Picture:
    """The hook sees every step, but its loss may be scaled. So the log's is preferred, if it shows enough."""
    run = case.run
    logged = len(finite(_points(run, _Picture(chart=LossChart(unit=_unit(run))))))
    witnessed = rescue is not None or (run.hook.loss is not None and (logged < 5 or _unit(run) != "step"))
    title = f"{run.name}: the loss {'passed to backward' if witnessed else 'in the log'}"
    return _Picture(
        began_at=case.record.began_at,
        number=next(number for number in count(1) if not _path(issue, number).exists()),
        witnessed=witnessed,
        chart=LossChart(title=title, unit="step" if witnessed else _unit(run)),
    )


def _unit(run: Run) -> str:
    return positions(run.loss)[0] if run.loss else "step"


def _points(run: Run, picture: _Picture) -> list[Point]:
    if not (series := run.hook.loss if picture.witnessed else run.loss):
        return []
    places = places_by_unit(series).get(picture.chart.unit)
    pairs = zip(positions(series)[1] if places is None else places, series.values, strict=False)
    return sorted({at: loss for at, loss in pairs if at is not None}.items())


def _add_points(chart: LossChart, run: Run, points: list[Point]) -> None:
    """Older readings are kept only near an incident, so that the picture stays small."""
    windows, known = [mark.window for mark in chart.marks.values()], chart.curves.get(_launch(run), ())
    kept = {at: loss for at, loss in known if any(first <= at <= last for first, last in windows)}
    if drawable := finite(points):
        chart.curves[_launch(run)] = tuple(sorted((dict(drawable) | kept).items()))
        chart.curves = dict(list(chart.curves.items())[-_MOST_MARKS - 1 :])


def _launch(run: Run) -> str:
    return f"{run.job.job_id or run.job.pid} {run.attempt.number}"


def _path(issue: Path, number: int) -> Path:
    return issue.with_suffix(".svg" if number == 1 else f".{number}.svg")


def _load(case: Case, issue: Path) -> _Picture | None:
    with suppress(ShapeError):
        picture = decode(_Picture, case.folder.load_cache(f"picture-{issue.stem}"))
        if picture.began_at == case.record.began_at and picture.chart.marks and picture.chart.curves:
            return picture
    return None


def _save(case: Case, issue: Path, picture: _Picture) -> str | None:
    path = _path(issue, picture.number)
    with suppress(OSError):  # a full disk must not stop a repair
        case.folder.save_cache(f"picture-{issue.stem}", encode(picture))
        write_atomically(path, draw(picture.chart))
        remove_drafts(path)
        return path.name
    return None
