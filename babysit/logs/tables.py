"""Tables with a header above rows of numbers. A row is read by writing it out as `name=value` pairs."""

import re
from dataclasses import dataclass, field

from babysit.logs.fields import EVALUATION, TRAINING, role_of

_KEPT_HEADERS = 3
_COUNTERS = r"(?i)(global.)?(epoch|step|iter(ation)?|batch)s?"
_NUMERIC = r"(?i)[-+]?(\.?\d\S*( ?/ ?\d+)?( \w{1,3})?|nan|inf)"


@dataclass
class Tables:
    headers: list[list[str]] = field(default_factory=list)  # the latest first

    def spell_out(self, text: str) -> str | None:
        """The pairs of a row; None for a header, which is remembered, and for anything else."""
        cells = _cells(text)
        if len(cells) < 2:
            return None
        numeric = [bool(re.fullmatch(_NUMERIC, cell)) for cell in cells]
        if not any(numeric):
            self._remember(cells)
        elif sum(numeric) * 2 > len(cells):
            for header in self.headers:
                by_class = header[0].lower() == "class"
                if len(header) == len(cells) and (cells[0] == "all" if by_class else cells[0] != "all"):
                    pairs = zip(header, cells, numeric, strict=True)
                    phase = "".join(f"{cell}: " for cell in cells if cell.lower() in TRAINING | EVALUATION)
                    return phase + ", ".join(f"{name}={cell.replace(',', '.')}" for name, cell, ok in pairs if ok)
        return None

    def _remember(self, cells: list[str]) -> None:
        known = sum(role_of(cell) != "other" or bool(re.fullmatch(_COUNTERS, cell)) for cell in cells)
        if known >= 2 and max(map(len, cells)) < 40:
            self.headers = [cells, *(header for header in self.headers if header != cells)][:_KEPT_HEADERS]


def _cells(text: str) -> list[str]:
    text = text.strip(" \t|│┃:#")
    for separator in (r"[|│┃]", r";", r"\t+", r","):
        if re.search(separator, text):
            return [_without_bracket(cell.strip(' "')) for cell in re.split(separator, text)]
    # A space parts columns, except within a name such as `Training Loss`.
    joined = re.sub(r"(?i)\b(train\w*|val\w*|test|eval|dev|avg|total|learning) (?=loss|acc|rate|f1)", "\\1\0", text)
    return [_without_bracket(cell.replace("\0", " ")) for cell in joined.split()]


def _without_bracket(cell: str) -> str:
    return cell if "(" in cell else cell.rstrip(")")
