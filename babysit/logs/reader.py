"""Reads a log, and on later calls only what was added to it."""

import copy
import os
import re
import stat
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from babysit.logs.attempt import AttemptState
from babysit.logs.fields import read_fields
from babysit.logs.markers import MARKERS
from babysit.logs.prefilter import Patterns
from babysit.model.codec import ShapeError, decode, encode
from babysit.model.config import Reading
from babysit.model.errors import BabysitError
from babysit.model.log import ATTEMPT_MARKER, Digest, EarlierAttempt, Evidence

_BLOCK = 1 << 20
_LONGEST_LINE = 4000
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x08")


def compile_patterns(patterns: Mapping[str, tuple[str, ...]]) -> Patterns:
    return Patterns({**patterns, **MARKERS})


@dataclass
class _Position:
    offset: int = 0
    line: int = 1
    head: int = 0  # checksum of the first bytes, which tells a rewritten file


@dataclass
class _Cursor:
    fingerprint: str
    positions: dict[str, _Position] = field(default_factory=dict)
    attempt: AttemptState = field(default_factory=AttemptState)
    earlier: list[EarlierAttempt] = field(default_factory=list)


class LogReader:
    """`saved` is what `save` returned earlier; it is ignored if it no longer applies."""

    def __init__(self, patterns: Patterns, reading: Reading, saved: Any = None) -> None:
        self._patterns = patterns
        self._cursor = _Cursor(patterns.fingerprint + repr(reading))
        try:
            if saved and saved["fingerprint"] == self._cursor.fingerprint:
                self._cursor = decode(_Cursor, saved)
        except (ShapeError, LookupError, TypeError):
            pass

    def save(self) -> Any:
        return encode(self._cursor)

    def read(self, files: Mapping[str, Path], metric_files: Sequence[Path] = ()) -> Digest:
        """`files` are the logs of one run, the main one first, by the name that evidence should show."""
        if any(self._was_rewritten(name, path) for name, path in files.items()):
            self._cursor = _Cursor(self._cursor.fingerprint)
        unfinished = {}
        for name, path in files.items():
            with _open(path) as file:
                position = self._cursor.positions.setdefault(name, _Position())
                file.seek(position.offset)
                unfinished[name] = self._consume(name, file)
                position.head = _head(file, position.offset)
        return self._digest(unfinished)

    def read_stream(self, name: str, stream: BinaryIO) -> Digest:
        self._cursor.positions[name] = _Position()
        return self._digest({name: self._consume(name, stream)})

    def _was_rewritten(self, name: str, path: Path) -> bool:
        position = self._cursor.positions.get(name)
        with _open(path) as file:
            return position is not None and (
                os.fstat(file.fileno()).st_size < position.offset or _head(file, position.offset) != position.head
            )

    def _consume(self, name: str, stream: BinaryIO) -> bytes:
        """Returns the half-written last line."""
        position, rest = self._cursor.positions[name], b""
        while block := stream.read(_BLOCK):
            if position.offset == 0 and not rest and _is_binary(block):
                raise BabysitError(f"{name}: is a binary file, not a text log")
            block = rest + block
            end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1 or (len(block) if len(block) > _BLOCK else 0)
            self._take(self._cursor, name, block[:end])
            position.offset += end
            rest = block[end:]
        return rest

    def _take(self, cursor: _Cursor, name: str, block: bytes) -> None:
        position = cursor.positions[name]
        for at, line in enumerate(_ESCAPES.sub("", block.decode("utf-8", "replace")).split("\n")):
            position.line += at > 0
            for text in filter(str.strip, line.split("\r")):
                self._take_line(cursor, Evidence(file=name, line=position.line, text=text[:_LONGEST_LINE].rstrip()))

    def _take_line(self, cursor: _Cursor, evidence: Evidence) -> None:
        if evidence.text.startswith(ATTEMPT_MARKER):
            launch_id = evidence.text.removeprefix(ATTEMPT_MARKER).split()[0]
            if launch_id != cursor.attempt.launch_id:
                if evidence.line != 1:
                    cursor.earlier = [*cursor.earlier[-19:], cursor.attempt.summarise()]
                number = cursor.attempt.number + (evidence.line != 1)
                cursor.attempt = AttemptState(number, evidence.line or 1, launch_id)
            return
        matches = dict(self._patterns.matches(evidence.text))
        if not cursor.attempt.take_traceback_line(evidence) and "resumed" not in matches:
            cursor.attempt.take_fields(read_fields(evidence.text), evidence)
        for key, groups in matches.items():
            cursor.attempt.take_hit(key, groups, evidence)

    def _digest(self, unfinished: dict[str, bytes]) -> Digest:
        cursor = copy.deepcopy(self._cursor) if any(unfinished.values()) else self._cursor
        for name, rest in unfinished.items():
            self._take(cursor, name, rest)
        last_line = cursor.positions[next(iter(unfinished))].line
        return Digest(attempt=cursor.attempt.freeze(last_line), earlier=tuple(cursor.earlier))


def _open(path: Path) -> BinaryIO:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise BabysitError(f"{path}: not a regular file; pipe a stream to `babysit check --log-only -`")
        return path.open("rb")
    except OSError as problem:
        raise BabysitError(f"{path}: cannot be read: {problem.strerror}") from None


def _head(file: BinaryIO, offset: int) -> int:
    return zlib.crc32(os.pread(file.fileno(), min(offset, 4096), 0))


def _is_binary(block: bytes) -> bool:
    sample = block[:4096].replace(b"\0", b"")
    return sum(byte < 32 and byte not in b"\t\n\r\x1b\x08\x07\x0c" for byte in sample) > len(sample) // 30
