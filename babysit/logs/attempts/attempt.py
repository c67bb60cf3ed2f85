"""One attempt while it is being read."""

import re
from dataclasses import field

from babysit.frozen import mutable, replace
from babysit.logs.attempts.caught import is_actor
from babysit.logs.attempts.deaths import Death
from babysit.logs.attempts.pace import LoggedPace
from babysit.logs.attempts.progress import BarFrame, ProgressTracker
from babysit.logs.attempts.readings import Readings
from babysit.logs.attempts.tracebacks import OPENING, Tracebacks
from babysit.logs.line.literals import letters_of
from babysit.logs.line.markers import MARKERS
from babysit.model.framework import TRACKER_MARKERS
from babysit.model.log import Attempt, DoubtfulEnd, EarlierAttempt, Evidence, Hit, Progress, Series, Traceback

_EARLIER_POINTS = 30
STRAGGLERS = 2  # steps that other ranks may still print after one has failed
_BUFFERED_LINES = 500
_FOLLOWING_LINES = 8
_LONGEST_FOLLOWING = 1500
# As `[640/60000 (1%)]` does, and a bar whose unit is not the iteration.
_COUNTS_SAMPLES = r"\d/\d+ \(\s*[\d.]+%\)\]|\[\d\d:[^\]]*?\d ?(?:(?!it|b[ia]|step|s/)[a-zA-Z]+/s|s/(?!it|ba|step)[a-z])"
_MARKERS_OF_A_START = ("resumed", "run_dir", "batch_size", *TRACKER_MARKERS)


