"""What formats with one row a line have in common."""

from abc import abstractmethod
from itertools import islice
from typing import BinaryIO

from babysit.metricfiles.rows import Format, Row
from babysit.model.log import ATTEMPT_MARKER

_LONGEST_LINE = 1 << 18


class LineFormat(Format):
    has_lines = True
    may_hold_text = True

    @abstractmethod
    def row(self, text: str, ended: bool, final: bool) -> Row | None:
        """None if the line is no row, or has not `ended` and may be only part of one."""

    def read(self, file: BinaryIO, start: int, stop: int, final: bool) -> tuple[list[Row], int]:
        file.seek(max(start - 1, 0))
        within_line = start > 0 and file.read(1) not in b"\r\n"
        data = file.read(stop - start) + file.readline(_LONGEST_LINE)
        breaks = b"\n" if b"\n" in data else b"\r"
        rows, at, number = [], start, 0
        for line in data.splitlines(keepends=True):
            if at >= stop:
                break
            ended = line.endswith((b"\n", b"\r"))
            if not within_line and len(line) < _LONGEST_LINE:
                text = decoded(line)
                row = Row(launched=True) if text.startswith(ATTEMPT_MARKER) else self.row(text, ended, final)
                if row:
                    row.line = number
                    rows.append(row)
                elif not ended:
                    break
            within_line = False
            at += len(line)
            number += line.endswith(breaks)
        return rows, at


def decoded(line: bytes) -> str:
    try:
        text = line.decode()
    except UnicodeDecodeError:
        text = line.decode("cp1252", "replace")
    return text.strip("\ufeff\0\x1a\r\n")


def whole_lines(head: bytes, is_all: bool, most: int) -> list[str]:
    """The lines at the start of a file that are not blank."""
    lines = head.splitlines()
    return list(islice(filter(str.strip, map(decoded, lines if is_all else lines[:-1])), most))
