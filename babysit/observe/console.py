"""Reads the copy of a job's output that a tracker keeps in its file, as if it were the run's log."""

import io
from typing import BinaryIO, TypeVar

from babysit.frozen import replace
from babysit.logs.read.reader import LogReader
from babysit.metrics.feed import Feed
from babysit.metrics.formats.detect import plain
from babysit.metrics.formats.reader import format_of
from babysit.model.log import Digest, Hit, Progress, Traceback
from babysit.observe.merge import followed_by

_Event = TypeVar("_Event", Hit, Traceback)


def console_of(file: BinaryIO, name: str, reader: LogReader, feed: Feed) -> Digest:
    """What the output in a metric file shows; nothing if it holds none. `feed` has read the file's rows."""
    file = plain(file, name)
    form = format_of(file)
    writes = form.console(file) if form else []
    text = b"".join(written for _, written in writes).replace(b"\0", b"")
    if not text.strip():
        return Digest()
    digest = reader.read_stream(name, io.BytesIO(text))
    # By time, not by place: the last row is filed only as the run closes, which is after its traceback.
    lines_before = sum(written.count(b"\n") for at, written in writes if at < (feed.trained_at or 0))

    def dated(event: _Event) -> _Event:
        if not feed.timed or event.trained_after or (event.evidence.line or 0) > lines_before:
            return event
        return followed_by(event, feed.advances)

    attempt = digest.attempt
    return replace(
        digest,
        attempt=replace(
            attempt,
            progress=_with_fitting_totals(attempt.progress, feed.history.progress),
            hits={key: dated(hit) for key, hit in attempt.hits.items()},
            markers={key: dated(hit) for key, hit in attempt.markers.items()},
            tracebacks=tuple(map(dated, attempt.tracebacks)),
        ),
    )


def _with_fitting_totals(printed: Progress, filed: Progress) -> Progress:
    """A tracker's steps may be calls of `log`, so a printed total counts only where the two counters agree."""

    def differ(one: float | None, other: float | None) -> bool:
        return other is not None and (one is None or abs(one - other) > 1)

    return replace(
        printed,
        max_steps=None if differ(printed.step, filed.step) else printed.max_steps,
        max_epochs=None if differ(printed.epoch, filed.epoch) else printed.max_epochs,
    )
