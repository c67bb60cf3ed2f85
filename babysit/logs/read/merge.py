"""Joins the files of one run, such as standard output and standard error, into one digest."""

from collections.abc import Iterable

from babysit.frozen import replace
from babysit.logs.attempts.attempt import STRAGGLERS
from babysit.logs.line.literals import letters_of
from babysit.model.log import Attempt, Digest, Evidence, Hit, Progress, Traceback

_MOST_TRACEBACKS = 48


def merge(digests: list[Digest], first_seen: dict[str, int], long_quiet: set[str]) -> Digest:
    """Joins the digests of one run's files into one. The main log comes first.

    Files share no order of lines, so whether training went on after an error in another file is told by
    `first_seen`, which this keeps: the advances when each error was first read. `long_quiet` names the files that
    were last written long before the others.
    """
    launch_id = next((digest.attempt.launch_id for digest in digests if digest.attempt.launch_id), None)
    current = [digest for digest in digests if digest.attempt.launch_id in (launch_id, None)]
    lead = max(current, key=_claim_to_lead)
    attempts = [lead.attempt, *(digest.attempt for digest in current if digest is not lead)]
    advances = sum(attempt.advances for attempt in attempts)
    known = dict(first_seen)
    first_seen.clear()

    def went_on(attempt: Attempt, evidence: Evidence) -> bool:
        key, elsewhere = f"{evidence.file}:{evidence.line}", advances - attempt.advances
        at_first = 0 if evidence.file in long_quiet else elsewhere
        then = first_seen[key] = min(known.get(key, at_first), elsewhere)
        return elsewhere - then > STRAGGLERS * (len(attempts) - 1)

    def joined(kind: str) -> dict[str, Hit]:
        hits: dict[str, Hit] = {}
        for attempt in attempts:
            for key, hit in getattr(attempt, kind).items():
                hit = replace(hit, trained_after=hit.trained_after or went_on(attempt, hit.evidence))
                if key not in hits or (hits[key].trained_after and not hit.trained_after):
                    hits[key] = hit
        return hits

    attempt = replace(
        lead.attempt,
        launch_id=launch_id,
        progress=_filled([attempt.progress for attempt in attempts if attempt.advances] or [lead.attempt.progress]),
        advances=advances,
        activity=sum(attempt.activity for attempt in attempts),
        series={name: series for attempt in reversed(attempts) for name, series in attempt.series.items()},
        eval_loss_name=next((attempt.eval_loss_name for attempt in attempts if attempt.eval_loss_name), None),
        hits=joined("hits"),
        markers=joined("markers"),
        tracebacks=_of_each_kind(
            replace(found, trained_after=found.trained_after or went_on(attempt, found.evidence))
            for attempt in attempts
            for found in attempt.tracebacks
        ),
    )
    if not attempt.pace and (timed := next((other for other in attempts if other.pace), None)):
        attempt = replace(attempt, pace=timed.pace, pace_unit=timed.pace_unit, longest_gap_s=timed.longest_gap_s)
    earlier = lead.earlier or digests[0].earlier
    return Digest(attempt=attempt, earlier=earlier, trials=max((digest.trials for digest in current), key=len))


def _of_each_kind(found: Iterable[Traceback]) -> tuple[Traceback, ...]:
    """Where there are too many, the files that only repeat another's go: one rank's error is among many reactions."""
    tracebacks = list(found)
    if len(tracebacks) <= _MOST_TRACEBACKS:
        return tuple(tracebacks)
    first_files: dict[tuple[str, bytes, bool], str] = {}
    for one in tracebacks:
        first_files.setdefault((one.exception, letters_of(one.message)[:60], one.trained_after), one.evidence.file)
    telling = set(first_files.values())
    kept = [one for one in tracebacks if one.evidence.file in telling]
    return tuple(sorted(kept, key=lambda one: one.trained_after)[:_MOST_TRACEBACKS])


def _claim_to_lead(digest: Digest) -> tuple[bool, bool, bool]:
    """One rank's NaN is the run's."""
    loss = digest.attempt.loss
    return loss is not None, loss is not None and loss.nonfinite_streak > 0, digest.attempt.advances > 0


def _filled(known: list[Progress]) -> Progress:
    """The lead's, with what only another file shows, as where a bar goes to standard error."""
    epochs = next((progress for progress in known if progress.epoch is not None), known[0])
    steps = next((progress for progress in known if progress.step is not None), known[0])
    # Beside whole epochs, a bar that was read without them may be counting one epoch's batches.
    if steps is not epochs and isinstance(epochs.epoch, int):
        return epochs
    return replace(steps, epoch=epochs.epoch, max_epochs=epochs.max_epochs or steps.max_epochs)
