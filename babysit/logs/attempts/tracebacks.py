"""Collects Python tracebacks: plain or drawn by rich, chained, and interleaved between ranks."""

import re
from dataclasses import field

from babysit.frozen import mutable, replace
from babysit.logs.attempts.caught import Caught
from babysit.logs.line.prefixes import Prefix
from babysit.model.log import CHAINED, Evidence, Frame, Traceback

OPENING = "Traceback (most recent call last)"

_MOST_KEPT = 12
_MOST_FRAMES = 60
_MOST_OPEN = 64
_MOST_FOREIGN_LINES = 30
_LONGEST_MESSAGE = 1500
_LONGEST_INTRO = 300
_FRAME = r'File "(?P<file>[^"]+)", line (?P<line>\d{1,9})(?:, in (?P<function>\S+))?'
_RICH_FRAME = r"│ (?P<file>\S+):(?P<line>\d{1,9}) in (?P<function>[^\s│]*)"
_IPYTHON_FRAME = (
    r"(?:File|Cell) (?P<file>In \[\d+\]|\S+?)(?::|, line )(?P<line>\d{1,9})(?:, in (?P<function>[\w.<>]+))?"
)
_EXCEPTION = r"(?P<exception>(?:[\w<>]+\.)*(?P<name>[A-Za-z_]\w*))(?:: ?(?P<message>.*))?$"
_SURE_NAME = r"(Error|Exception|Interrupt|Exit|Timeout|Failure|StopIteration)$"
_NUMBERED_SOURCE = r" *(?:-+> *)?\d+(?: |$)"  # as a notebook shows the lines around the failing one
# Exceptions that hold another's traceback: that of a loader's worker, a replica, a task, a rank or a callback.
_RAISED_AGAIN = r"Caught \w+ in |ExceptionGroup: |CheckpointException: |[Ee]rror: *$"
_MARGIN = r"[ |+]*(?:traceback : |Exception Group )?"  # of one that is set in, by Python or by torchrun
_OF_A_NOTEBOOK = rf"(?!Original )\w+ *{re.escape(OPENING)}$"
_SHOWS_A_KERNEL = r"(?:^|Error: )at \d+:\d+:(?:def .*)?$"
_GRAPH_ERROR = "Graph execution error"
_OF_AN_ACTOR = r"ray::\S+\(\) \(pid="  # the actor's own frames follow


@mutable
class OpenTraceback:
    """A traceback whose exception line has yet to come."""

    frames: list[Frame] = field(default_factory=list)
    writers: int = 1  # unlabelled ranks write theirs into one another
    foreign: int = 0  # lines since the last frame
    intro: str = ""
    numbered: bool = False  # it shows numbered lines of source
    logged: str = ""  # the shape of what a logger put before its first line, and may put before each
    set_in: bool = False  # its lines stand behind a margin
    wrapper: int | None = None  # the line of the exception that only passes this one on


