"""Gets through the bulk of a long log without parsing every line.

A line's shape is its letters. A training loop prints a few shapes over and over; anything else (an error, a NaN,
an evaluation, a banner) has another shape, and is read wherever it is. Of the common shapes, only the last line
before each such event and at the end of each block is read.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from babysit.logs.decoding import text_of
from babysit.logs.layout import Layouts
from babysit.logs.markers import MARKERS
from babysit.logs.prefilter import Candidates, Entry, Patterns

_KEPT = b"\r\n"
_LETTERS = bytes(byte for byte in range(256) if bytes([byte]).isalpha())
_DROPPED = bytes(byte for byte in range(256) if byte not in _LETTERS + _KEPT)
_COMMON = 12  # lines of one shape in a block
_EVALUATIONS_IN_FULL = 5000  # of one shape; a line that is printed more often is part of the loop
_MOST_SHAPES = 200  # in a block, beyond which it is prose
_LOOK_BACK = 4
_TELLING = rb"(?i)loss|epoch|step|iter|acc|val|error|exception|file.*line|babysit"


class Skimmer:
    def __init__(self, patterns: Patterns, layouts: Layouts) -> None:
        self._patterns = patterns
        self._layouts = layouts
        self._common: dict[bytes, Candidates] = {}  # with the rules' patterns that a line's digits could satisfy
        self._evaluations: Counter[bytes] = Counter()

    def pick(self, block: bytes) -> tuple[list[tuple[int, bool, bytes]], int]:
        """The frames to read, each after its count of newlines and whether any were passed over; and all newlines."""
        skeleton = block.translate(None, _DROPPED)
        redrawn = b"\r" in skeleton
        shapes = (skeleton.replace(b"\r", b"\n") if redrawn else skeleton).split(b"\n")
        present = set(shapes)
        frames = _Frames(block, skeleton, shapes, redrawn)
        self._common = {shape: rules for shape, rules in self._common.items() if shape in present}
        rare = present.difference(self._common)
        events = self._events(frames, rare) if rare else set()
        events.update(self._matching(frames))
        chosen = set(events)
        for event in events:
            if event - 1 not in events:
                chosen.update(_latest_of_each(shapes, event))
            if event + 1 not in events:
                chosen.update(_next_said(shapes, event))
        chosen.update(_latest_of_each(shapes, len(shapes) - 1))
        return frames.take(sorted(chosen)), skeleton.count(b"\n") if redrawn else len(shapes) - 1

    def _events(self, frames: "_Frames", rare: set[bytes]) -> set[int]:
        shapes = frames.shapes
        if len(rare) > _MOST_SHAPES:
            telling = {s for s in rare if re.search(_TELLING, s) or self._patterns.candidates(s.decode())}
            return {at for at, shape in enumerate(shapes) if shape in telling}
        events: set[int] = set()
        for shape in rare:
            places = list(_places(shapes, shape))
            if len(places) >= _COMMON or not shape:
                sample = text_of(frames.at(places[0])).strip()
                self._evaluations[shape] += len(places)
                if not self._is_evaluation(sample) or self._evaluations[shape] > _EVALUATIONS_IN_FULL:
                    candidates = self._patterns.candidates(sample)
                    self._common[shape] = tuple(entry for entry in candidates if entry.key not in MARKERS)
                    places = [*places[:3], places[-1]] if shape else []
            events.update(places)
        if len(self._evaluations) > _MOST_SHAPES * 10:
            self._evaluations.clear()
        return events

    def _is_evaluation(self, line: str) -> bool:
        layout = self._layouts.of(line)
        return not layout.bar and any(value.role in ("metric", "eval_loss") for value in layout.values)

    def _matching(self, frames: "_Frames") -> Iterator[int]:
        """The first and last of the common lines that a rule's pattern matches."""
        entries = {entry for rules in self._common.values() for entry in rules}
        for entry in entries:
            if entry.may_match_within(frames.text()):
                lines = frames.text().split("\n")
                suspects = {shape for shape, rules in self._common.items() if entry in rules}
                places = [at for at, shape in enumerate(frames.shapes) if shape in suspects and at < len(lines)]
                for order in (places, reversed(places)):
                    yield from next(([at] for at in order if self._matches(entry, lines[at])), [])

    def _matches(self, entry: Entry, line: str) -> bool:
        line = line[:4000].rstrip()
        return bool(self._patterns.matches((entry,), line, [(line, self._layouts.of(line))] if entry.anchored else []))


class _Frames:
    """A block's frames by index, cut out only when asked for."""

    def __init__(self, block: bytes, skeleton: bytes, shapes: list[bytes], redrawn: bool) -> None:
        self.shapes = shapes
        self._skeleton = skeleton
        self._redrawn = redrawn
        self._flat = block.replace(b"\r", b"\n") if redrawn else block
        self._all: list[bytes] | None = None
        self._text: str | None = None

    def at(self, index: int) -> bytes:
        if self._all is None:
            self._all = self._flat.split(b"\n")
        return self._all[index]

    def text(self) -> str:
        if self._text is None:
            self._text = text_of(self._flat)
        return self._text

    def take(self, indexes: list[int]) -> list[tuple[int, bool, bytes]]:
        if not indexes:
            return []
        wanted = len(self.shapes) - indexes[0]
        pieces = self._all or self._flat.rsplit(b"\n", wanted)
        ends = self._skeleton.translate(None, _LETTERS) if self._redrawn else b""
        taken, previous = [], -1
        for index in indexes:
            newlines = ends.count(b"\n", 0, index) if self._redrawn else index
            taken.append((newlines, index > previous + 2, pieces[index - len(self.shapes)]))
            previous = index
        return taken


def _places(shapes: list[bytes], shape: bytes) -> Iterator[int]:
    at = -1
    with suppress(ValueError):
        while True:
            yield (at := shapes.index(shape, at + 1))


def _latest_of_each(shapes: list[bytes], end: int) -> Iterator[int]:
    return iter({shapes[at]: at for at in range(max(end - _LOOK_BACK, 0), end)}.values())


def _next_said(shapes: list[bytes], event: int) -> range:
    """The line after an event, and the empty frame that a bar or CRLF may put before it."""
    following = event + 2 if event + 1 < len(shapes) and not shapes[event + 1] else event + 1
    return range(event + 1, min(following + 1, len(shapes)))
