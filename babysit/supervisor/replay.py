"""Plays a log back as if its job were still running, and notes at which line each finding comes and goes."""

import codecs
import os
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, Literal

from babysit.config.project import Project
from babysit.discovery.runs import config_for
from babysit.engine.judge import judge
from babysit.frozen import frozen, replace
from babysit.logs.read.decoding import BLOCK, blocks_of, log_encoding, open_log
from babysit.logs.read.reader import LogReader
from babysit.model.errors import BabysitError
from babysit.model.finding import Finding, Verdict
from babysit.model.job import Job
from babysit.model.log import Digest, Progress
from babysit.model.snapshot import Run
from babysit.observe.patterns import patterns_for

# A log is judged at evenly spaced points, and a stretch in which something changed is halved down to the line.
_LOOKS = 300
_LOOKS_AT_A_BIG_LOG = 30
_BIG_LOG = 8 << 20
_MOST_LOOKS = 2000
_ERRORS_TRACED = 10  # of each rule in each attempt; a handled error comes and goes between two looks


@frozen
class ReplayEvent:
    """A finding's coming or going, at a line of the log."""

    line: int
    event: Literal["fired", "resolved", "replaced"]
    finding: Finding
    progress: Progress
    exact: bool = True  # otherwise it happened at this line or before


@frozen
class Replay:
    """What a replay found: its events in order, and the verdict at the log's end."""

    log: str
    lines: int
    moments: tuple[ReplayEvent, ...]
    ending: Verdict


@dataclass(frozen=True)
class _Look:
    reader: LogReader
    digest: Digest
    verdict: Verdict


def replay(project: Project, log: str) -> Replay:
    """Plays a log through the project's rules, and returns where each finding came and went.

    `-` is standard input.
    """
    player = _Player(project, log)
    with nullcontext(sys.stdin.buffer) if log == "-" else open_log(Path(log)) as stream:
        for part in _parts(log, stream, 0 if log == "-" else os.fstat(stream.fileno()).st_size):
            player.play(part)
    return player.end()


class _Player:
    def __init__(self, project: Project, log: str) -> None:
        self._log, self._rules = log, project.enabled_rules
        _, config = config_for(project.config, project.root, Path(log).stem, Path(log).absolute())
        reader = LogReader(patterns_for(self._rules), config.read or project.config.read)
        self._errors = {rule.id for rule in self._rules if rule.cause is not None or rule.severity == "critical"}
        self._last = _Look(reader, Digest(), Verdict())
        self._line = self._newlines = self._looks = 0
        self._moments: list[ReplayEvent] = []
        self._open: dict[str, int] = {}  # finding key -> where in the moments it fired

    def play(self, part: bytes) -> None:
        reader = self._last.reader.fork()
        digest = reader.feed(self._log, part)
        look = _Look(reader, digest, self._judge(digest, Job(state="alive")))
        self._looks += 1
        middle = _middle(part)
        if middle and self._looks < _MOST_LOOKS and self._outline(look) != self._outline(self._last):
            self.play(part[:middle])
            self.play(part[middle:])
            return
        self._newlines += part.count(b"\n")
        self._line = self._newlines + (not part.endswith(b"\n"))
        self._note(look, exact=not middle)

    def end(self) -> Replay:
        if not self._line:
            raise BabysitError(f"{self._log}: is empty, so there is nothing to replay")
        ending = self._judge(self._last.digest, Job())
        self._note(replace(self._last, verdict=ending), exact=True)
        return Replay(log=self._log, lines=self._line, moments=tuple(self._moments), ending=ending)

    def _judge(self, digest: Digest, job: Job) -> Verdict:
        attempt = digest.attempt
        run = Run(name=Path(self._log).stem, log=self._log, log_only=True, job=job, progress=attempt.progress)
        return judge(replace(run, attempt=attempt, earlier=digest.earlier, trials=digest.trials), self._rules, {}, 0)

    def _outline(self, look: _Look) -> object:
        attempt = look.digest.attempt
        errors = {key: min(hit.count, _ERRORS_TRACED) for key, hit in attempt.hits.items() if key in self._errors}
        findings = {(finding.key, finding.severity) for finding in look.verdict.findings}
        return findings, errors, [earlier.hits for earlier in look.digest.earlier if self._errors & {*earlier.hits}]

    def _note(self, look: _Look, *, exact: bool) -> None:
        before = {finding.key: finding for finding in self._last.verdict.findings}
        now = {finding.key: finding for finding in look.verdict.findings}
        moment = partial(ReplayEvent, line=self._line, progress=look.digest.attempt.progress, exact=exact)
        outranked = look.verdict.cause is not None and look.verdict.cause not in before
        for key in (key for key in before if key not in now):
            self._moments.append(moment(event="replaced" if outranked else "resolved", finding=before[key]))
        for key, finding in now.items():
            if key not in before or before[key].severity != finding.severity:
                self._open[key] = len(self._moments)
                self._moments.append(moment(event="fired", finding=finding))
            elif finding.from_error:  # a traceback's message is known only at its last line
                self._moments[self._open[key]] = replace(self._moments[self._open[key]], finding=finding)
        self._last = look


def _parts(name: str, stream: BinaryIO, size: int) -> Iterator[bytes]:
    """Stretches of whole lines in UTF-8. They grow where the log turns out longer than `size`."""
    blocks = blocks_of(name, stream, stream.read(BLOCK))
    first = next(blocks, b"")
    encoding = log_encoding(name, first)
    blocks = chain([first], blocks)
    if encoding != "utf-8":
        blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding, "ignore"))
    waiting, done = bytearray(), 0
    line_end = re.compile(rb"\n|\r(?=[^\r\n])")
    for block in blocks:
        waiting += block
        while True:
            known = max(size, done + len(waiting))
            found = line_end.search(waiting, known // (_LOOKS if known < _BIG_LOG else _LOOKS_AT_A_BIG_LOG))
            if found is None:
                break
            yield bytes(waiting[: found.end()])
            done += found.end()
            del waiting[: found.end()]
    if waiting:
        yield bytes(waiting)


def _middle(part: bytes) -> int:
    """The start of a line near the middle, or 0 if it is all one line."""
    return part.find(b"\n", len(part) // 2, -1) + 1 or part.rfind(b"\n", 0, -1) + 1
