"""Finds the epoch, step and batch numbers in a message."""

import re
from typing import Literal, NamedTuple

from babysit.logs.line.prefixes import Span
from babysit.model.config import Reading

Unit = Literal["epoch", "step", "global", "batch"]

_WHOLE = r"\d{1,3}(?:,\d{3})+(?![\d.])|\d+"
_AT = (
    rf"(?P<at>\d(?:\.\d{{1,9}})?e\+0?\d\b|\d+(?:\.\d+)?(?-i:[kKM])\b|\d+\.\d+|{_WHOLE})"
    r"(?!\d|:\d\d:|\.\d|%|(?:ms?|s|e-\d+)\b)"
)
_TOTAL = rf"(?:(?:\]? *(?:/|of|out of)|, ['\"]total_steps['\"]:) *\[?(?P<total>\d+(?-i:[kKM])\b|{_WHOLE}))?"
# What may stand between a counter's name and its number.
_LINK = (
    r"(?:\((?:train|val|test)\))?(?: (?:num(?:ber)?|no\.?)|[_-](?:num|id|idx)|(?<=\b..)\.(?= ))?"
    r"['\"]?(?:-|\s*(?:[:=#|：]\s*)?)['\"\[(]?\s*"
)
_UNITS: dict[Unit, str] = {
    "epoch": r"(?:(?:cur(?:rent)?|train(?:er|ing)?|progress)[_/])?epochs?|epoche|epch"
    r"|episode(?= \[\d+/\d+\]: +\d+%)|[eé]po(?:ca|que)|epo?|round|эпоха|에포크|에폭|エポック"
    r"|e(?=[:\d])|第(?=\s*\d+\s*[轮个])",
    "global": r"(?:\w+/)?(?:global[_ ]?(?:step|iter)s?(?:/max_steps)?|(?:total|num)[_ ]timesteps|total num frames)"
    r"|g_?step|num_updates|opt_step",
    "step": r"(?:(?:cur(?:rent)?|train(?:er|ing)?|total|system|misc)[_/]|_)?(?:steps?|iter(?:ation)?s?)"
    r"|itera(?:ci[oó]n|ção|zione)|itération|it[er]?|updates?|up(?=\. )"
    r"|timesteps?|tick|episode|loss@|训练次数|迭代(?:次数)?|s(?=:)",
    "batch": r"(?:mini-?)?batch|b(?=[:\d])",
}
# Words before a counter that make it a setting or another time, as in `best epoch 3`.
_NOT_NOW = (
    r"(?i)(best|max|min|num|(?<!end )of|total|warmup|start|last|per|every|save|log|from|until|next|micro"
    r"|accumulation)[ -]$"
)
# Beside these, `ep` counts episodes.
_OF_EPISODES = r"(?i)\bepo?ch\W{1,3}\d|rew(?:ard)?|return|\bsmpl\b|\bepsilon\b|actor|critic"
# Counters that only their place explains.
_UNNAMED = (
    r"(?i:train\w* ?:? *)?\[ *(?P<epoch>\d+)(?: */ *(?P<epochs>\d+))?(?:\] ?\[|, +) *(?P<batch>\d+)(?: */ *"
    r"(?P<batches>\d+))?\]",
    r"(?i:train\w*):? +(?P<epoch>\d+) \[ *(?P<batch>\d+)/(?P<batches>\d+)",
    r"\[(?i:train\w*):? +(?P<epoch>\d+), +(?P<batch>\d+) */ *(?P<batches>\d+)",
    r"(?P<epoch>\d+)[ \t]+(?P<batch>\d+)[ \t]+(?=[A-Za-z])",
    r"(?P<epoch>\d+)epoch:",
    r"(?i:train\w*:? *)?[\[(]? *(?P<step>\d+)(?: */ *(?P<steps>\d+))?(?!:\d\d:\d\d)(?:[\]):]|\s)",
)
_BEFORE_BAR = r"(?P<epoch>\d+)\|(?P<step>\d+)\|Loss: "  # torchtune's


class Counter(NamedTuple):
    """Where one counter's number and total stand on a line."""

    unit: Unit
    name: str
    start: int
    at: Span
    total: Span | None