@mutable
class Tracebacks:
    """The tracebacks of one attempt, finished and still open."""

    # With the advances at the time. A routine one is marked as trained after from the start.
    found: list[tuple[Traceback, int]] = field(default_factory=list)
    open: dict[str, OpenTraceback] = field(default_factory=dict)  # by rank
    joins: dict[str, str] = field(default_factory=dict)  # by rank, since other ranks write in between
    continues: bool = False  # the latest message may go on in the next line
    kernel_lines: int = 0  # of source, below the latest message
    below_caret: bool = False
    caught: Caught = field(default_factory=Caught)

    def past_margin(self, text: str, prefix: Prefix, rank: str | None) -> Prefix:
        """The prefix, with the traceback's own text beginning after the logger's part where each line has that."""
        traceback = self.open.get(rank or "")
        width = len(traceback.logged) if traceback else 0
        if traceback and width > prefix.after_rank and _shape(text[:width]) == traceback.logged:
            return prefix._replace(after_rank=width, starts=(*(at for at in prefix.starts if at < width), width))
        return prefix

    def quotes_source(self, text: str, prefix: Prefix, rank: str | None) -> bool:
        """Whether a line is source code that an open traceback shows."""
        body = text[self.past_margin(text, prefix, rank).after_rank :]
        traceback = self.open.get(rank or "")
        if traceback is None:
            return False
        if traceback.numbered:
            return bool(re.match(_NUMBERED_SOURCE, body))
        return body.startswith("│") or (body.startswith("    ") and not traceback.foreign and bool(traceback.frames))

    def take(self, text: str, prefix: Prefix, rank: str | None, evidence: Evidence, advances: int, before: str) -> bool:
        """Reads a line, and returns whether it was part of a traceback. `before` is the line before it."""
        prefix = self.past_margin(text, prefix, rank)
        body = text[prefix.after_rank :]
        if OPENING in body:
            if not self._unwrap(rank, body, evidence):
                self._begin(rank or "", before)
            if opened := self.open.get(rank or ""):
                opened.set_in = bool(re.match(rf"(?= ){_MARGIN}Traceback", body))
                opened.logged = opened.logged or _shape(text[: prefix.starts[-1]])
                opened.numbered = opened.numbered or bool(re.match(_OF_A_NOTEBOOK, text[prefix.starts[-1] :]))
            return True
        # An actor's error has no opening line where Ray only mentions it or shows a log's end.
        if (rank or "") not in self.open and re.search(_OF_AN_ACTOR, body):
            self._begin(rank or "", before)
            return True
        # A script that does not compile gets frames, but no opening line.
        if (rank or "") not in self.open and re.match(rf"  {_FRAME}$", body) and ", in " not in body:
            self._begin(rank or "", before)
        if (traceback := self.open.get(rank or "")) is not None:
            return self._within(traceback, text, prefix, rank, evidence, advances)
        if self.continues:
            return self._extend(body, len(prefix.starts) > (2 if rank else 1), rank)
        return False

    def join(self, rank: str, sentence: str) -> None:
        """Remembers the sentence that chains a rank's next traceback to its last."""
        if len(self.joins) < _MOST_OPEN:
            self.joins[rank] = sentence[:_LONGEST_INTRO]

    def explain_graph_error(self, text: str, before: str) -> None:
        """TensorFlow gives its reason many lines below the exception, just above the node at fault."""
        if "[[" in text and self.found and "[[" not in before:
            traceback, advances = self.found[-1]
            if traceback.message.startswith(_GRAPH_ERROR):
                self.found[-1] = replace(traceback, message=before.strip()[:_LONGEST_MESSAGE]), advances

    def _unwrap(self, rank: str | None, opening: str, evidence: Evidence) -> bool:
        """Goes on with the traceback of an exception that only passes a worker's on, if one came just before."""
        outer = next((found for found, _ in reversed(self.found) if found.rank == rank), None)
        if (
            outer is None
            or (rank or "") in self.open
            or not re.search(_RAISED_AGAIN, f"{outer.exception}: {outer.message}")
        ):
            return False
        if not (outer.evidence is evidence or re.search(r"Original Trace|\| Trace|\(RANK \d", opening)):
            return False
        self.open[rank or ""] = OpenTraceback(list(outer.frames), intro=outer.intro, wrapper=outer.evidence.line)
        self.continues = False
        return True

    def _begin(self, rank: str, intro: str) -> None:
        intro = self.joins.pop(rank, "" if rank and CHAINED in intro else intro)
        before = self.open.pop(rank, None)
        if len(self.open) < _MOST_OPEN:
            writers = before.writers + 1 if before else 1
            intro = before.intro if before else intro[:_LONGEST_INTRO]
            self.open[rank] = OpenTraceback(writers=writers, intro=intro)
        self.continues = False

    def _within(
        self, traceback: OpenTraceback, text: str, prefix: Prefix, rank: str | None, evidence: Evidence, advances: int
    ) -> bool:
        body, frames = text[prefix.after_rank :], traceback.frames
        if frame := re.search(_FRAME, body) or re.match(_RICH_FRAME, body) or re.match(_IPYTHON_FRAME, body):
            frames.append(Frame(file=frame["file"], line=int(frame["line"]), function=frame["function"] or ""))
            if len(frames) > _MOST_FRAMES:
                del frames[_MOST_FRAMES // 2]
            traceback.foreign = 0
            return True
        if traceback.set_in:
            prefix = prefix._replace(after_rank=len(text) - len(body.lstrip(" |")))
            prefix = prefix._replace(starts=(prefix.after_rank,))
        if ending := _exception(text, prefix, bool(frames)):
            found = Traceback(
                exception=ending["exception"],
                message=(ending["message"] or "")[:_LONGEST_MESSAGE],
                frames=tuple(frames),
                evidence=evidence,
                rank=rank,
                intro=traceback.intro,
            )
            if traceback.wrapper is not None:
                self.found = [(one, at) for one, at in self.found if one.evidence.line != traceback.wrapper]
            self._keep(found, advances)
            if re.search(_OF_AN_ACTOR, found.message):
                traceback.wrapper, self.continues = evidence.line, False
                return True
            traceback.writers, traceback.wrapper = traceback.writers - 1, None
            if not traceback.writers:
                del self.open[rank or ""]
            return True
        if traceback.numbered and re.match(_NUMBERED_SOURCE, body):
            if frames and body.lstrip().startswith("-"):
                frames[-1] = replace(frames[-1], source=re.sub(_NUMBERED_SOURCE, "", body, count=1).strip()[:200])
            return True
        traceback.foreign += not body.startswith("│")
        if traceback.foreign > _MOST_FOREIGN_LINES:
            del self.open[rank or ""]
        elif body.startswith(("  ", "\t", "│", "╰", "--")) and not re.match(r"\s*\d+(%\||/\d+ )", body):
            source = re.sub(r"^│ ❱ +\d+[ │]*|\s*│$", "", body).strip()
            if frames and not frames[-1].source and (body[0] != "│" or "❱" in body):
                frames[-1] = replace(frames[-1], source=source[:200])
            return True
        return False

    def _keep(self, traceback: Traceback, advances: int) -> None:
        self.found.append((replace(traceback, trained_after=self.caught.take(traceback, advances)), advances))
        if blamed := self.caught.blamed_by(traceback):
            self.found = [
                (replace(one, trained_after=False) if one.evidence.text[:200] in blamed else one, at)
                for one, at in self.found
            ]
        self.continues, self.kernel_lines, self.below_caret = True, 0, False
        if len(self.found) > _MOST_KEPT:
            # Of a failure's many tracebacks the first and the last ones tell the most.
            del self.found[0 if self.found[0][1] < advances else _MOST_KEPT // 2]

    def _pass_kernel(self, line: str) -> bool:
        """Triton shows a kernel's source down to a caret. The reason is below that, unless another exception has it."""
        traceback, advances = self.found[-1]
        self.kernel_lines += 1
        if self.below_caret and CHAINED not in line:
            self.found[-1] = replace(traceback, message=f"{traceback.message} {line}"[:_LONGEST_MESSAGE]), advances
        self.continues = not self.below_caret and self.kernel_lines < _MOST_FOREIGN_LINES
        self.below_caret = line == "^"
        return self.continues

    def _extend(self, body: str, logged: bool, rank: str | None) -> bool:
        """Only what a message leads into is taken as more of it, since any other output may follow."""
        traceback, advances = self.found[-1]
        message = traceback.message
        if re.search(_SHOWS_A_KERNEL, message) and rank == traceback.rank:
            return self._pass_kernel(body.strip())
        leads_on = (
            message.endswith((":", ",")) or body.startswith(("\t", "The actor ")) or re.match(r" +[A-Za-z(\[*-]", body)
        )
        self.continues = bool(leads_on) and not logged and rank == traceback.rank and len(message) < _LONGEST_MESSAGE
        self.continues = self.continues and not re.search(r"(?i)loss\W{1,9}\d", body)
        if self.continues:
            self.found[-1] = replace(traceback, message=f"{message}\n{body.strip()}"[:_LONGEST_MESSAGE]), advances
        return self.continues


def _shape(text: str) -> str:
    return re.sub(r"\d", "0", text)


def _exception(text: str, prefix: Prefix, has_frames: bool) -> re.Match[str] | None:
    for start in prefix.starts:
        if start >= prefix.after_rank and (found := re.compile(_EXCEPTION).match(text, start)):
            name = found["name"]
            class_like = "." in found["exception"] or re.fullmatch(r"_?([A-Z]+[a-z0-9]+){2,}|Empty|Full", name)
            if re.search(_SURE_NAME, name) or (class_like and has_frames and start == prefix.after_rank):
                return found
    return None
