"""Whether a line that a rule matched still counts."""

import re

from babysit.engine.quotations import is_quotation
from babysit.frozen import replace
from babysit.model.log import Evidence, Hit
from babysit.model.rule import Rule
from babysit.model.snapshot import Run
from babysit.regexes import compiled

# More than the longest error report, launcher summary and flushed buffer together.
_LONGEST_AFTERMATH = 1000
_LINES_TO_SAY_SO = 3
_AFTER_AN_EXCEPTION, _AFTER_AN_ABORT = (1,), (1, -6, -11, 134, 139)  # exit statuses; a launcher makes any of them 1
_LABEL = r"^\S+|(?<!\S)\S+[:\]](?!\S)|\b[A-Z]{4,}\b"
# How another writer's warning begins on an unfinished line: with no space before it, or after its place, time or tag.
_LATER_WARNING = (
    r"(?P<head>\.py:\d+: \w{0,40}?|\d\d:\d\d:\d\d[^\"=]{0,40}?|[\w.!')\]]\[?|[.!')\]][a-z]{2,20}: )"
    r"(?:WARN(?:ING)?(?=[:\]|]? ?[^\"']{2})|[Ww]arning(?=: ))"
)
_MUCH_TEXT, _LONGEST_MESSAGE, _NEAR = 400, 1000, 60  # characters


def with_its_end_settled(run: Run) -> Run:
    """The run, with a doubtful error as its last words if the job is over and nothing else explains that."""
    attempt, end = run.attempt, run.attempt.doubtful_end
    if end is None or not run.ended_early or run.stopped_by or not (end.likely or run.job.state == "gone"):
        return run
    exited_so = run.job.exit_code in (None, *(_AFTER_AN_EXCEPTION if end.tracebacks else _AFTER_AN_ABORT))
    later = any(not hit.trained_after and "/" not in key for key, hit in attempt.hits.items())
    if later or not exited_so:
        return run
    lines = {one.evidence for one in end.tracebacks}
    tracebacks = (*(one for one in attempt.tracebacks if one.evidence not in lines), *end.tracebacks)
    return replace(run, attempt=replace(attempt, hits=attempt.hits | end.hits, tracebacks=tracebacks))


def standing_hit(rule: Rule, run: Run) -> Hit | None:
    """The rule's hit, unless its lines are excused or the job got past them."""
    hit = run.attempt.hits.get(rule.id)
    if hit and (rule.unless or rule.cause is not None):
        hit = _without_excused_lines(rule, hit)
    if hit and rule.cause is not None and (_trained_on(rule, run, hit) or _ended_a_trial(run, hit)):
        return None
    return hit


def standing_clue(rule: Rule, name: str, run: Run) -> Hit | None:
    """The hit of one of a rule's clues, unless its line only quotes it."""
    hit = run.attempt.hits.get(f"{rule.id}/{name}")
    return None if hit and rule.cause is not None and is_quotation(hit.evidence.text, rule.clues[name]) else hit


def is_outlived(run: Run, error: Evidence) -> bool:
    """Whether the job got past an error without training.

    No training follows the error, yet the job plainly carried on: it said so, came to its end, or wrote on.
    """
    if run.job.exit_code or run.hook.uncaught or error.line is None or error.file != run.log:
        return False
    if any(found.late_advances and not found.trained_after for found in run.attempt.tracebacks):
        return False  # what follows it came out of a buffer
    finished = run.attempt.markers.get("finished")
    if finished and run.short_of_total is False and (finished.evidence.line or 0) > error.line:
        return True
    return _says_it_carries_on(run, error.line) or run.attempt.last_line - error.line > _LONGEST_AFTERMATH


def _says_it_carries_on(run: Run, error_line: int) -> bool:
    """The script caught the latest error, and beside it says that it skips the batch or tries again."""
    said = run.attempt.markers.get("carrying_on")
    if said is None or said.trained_after or said.evidence.file != run.log or run.job.state == "gone":
        return False
    raised = [found for found in run.attempt.tracebacks if not found.trained_after]
    if any(found.uncaught for found in raised):
        return False
    end = max([error_line, *(found.evidence.line or 0 for found in raised)])
    introduced = bool(raised) and raised[-1].evidence.line == end and said.evidence.text[:100] in raised[-1].intro
    return introduced or 0 < (said.evidence.line or 0) - end <= _LINES_TO_SAY_SO


def _without_excused_lines(rule: Rule, hit: Hit) -> Hit | None:
    """The reader keeps the first and the latest match, so those two are what `unless` chooses from."""
    lines = [
        line
        for line in (hit.first or hit.evidence, hit.evidence)
        if not any(compiled(pattern).search(_message_in(line.text, rule)) for pattern in rule.unless)
        and not (rule.cause is not None and is_quotation(line.text, rule.match))
    ]
    if not lines:
        return None
    if lines[-1] is hit.evidence:
        return replace(hit, first=lines[0])
    found = next(filter(None, (compiled(pattern).search(lines[0].text) for pattern in rule.match)), None)
    return replace(hit, evidence=lines[0], groups=found.groupdict() if found else {})


def _message_in(line: str, rule: Rule) -> str:
    """The line, but of much text before the match only the labels, such as `WARNING`, and the sentence under way.

    A level speaks of what follows it, so that of a message glued on after the match is left out.
    """
    if len(line) <= _MUCH_TEXT and "warn" not in line.lower():
        return line
    found = next(filter(None, (compiled(pattern).search(line) for pattern in rule.match)), None)
    if found is None:
        return line
    before, rest = line[: found.start()], re.sub(_LATER_WARNING, r"\g<head>", line[found.start() :])
    if len(before) < _MUCH_TEXT:
        return before + rest
    labels = " ".join(re.findall(_LABEL, before))
    ending = rest[-_NEAR:] if len(rest) < _LONGEST_MESSAGE else ""  # where a handler adds that it skips the batch
    return f"{labels} {before[-_NEAR:].rpartition('. ')[2]}{rest[: len(found[0]) + _NEAR]} {ending}"


def _trained_on(rule: Rule, run: Run, hit: Hit) -> bool:
    winding_down = (not run.job.live or run.job.being_ended) and 0 < hit.advances_after <= rule.grace
    return hit.trained_after and not winding_down


def _ended_a_trial(run: Run, hit: Hit) -> bool:
    """A trial's failure is the sweep's business, as long as the sweep lives or went on to note it."""
    if not run.trials:
        return run.job.live and "study" in run.attempt.markers
    note = run.trials[-1].evidence
    quoted = [found.evidence for found in run.attempt.tracebacks if note.text and note.text[:100] in found.intro]
    end = quoted[-1] if quoted else note
    return run.job.live or (end.file == hit.evidence.file and (end.line or 0) >= (hit.evidence.line or 0))
