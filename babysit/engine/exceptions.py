"""Which of a run's tracebacks matter. Rules use these as filters, and give them the patterns to go by."""

from collections.abc import Iterable, Mapping
from itertools import dropwhile
from typing import Any

from babysit.engine.matching import is_matching, lines_after
from babysit.frozen import frozen, replace
from babysit.model.hook import Uncaught
from babysit.model.log import CHAINED, Frame, Hit, Traceback
from babysit.model.snapshot import Run

_LINES_BELOW_A_FRAME = 5


def outcomes(tracebacks: Iterable[Traceback]) -> list[Traceback]:
    """The last exception of each chain, with the line that introduced the chain and the exception that began it."""
    chains: list[Traceback] = []
    for traceback in tracebacks:
        same_rank = [at for at, earlier in enumerate(chains) if earlier.rank == traceback.rank]
        if same_rank and CHAINED in traceback.intro:
            before = chains[same_rank[-1]]
            root = before.root_cause or f"{before.exception.rpartition('.')[2]}: {before.message}".rstrip(": ")
            chains[same_rank[-1]] = replace(traceback, intro=before.intro, root_cause=root)
        else:
            chains.append(traceback)
    return chains


def begun_after(tracebacks: Iterable[Traceback], hit: Hit) -> list[Traceback]:
    """The chains that began later in the file than a hit last matched."""
    ours = hit.evidence
    later = (t for t in tracebacks if t.evidence.file == ours.file and (t.evidence.line or 0) > (ours.line or 0))
    return list(dropwhile(lambda traceback: CHAINED in traceback.intro, later))


def is_entered_by(traceback: Traceback, pattern: str) -> bool:
    """Whether the outermost frame's function matches, which tells who caught the exception."""
    return bool(traceback.frames) and is_matching(traceback.frames[0].function, pattern)


def is_raised_by(traceback: Traceback | None, pattern: str) -> bool:
    """Whether the innermost frame's line of code matches."""
    return bool(traceback and traceback.frames and is_matching(traceback.frames[-1].source, pattern))


@frozen
class Blame:
    """A run's exceptions, sorted by how much they explain."""

    errors: list[Traceback]  # all that Python or a library did not merely print in passing
    own: list[Traceback]  # those that are no reaction to another process
    uncaught: list[Traceback]  # of its own
    error: Traceback | Uncaught | None  # the one to name
    frame: Frame | None  # of the user's code in that
    root: str | None  # the exception that began its chain, where that says more
    unlogged: bool  # only the hook saw it
    in_thread: bool  # it ended a thread that the job waits for


def blame(run: Run, thread: Hit | None, params: Mapping[str, Any]) -> Blame:
    """Sorts a run's exceptions by the `params` of the rule `traceback`. `thread` is the notice that a thread died."""
    raised = [one for one in outcomes(run.final_tracebacks) if not is_matching(one.intro, params["aside_after"])]
    in_thread = _awaited_thread(run, thread, params)
    errors = [
        one
        for one in raised
        if not is_entered_by(one, params["aside_in"]) and not is_matching(one.evidence.text, params["aside_says"])
    ] or in_thread
    own = _own(errors, raised, params)
    uncaught = [one for one in own if one.uncaught]
    logged = next(iter(uncaught or own or errors), None)
    error = logged or run.hook.uncaught
    says_more = logged is not None and logged.root_cause.partition(":")[2].strip() not in logged.message
    return Blame(
        errors=errors,
        own=own,
        uncaught=uncaught,
        error=error,
        frame=error.user_frame if error else None,
        root=logged.root_cause if logged and says_more else None,
        unlogged=error is not logged,
        in_thread=bool(in_thread),
    )


def _awaited_thread(run: Run, notice: Hit | None, params: Mapping[str, Any]) -> list[Traceback]:
    """The last traceback, if it ended a thread in the user's code and the job hung soon after."""
    if not (notice and notice.advances_after <= params["backlog"] and run.hung):
        return []
    return [
        one
        for one in run.attempt.tracebacks[-1:]
        if is_entered_by(one, "^_bootstrap_inner$") and one.user_frame
        if not is_matching(one.exception, params["passing"]) and not is_matching(one.exception, params["reaction"])
    ]


def _own(errors: list[Traceback], raised: list[Traceback], params: Mapping[str, Any]) -> list[Traceback]:
    """Where one error points to an earlier one, that counts even if it ended only a thread."""
    pointers = [one for one in errors if is_matching(one.message, params["points_up"])]
    pool = [one for one in raised if not is_matching(one.message, params["points_up"])] if pointers else errors
    return [
        one
        for one in pool
        if not is_matching(one.exception, params["reaction"]) and not is_matching(one.message, params["reaction_says"])
    ] or [one for one in pointers if not is_matching(one.exception, params["reaction"])]


def lacks_traceback_after(run: Run, hit: Hit | None) -> bool:
    """Whether the log has no whole traceback, or none that ends at or after the hit."""
    tracebacks = run.attempt.tracebacks
    return not tracebacks or (hit is not None and (tracebacks[-1].evidence.line or 0) < (hit.evidence.line or 0))


def ends_in_bare_error(run: Run, frame: Hit | None, complaint: Hit | None, raised: str) -> bool:
    """Whether a dead job's log has no whole traceback, but ends in an error.

    That is a line matching `raised` just below a `frame`, or a `complaint` that does not say the job goes on.
    """
    if not run.ended_early or run.attempt.tracebacks:
        return False
    if 0 < lines_after(run, frame) <= _LINES_BELOW_A_FRAME and is_matching(run.last_text, raised):
        return True
    is_last = complaint is not None and complaint.evidence == run.attempt.last_words
    return is_last and not run.job.exit_code and not is_matching(run.last_text, "(?i)skip|retry|ignor|continu")


def unanswered_question(run: Run, ended: str, asks: str, asks_in: str) -> Traceback | None:
    """The traceback of a prompt or a debugger that got no input.

    Python's own say so. Else the last counts if its exception matches `ended`, and its innermost line `asks` or that
    line's file `asks_in`.
    """
    errors = run.final_tracebacks
    found = [one for one in errors if "EOF when reading a line" in one.message]
    found += [one for one in errors if "BdbQuit" in one.exception]
    found += [
        one
        for one in errors[-1:]
        if is_matching(one.exception, ended) and one.frames
        if is_raised_by(one, asks) or is_matching(one.frames[-1].file, asks_in)
    ]
    return next(iter(found), None)