def find_counters(line: str, begin: int, end: int, reading: Reading, has_values: bool) -> list[Counter]:
    """Returns a message's counters, in the order in which they stand.

    At most one of each unit. `end` is where a bar begins, whose own count is not looked at.
    """
    units = dict(_UNITS)
    if reading.step:
        units = {
            "global": re.escape(reading.step),
            "epoch": units["epoch"],
            "batch": f"{units['batch']}|{units['step']}",
        }
    if reading.epoch:
        del units["epoch"]
        units = {"epoch": re.escape(reading.epoch), **units}
    names = "|".join(f"(?P<{unit}>{names})" for unit, names in units.items())
    found: dict[Unit, Counter] = {}
    for match in re.compile(rf"(?i)(?<![\w.])(?<!\w-)(?<![a-z]/)(?:{names}){_LINK}{_AT}{_TOTAL}").finditer(line, begin):
        unit = next(unit for unit in units if match[unit])
        name = match[unit].lower()
        if unit == "batch" and not found and line.startswith("[batch=", match.start() - 1):
            unit = "step"  # as Composer counts a run that has no epochs
        fraction = unit != "epoch" and not re.fullmatch(r"[\d,]+(\.0+)?|.*[kKM]|.*\+\d+", match["at"])
        setting = name.endswith("s") and unit != "global" and not (has_values or match["total"] or found)
        weak = len(name) < 3 and name.isascii() and not has_values
        if name == "ep" and re.search(_OF_EPISODES, line):
            weak, unit = weak or bool(re.search(r"(?i)step|iter|epo?ch", line)), "step"
        if not (fraction or setting or weak or re.search(_NOT_NOW, line[max(match.start() - 14, 0) : match.start()])):
            found.setdefault(unit, Counter(unit, name, match.start(), match.span("at"), _span(match, "total")))
    if "global" in found and "step" in found and found["step"].name == "episode":
        del found["step"]
    if numbered := re.compile(_BEFORE_BAR).match(line, begin):
        found["epoch"] = Counter("epoch", "", begin, numbered.span("epoch"), None)
        found["global"] = Counter("global", "", numbered.start("step"), numbered.span("step"), None)
    if has_values:
        _add_unnamed(found, line[:end], begin)
    return sorted(found.values(), key=lambda counter: counter.start)


def _add_unnamed(found: dict[Unit, Counter], line: str, begin: int) -> None:
    for match in re.compile(
        r"(?i)(?<![\w.:=+])(?<![:=] )(?P<at>\d+)(?:st|nd|rd|th)?(?: */ *(?P<total>\d+))? (?:training )?"
        r"(?:(?P<epoch>epoch)s?"
        r"|(?P<batch>batch)(?:es)?|steps?|iter\w*|updates)\b(?![/_]|\s*[:=]?\s*\[?\d+(?![\d.]))"
    ).finditer(line, begin):
        unit: Unit = "epoch" if match["epoch"] else "batch" if match["batch"] else "step"
        if all(
            match.start() > (counter.total or counter.at)[1] or match.end() < counter.start
            for counter in found.values()
        ):
            found.setdefault(unit, Counter(unit, unit, match.start(), match.span("at"), _span(match, "total")))
    if epoch := found.get("epoch"):
        within = re.compile(r"[\])]?[\s,:|]*[\[(]? *(?P<at>\d+) */ *(?P<total>\d+)").match(
            line, (epoch.total or epoch.at)[1]
        )
        if within:
            found.setdefault("batch", Counter("batch", "", within.start(), within.span("at"), within.span("total")))
    if found:
        return
    start = len(line) - len(line[begin:].lstrip())
    if placed := next(filter(None, (re.compile(shape).match(line, start) for shape in _UNNAMED)), None):
        totals: dict[Unit, str] = {"epoch": "epochs", "batch": "batches", "step": "steps"}
        for unit, total in totals.items():
            if at := _span(placed, unit):
                found[unit] = Counter(unit, "", start, at, _span(placed, total))


def _span(match: re.Match[str], group: str) -> Span | None:
    return match.span(group) if match.groupdict().get(group) else None
