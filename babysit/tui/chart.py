"""The curves of the selected run."""

import math
from collections.abc import Sequence
from itertools import groupby

from rich.text import Text
from textual_plot import AxisFormatter, HiResMode, NumericAxisFormatter, PlotWidget

from babysit.model.report import RunReport
from babysit.model.units import format_number
from babysit.tui.curves import Curve, Picture, choices, picture_of
from babysit.tui.look import plain, title

_LARGEST = 1e150  # keeps the arithmetic of the axes finite
_LINES = {"main": "cyan", "evaluation": "magenta", "earlier": "dim"}
_NON_FINITE = {"nan": "N", "inf": "∞", "-inf": "∞"}


class _Ticks(AxisFormatter):
    """Round values, no more than there is room for. On a log scale, positions are exponents."""

    def __init__(self, room: int, *, log: bool = False, whole: bool = False) -> None:
        self._room, self._log, self._whole = max(room, 2), log, whole

    def get_ticks(self, min_: float, max_: float, max_ticks: int = 8) -> list[float]:
        if self._log and max_ - min_ < 2:
            ticks = [math.log10(tick) for tick in _round_values(10**min_, 10**max_) if tick > 0]
        else:
            ticks = [tick for tick in _round_values(min_, max_) if tick == int(tick) or not (self._log or self._whole)]
        return ticks[:: math.ceil(len(ticks) / self._room) or 1]

    def get_labels_for_ticks(self, ticks: Sequence[float]) -> list[str]:
        if self._whole:
            return [format_number(tick) for tick in ticks]
        values = [10**tick if self._log else tick for tick in ticks]
        return [f"{value:.4g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e") for value in values]


def _round_values(low: float, high: float) -> list[float]:
    ticks = NumericAxisFormatter().get_ticks(low, high)
    return [0.0 if abs(tick) < (high - low) * 1e-9 else tick for tick in ticks if low <= tick <= high]


class Chart(PlotWidget, inherit_bindings=False):
    def __init__(self) -> None:
        super().__init__(classes="pane", allow_pan_and_zoom=False)
        self.metric: str | None = None
        self.log_scale = False
        self.picture = Picture()
        self._chosen_scale: bool | None = None
        self._entry: RunReport | None = None
        self._drawn: object = None

    def on_mount(self) -> None:
        self.margin_top, self.margin_bottom, self.margin_left = 0, 1, 9

    def on_resize(self) -> None:
        self._update()
        self.refresh(layout=True)

    def show(self, entry: RunReport) -> None:
        self._entry = entry
        self._update()

    def toggle_scale(self) -> None:
        self._chosen_scale = not self.log_scale
        self._update()

    def next_metric(self, by: int) -> None:
        if self._entry:
            names = choices(self._entry.run)
            self.metric = names[((names.index(self.metric) if self.metric in names else 0) + by) % len(names)]
            self._update()

    def _update(self) -> None:
        if self._entry is None:
            return
        names = choices(self._entry.run)
        metric = self.metric if self.metric in names else names[0]
        self.picture = picture_of(self._entry.run, self._entry.verdict.findings, metric)
        self.log_scale = self.picture.needs_log_scale if self._chosen_scale is None else self._chosen_scale
        drawing = repr(self.picture), self.log_scale, self.size  # as text, since NaN equals nothing
        if drawing != self._drawn:
            self._drawn = drawing
            self._draw(self.picture)

    def _height_of(self, value: float) -> float:
        if self.log_scale:
            return math.log10(min(max(value, 1 / _LARGEST), _LARGEST))
        return min(max(value, -_LARGEST), _LARGEST)

    def _draw(self, picture: Picture) -> None:
        self.clear()
        xs = [x for curve in picture.curves for x, _ in curve.points]
        ys = [self._height_of(y) for y in picture.values if y > 0 or not self.log_scale]
        left, right = _padded(xs, 0.01)
        low, high = _padded(ys, 0.02)
        floor, ceiling = low, high
        row = (high - low) / max(self.size.height - 4, 2)
        low, high = low - row, high + row / 50  # the bottom row is the marks'
        self.set_xlimits(left, right)
        self.set_ylimits(low, high)
        self.set_x_formatter(_Ticks(self.size.width // 10 if xs else 0, whole=right - left > 2))
        self.set_y_formatter(_Ticks((self.size.height - 1) // 2, log=self.log_scale))
        self.set_xticks(None if xs else [])
        self.set_yticks(None if ys else [])
        for curve in picture.curves:
            self._draw_curve(curve, floor, ceiling)
        for x in picture.restarts:
            self.add_v_line(x, "yellow")
        broken = [(x, str(y)) for curve in picture.curves for x, y in curve.points if not math.isfinite(y)]
        marks = [
            ("▲", "checkpoint", "green", low + row / 2, [x for x in picture.checkpoints if left <= x <= right]),
            *(
                (sign, name, "bold red", floor if name == "-inf" else ceiling, [x for x, y in broken if y == name])
                for name, sign in _NON_FINITE.items()
            ),
            ("!", "finding", "bold red", low + row / 2, [x for x in picture.findings if left <= x <= right]),
        ]
        key = [Text.assemble(("│", "yellow"), " restart")] if picture.restarts else []
        for sign, name, style, y, places in marks:
            if places:
                self.scatter(places, [y] * len(places), marker=sign, marker_style=style)
                key.append(Text.assemble((sign, style), f" {name}"))
        self.border_title = title(self._legend(picture, key))

    def _draw_curve(self, curve: Curve, floor: float, ceiling: float) -> None:
        """NaN and inf break the line."""
        style = _LINES[curve.kind]
        for finite, stretch in groupby(curve.points, key=lambda point: math.isfinite(point[1])):
            if finite:
                xs, values = zip(*stretch, strict=True)
                ys = [min(max(self._height_of(value), floor), ceiling) for value in values]
                if curve.kind == "evaluation" or len(xs) == 1:
                    self.scatter(xs, ys, marker="•" if curve.kind == "evaluation" else "⠂", marker_style=style)
                else:
                    self.plot(xs, ys, line_style=style, hires_mode=HiResMode.BRAILLE)

    def _legend(self, picture: Picture, key: list[Text]) -> Text:
        if not picture.curves:
            return Text("No loss or metric has been logged yet")
        shown = [curve for curve in picture.curves if curve.kind != "earlier"] or picture.curves[-1:]
        names = [
            Text.assemble(
                ("• " if curve.kind == "evaluation" else "⠒ ", _LINES[curve.kind]),
                plain(curve.name[-24:]),
                f" {format_number(curve.points[-1][1])}",
            )
            for curve in shown
        ]
        axes = Text(f"by {picture.unit}" + (", log" if self.log_scale else ""))
        return Text("  ").join([*names, axes, *key])


def _padded(values: list[float], share: float) -> tuple[float, float]:
    if not values:
        return 0, 1
    low, high = min(values), max(values)
    size = max(abs(low), abs(high))
    margin = (high - low) * share if high - low > max(size * 1e-6, 1 / _LARGEST) else size * 0.05 + (size < 1e-100)
    return low - margin, high + margin