@mutable
class AttemptState:
    """The progress, readings, matches and tracebacks of one attempt so far."""

    number: int = 1
    first_line: int = 1
    launch_id: str | None = None
    tracker: ProgressTracker = field(default_factory=ProgressTracker)
    readings: Readings = field(default_factory=Readings)
    tracebacks: Tracebacks = field(default_factory=Tracebacks)
    hits: dict[str, tuple[Hit, int]] = field(default_factory=dict)  # with the advances at the time
    following: dict[str, tuple[int, str | None]] = field(default_factory=dict)  # lines to collect, and the hit's rank
    survived: list[str] = field(default_factory=list)  # hits that a Ray worker has printed before, and trained on
    death: Death | None = None
    first_progress: Progress | None = None  # at the first loss
    first_move: Progress = Progress()
    advances: int = 0
    activity: int = 0
    last_advance: Evidence | None = None
    training_kinds: list[str] = field(default_factory=list)  # of the lines that have held a training loss
    finite_losses: dict[str, int] = field(default_factory=dict)  # by how the line opens; "" with a counter or bar
    under_heading: int = 0  # lines for which a heading such as `Validation:` still holds
    evaluated_at: int = -1  # the advances at the latest line of evaluation
    false_ending: str | None = None  # a line that said "finished", after which training went on
    done_too_soon: bool = False  # it has said "done" in the middle of training
    other_bar: tuple[int, int | None] | None = None
    bar_times: tuple[float, float] | None = None  # elapsed and left, on the training bar
    paces: dict[str, LoggedPace] = field(default_factory=dict)
    # Since training last advanced:
    alarmed: bool = False  # a rule's pattern matched
    failed: bool = False  # there was a traceback
    redraws: int = 0  # frames that a closing bar may still draw
    stragglers: int = 0  # readings that other ranks may still print
    flushing: int = 0  # lines that other ranks may yet flush from their buffers as they die

    @property
    def sure_death(self) -> Death | None:
        return self.death if self.death and self.death.sure else None

    def take_hit(self, key: str, groups: dict[str, str | None], evidence: Evidence, rank: str | None = None) -> None:
        """Records that the pattern or marker `key` matched a line."""
        before, advances = self.hits.get(key, (None, -1))
        if key == "finished" and before and advances < self.advances:
            self.false_ending = before.evidence.text
        if before and advances < self.advances and is_actor(rank) and key not in self.survived:
            self.survived += [key] if letters_of(before.evidence.text) == letters_of(evidence.text) else []
        if key == "done" and before and 0 < advances < self.advances:
            self.done_too_soon = True
        counter_state = self.tracker.stepper()
        hit = Hit(
            evidence=evidence,
            groups=groups,
            count=before.count + 1 if before else 1,
            first=before.first if before and advances == self.advances else evidence,
            epoch=self.tracker.epoch,
            step=counter_state.at if counter_state else None,
        )
        self.hits[key] = hit, self.advances
        if key not in MARKERS:
            self.following[key] = _FOLLOWING_LINES, rank

    def follow(self, text: str, rank: str | None) -> None:
        """Adds a line to the text that follows each recent hit, until training advances."""
        for key, (left, own_rank) in list(self.following.items()):
            hit, at = self.hits[key]
            if at == self.advances:
                following = f"{hit.following} {text.strip()}".lstrip()[:_LONGEST_FOLLOWING]
                next_line = hit.next_line or (text.strip()[:_LONGEST_FOLLOWING] if rank == own_rank else "")
                self.hits[key] = replace(hit, following=following, next_line=next_line), at
            self.following[key] = left - 1, own_rank
            if left == 1 or at != self.advances:
                del self.following[key]

    def just_said(self, marker: str) -> bool:
        """Whether the marker has matched since training last advanced."""
        return marker in self.hits and self.hits[marker][1] == self.advances

    def fatal_error(self) -> str | None:
        """The exception that training ended with, unless it had reached its end before."""
        if not self.failed or self.just_said("finished") or (self.advances and self._is_at_total(self.progress())):
            return None
        raised = [found for found in self._dated_tracebacks() if not (found.trained_after or "ignored" in found.intro)]
        return f"{raised[-1].exception}: {raised[-1].message}".rstrip(": ")[:200] if raised else None

    def alarm(self, traceback: bool, ranked: bool) -> None:
        """Notes a rule's match or a traceback, and how much late output is then not to count as training."""
        if not self.alarmed:
            self.redraws = 1
        if ranked and traceback and not self.failed:
            self.stragglers, self.flushing = STRAGGLERS, _BUFFERED_LINES
        self.alarmed, self.failed = True, self.failed or traceback

    def advance(self, evidence: Evidence, on_bar: bool) -> None:
        """Counts a move of training, unless it is only the last output of a job that has just failed or ended."""
        self.activity += 1
        if self.stragglers or self.flushing or (on_bar and self.redraws):
            self.stragglers, self.redraws = max(self.stragglers - 1, 0), 0
            self.flushing = max(self.flushing - 1, 0)
            if self.advances:
                return
            # A bar that is drawn only on closing still shows that there was training, before the end.
            self.hits = {key: (hit, 1) for key, (hit, _) in self.hits.items()}
            self.tracebacks.found = [(traceback, 1) for traceback, _ in self.tracebacks.found]
        else:
            self.alarmed, self.failed, self.redraws = False, False, 0
        self.advances += 1
        self.last_advance = evidence

    def take_other_frame(self, frame: BarFrame) -> None:
        """Counts the movement of a bar other than the training bar as activity."""
        if self.other_bar != (frame.at, frame.total):
            self.other_bar = frame.at, frame.total
            self.activity += 1

    def take_time(self, name: str, clock: float, count: float, skipped: bool) -> None:
        """Adds a reading of a clock and a counter to the pace called `name`."""
        if name not in self.paces:
            self.paces[name] = LoggedPace()
        self.paces[name].take(clock, count, skipped)

    def successor(self, line: int) -> "AttemptState":
        """The attempt that is found to have begun, with what was said at its start."""
        after = AttemptState(self.number + 1, line, self.launch_id)
        after.tracker.planned_epochs = self.tracker.planned_epochs
        after.tracker.planned_steps = self.tracker.planned_steps
        after.hits = {key: (self.hits[key][0], 0) for key in _MARKERS_OF_A_START if self.just_said(key)}
        if "study" in self.hits:
            after.hits["study"] = self.hits["study"][0], 0
        return after

    def progress(self) -> Progress:
        """Where training stands, by the counters read so far."""
        tracker, counter_state = self.tracker, self.tracker.stepper()
        max_epochs, max_steps = tracker.totals()
        if counter_state is None and tracker.epoch is None and self.just_said("finished"):
            counter_state = tracker.bar  # a short run may print no loss, which would have vouched for its bar
        progress = Progress(
            epoch=tracker.epoch,
            max_epochs=max_epochs,
            step=counter_state.at if counter_state else None,
            max_steps=max_steps,
        )
        return replace(progress, eta_s=self._eta(progress))

    def _eta(self, progress: Progress) -> float | None:
        tracker = self.tracker
        if self.bar_times and tracker.bar_is_global:
            return self.bar_times[1]
        per_step, per_epoch = (self.paces[name].recent() if name in self.paces else None for name in ("step", "epoch"))
        if per_step and progress.step is not None and progress.max_steps:
            return max(progress.max_steps - progress.step, 0) * per_step
        if progress.epoch is None or not progress.max_epochs:
            return None
        epochs_left = max(progress.max_epochs - progress.epoch, 0)
        if per_epoch:
            return epochs_left * per_epoch
        if self.bar_times and tracker.bar and tracker.bar.total == progress.max_epochs:
            return self.bar_times[1]
        return self.bar_times[1] + epochs_left * sum(self.bar_times) if self.bar_times else None

    def freeze(self, last_line: int) -> Attempt:
        """Returns the attempt so far as an immutable `Attempt`."""
        now = self.advances
        hits = {key: self._dated_hit(key, hit, at) for key, (hit, at) in self.hits.items()}
        progress = self.progress()
        self._settle_ending(hits, progress)
        timed = next((name for name in ("step", "bar", "epoch") if name in self.paces and self.paces[name].marks), None)
        gaps = [pace.longest_gap for name, pace in self.paces.items() if name in ("any", "bar")]
        train_loss, eval_loss = self.readings.train_loss() if now else None, self.readings.eval_loss()
        return Attempt(
            number=self.number,
            first_line=self.first_line,
            last_line=last_line,
            launch_id=self.launch_id,
            progress=progress,
            first_progress=self._first(progress),
            batches=self._batches(),
            advances=now,
            activity=self.activity,
            last_advance=self.last_advance,
            series=self.readings.freeze(),
            train_loss_name=train_loss.name if train_loss else None,
            eval_loss_name=eval_loss.name if eval_loss else None,
            hits={key: hit for key, hit in hits.items() if key not in MARKERS},
            markers={key: hit for key, hit in hits.items() if key in MARKERS},
            tracebacks=self._dated_tracebacks(),
            pace=self.paces[timed].points() if timed else (),
            pace_unit="epoch" if timed == "epoch" else "step",
            longest_gap_s=max((gap for gap in gaps if gap is not None), default=None),
            within_epoch=self._is_within_epoch(),
            doubtful_end=self._doubtful_end(),
        )

    def _doubtful_end(self) -> DoubtfulEnd | None:
        if not self.death or self.death.sure or self.death.advances == self.advances:
            return None
        dead = replace(self, death=replace(self.death, sure=True)).freeze(0)
        hits = {key: hit for key, hit in dead.hits.items() if not hit.trained_after}
        return DoubtfulEnd(
            likely=self.death.likely,
            hits=hits,
            tracebacks=tuple(one for one in dead.tracebacks if not one.trained_after),
        )

    def _is_within_epoch(self) -> bool:
        """A bar is not always drawn at its end, so it must be well short of it, with no evaluation since."""
        bar = self.tracker.bar
        if bar is None or not (bar.trusted and bar.total) or bar.epoch != self.tracker.epoch or self.tracker.fractional:
            return False
        return bar.at < 0.9 * bar.total - 1 and self.evaluated_at != self.advances

    def _is_last_words(self, at: int) -> bool:
        """Whether all training that is printed after this many advances may have come before the job's death."""
        return at >= (death.advances if (death := self.sure_death) else self.advances)

    def _dated_hit(self, key: str, hit: Hit, at: int) -> Hit:
        since = self.advances - at
        if key in MARKERS or not self._is_last_words(at):
            return replace(hit, trained_after=since > 0, advances_after=since)
        lines = (hit.first or hit.evidence).text, hit.evidence.text
        routine = all(self.tracebacks.caught.excuses(line, OPENING in line, at) for line in lines)
        routine = routine or (key in self.survived and not (self.failed or self.sure_death or OPENING in lines[1]))
        return replace(hit, trained_after=routine, late_advances=since)

    def _dated_tracebacks(self) -> tuple[Traceback, ...]:
        return tuple(
            replace(found, late_advances=self.advances - at)
            if self._is_last_words(at)
            else replace(found, trained_after=True)
            for found, at in self.tracebacks.found
        )

    def _batches(self) -> int | None:
        text = self.last_advance.text if self.last_advance else ""
        batches = self.tracker.batches() if text else None
        return None if batches is None or re.search(_COUNTS_SAMPLES, text) else batches

    def _first(self, now: Progress) -> Progress:
        """What looked like a global step may since have turned out to count one epoch's batches."""
        first = self.first_progress or self.first_move
        if first.step is not None and now.step is None:
            return Progress(epoch=self.tracker.first_epoch, max_epochs=now.max_epochs)
        return first

    def _is_at_total(self, progress: Progress) -> bool | None:
        if progress.step is not None and progress.max_steps:
            return progress.step >= progress.max_steps * 0.98
        if progress.epoch is not None and progress.max_epochs:
            return progress.epoch + (self.tracker.first_epoch == 0) >= progress.max_epochs
        return None

    def _settle_ending(self, hits: dict[str, Hit], progress: Progress) -> None:
        """A bare "Done" may mean that training has finished, and a "finished" that every epoch prints does not."""
        done, finished = hits.pop("done", None), hits["finished"] if self.just_said("finished") else None
        if done and self._means_the_end(done, progress):
            hits["finished"] = finished or done
        elif finished and self._is_said_each_time(finished) and not self._is_at_total(progress):
            del hits["finished"]

    def _means_the_end(self, done: Hit, progress: Progress) -> bool:
        if done.trained_after or not self.advances or self.failed or self.sure_death:
            return False
        at_total = self._is_at_total(progress)
        return (
            not self.done_too_soon and bool(self.training_kinds or self.readings.has_reward or self.evaluated_at > 0)
            if at_total is None
            else at_total
        )

    def _is_said_each_time(self, finished: Hit) -> bool:
        return self.false_ending is not None and letters_of(self.false_ending) == letters_of(finished.evidence.text)

    def summarise(self) -> EarlierAttempt:
        """Returns the little that is kept of this attempt once a later one has begun."""
        attempt = self.freeze(0)
        return EarlierAttempt(
            number=self.number,
            first_line=self.first_line,
            progress=attempt.progress,
            advances=self.advances,
            train_loss=attempt.loss and _thinned(attempt.loss),
            hits=tuple(attempt.hits),
            markers=attempt.markers,
            launch_id=self.launch_id,
            first_progress=attempt.first_progress,
            last_hits={key: hit.evidence for key, hit in attempt.hits.items() if not hit.trained_after},
            last_traceback=next((found for found in reversed(attempt.tracebacks) if not found.trained_after), None),
        )


def _thinned(loss: Series) -> Series:
    """Evenly, keeping the last point."""
    stride = len(loss.values) // _EARLIER_POINTS + 1
    kept = slice((len(loss.values) - 1) % stride, None, stride)
    return replace(
        loss,
        values=loss.values[kept],
        steps=loss.steps[kept],
        epochs=loss.epochs[kept],
        lines=loss.lines[kept],
        by_epoch=loss.by_epoch[-_EARLIER_POINTS:],
    )
