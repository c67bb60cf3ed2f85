"""A bounded, redacted piece of a log, with the line numbers that evidence cites."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from babysit.model.errors import BabysitError
from babysit.report.phrases import clip
from babysit.report.redact import clean

MOST_LINES = 200
MOST_CHARACTERS = 8000
_WIDTH = 400
_BLOCK = 1 << 20
_KEPT_OF_A_LINE = 8192  # far more than is shown, so that a secret is whole when it is redacted


def excerpt(log: Path, around: int | None, count: int) -> tuple[dict[int, str], int]:
    """Lines by number, around one line or else at the end, and how many lines the log has."""
    if not log.is_file():
        raise BabysitError(f"{log} does not exist yet, or is not a regular file")
    with log.open("rb") as file:
        total = _count_lines(file)
        if around is not None and around > total:
            raise BabysitError(f"{log.name} has only {total} lines")
        focus, count = around or total, min(count, MOST_LINES)
        first = max(min(focus - count // 2, total - count + 1), 1)
        _seek_line(file, first)
        lines = dict(zip(range(first, min(first + count, total + 1)), _lines(file), strict=False))
    while sum(len(text) + 12 for text in lines.values()) > MOST_CHARACTERS:
        del lines[max(lines, key=lambda number: abs(number - focus))]
    return lines, total


def _count_lines(file: BinaryIO) -> int:
    count, last = 0, b"\n"
    while block := file.read(_BLOCK):
        count, last = count + block.count(b"\n"), block[-1:]
    return count + (last != b"\n")


def _seek_line(file: BinaryIO, number: int) -> None:
    file.seek(0)
    to_pass = number - 1
    while to_pass and (block := file.read(_BLOCK)):
        if block.count(b"\n") >= to_pass:
            file.seek(-len(block.split(b"\n", to_pass)[-1]), 1)
            return
        to_pass -= block.count(b"\n")


def _lines(file: BinaryIO) -> Iterator[str]:
    """Of a line that a progress bar has drawn over and over, only the last frame."""
    frame = b""
    while piece := file.readline(_BLOCK):
        frames = (frame + piece).rstrip(b"\r\n").rpartition(b"\r")
        frame = frames[2][:_KEPT_OF_A_LINE] + (b"\r" if piece.endswith(b"\r") else b"")
        if piece.endswith(b"\n"):
            yield _shown(frame)
            frame = b""
    if frame:
        yield _shown(frame)


def _shown(line: bytes) -> str:
    return clip(clean(line.decode(errors="replace")).rstrip(), _WIDTH)
