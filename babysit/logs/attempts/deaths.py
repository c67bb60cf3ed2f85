"""Tells training that follows a job's death from output that was still in a buffer.

Errors go out at once, while standard output waits in a buffer unless it is a terminal. So under nohup or a scheduler
the last steps often stand below the error that ended them.
"""

import re
from dataclasses import field

from babysit.frozen import mutable, replace
from babysit.logs.line.prefixes import seconds_of
from babysit.model.log import Traceback

OF_A_MISHAP = r"(?i)skip|retr[yi]|ignor|continu|fail|fall.?back|instead"

_PYTHON_BUFFERS = 20_000  # bytes
_SCHEDULER_BUFFERS = 256_000  # those of many tasks, and the scheduler's own
_KILL_WAIT_S = 300
_DAY_S = 86400
_PROGRAM = (
    r"sys\.exit\(|raise SystemExit\(|(?:[\w, ]+ = )?(?:\w+\.)*(?:\w*main\w*|cli|app|run|launch|Fire|fit|learn|train)\("
)
_IN_THE_LOOP = r"(?i)train|fit\b|learn|step|epoch|loop|backward|forward|save|eval|valid|__next__|__getitem__"
_AT_START_UP = ("ImportError", "ModuleNotFoundError", "SyntaxError", "IndentationError")
_A_START = (
    r"(?i)\bstart(?:ing|ed)?\b(?: (?:the )?(?:train|run|job|fine|from|at\b|on\b|experiment)|\W*$)|restart|resum|restor"
    r"|\bload(?:ing|ed)\b|\bfound\b.{0,20}checkpoint|trying again|retrying"
)
_LAST_FRAMES = 3  # that bars draw as they close
_OF_A_LAUNCHER = ("CalledProcessError", "ChildFailedError")
_LAST_RESORT = r"\[rank\d+\]: "  # how PyTorch's `excepthook` labels what nothing caught
_HYDRA = "Error executing job with overrides"  # it leaves the outer frames out


@mutable
class Death:
    """A sign that the job has ended, for as long as all that follows may have been written before it."""

    advances: int
    room: int  # bytes that may still come
    kinds: list[str] = field(default_factory=list)  # of the lines of training before it
    announced: bool = False  # by a scheduler or a launcher, which pass the job's output on late
    clock: float | None = None
    started_again: bool = False
    frames: int = 0
    may_be_caught: bool = False  # only the order of the lines made it sure
    sure: bool = True  # false for an exception that a script's own loop may have caught, or a worker's abort
    likely: bool = False  # although it is not sure, the log alone is reason to believe it

    def take(self, text: str, advances: int, aside: bool) -> bool:
        """Counts a later line, and returns whether a buffer could have held it. One `aside` shows no new start."""
        # Where only a bar was seen, the words of the first start may still be in the buffer too.
        past_start = 0 < self.advances == advances and (self.kinds or self.announced)
        if past_start and not aside and re.search(_A_START, text):
            self.started_again = True
        self.room -= len(text)
        return self.room > 0

    def explains(self, clock: str | None, unbuffered: bool) -> bool:
        """Whether an advance of training may have come before the death, or in the moments that a kill takes."""
        if clock is None or self.clock is None:
            self.frames += unbuffered
            return not self.started_again and (self.announced or self.frames <= _LAST_FRAMES)
        printed = seconds_of(clock)
        later = printed - self.clock
        if printed < _DAY_S:  # it has no date
            later = (later + _DAY_S * 0.75) % _DAY_S - _DAY_S * 0.75
        return later <= (0 if self.started_again else _KILL_WAIT_S)


def by_scheduler(time: str | None, advances: int, kinds: list[str], last_clock: float | None) -> Death:
    """The death that a scheduler announces. Its time is of no use where the job's clock is in a later zone."""
    clock = seconds_of(time) if time and re.fullmatch(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d", time) else None
    if clock and last_clock and last_clock > clock + _KILL_WAIT_S:
        clock = None
    return Death(advances, _SCHEDULER_BUFFERS, list(kinds), announced=True, clock=clock)


def by_launcher(earlier: Death | None, advances: int, kinds: list[str], of_an_error: bool) -> Death | None:
    """The death that a launcher or a shell announces. An exit status `of_an_error` confirms the exception before it."""
    if earlier and (earlier.sure or of_an_error or not earlier.may_be_caught):
        return replace(earlier, sure=True, may_be_caught=False, announced=True)
    # A job that never trained has nothing to flush: what follows is another launch.
    return Death(advances, _PYTHON_BUFFERS, list(kinds), announced=True) if advances else None


def by_abort(advances: int, kinds: list[str], silent: bool) -> Death:
    """The death that native code's last words suggest. `silent` says that the script had yet to show a word."""
    return Death(advances, _PYTHON_BUFFERS, list(kinds), sure=False, likely=silent and not advances)


def by_exception(earlier: Death | None, traceback: Traceback, advances: int, kinds: list[str]) -> Death | None:
    """The death that a traceback shows or suggests, if it came up through the whole of a program that was training."""
    if traceback.exception.endswith(_OF_A_LAUNCHER) and ends_a_program(traceback):
        return by_launcher(earlier, advances, kinds, of_an_error=True)
    if earlier and earlier.sure:
        return earlier
    sure = ends_a_program(traceback)
    in_loop = traceback.exception not in _AT_START_UP and any(
        re.search(_IN_THE_LOOP, frame.function) for frame in traceback.frames
    )
    if (sure or traceback.uncaught) and (in_loop or advances):
        # No handler lets a loop go on that has raised in its own head, and few meet their error at the first step.
        likely = not advances or bool(re.match(r"for .* in |while ", traceback.frames[0].source))
        likely = likely and not re.search(OF_A_MISHAP, traceback.intro)
        return Death(advances, _PYTHON_BUFFERS, list(kinds), sure=sure, may_be_caught=not sure, likely=likely)
    return None


def ends_a_program(traceback: Traceback) -> bool:
    """Whether its outermost frame runs a whole program, unlike a loop at the top of a script that catches errors."""
    if not traceback.frames:
        return False
    outermost = traceback.frames[0]
    if outermost.function != "<module>":
        return outermost.function == "_run_module_as_main" or _HYDRA in traceback.intro
    calls_main = len(traceback.frames) > 1 and traceback.frames[1].function == "main"
    whole = re.match(_PROGRAM, outermost.source) and not re.search(r"train\(.*\b(epoch|batch|step)\b", outermost.source)
    return calls_main or bool(whole or re.search(_LAST_RESORT, traceback.evidence.text))
