"""The trials of a sweep, from the lines that the framework files give for the marker `trial`."""

from dataclasses import field
from typing import Literal

from babysit.frozen import mutable, replace
from babysit.logs.attempts.attempt import AttemptState
from babysit.logs.line.prefixes import seconds_of
from babysit.model.framework import TRIAL_EVENTS
from babysit.model.log import Evidence, Trial

_FIRST_KEPT = 20
_MOST_KEPT = 100
_LONGEST_QUOTE = 200
_OUTCOMES: dict[str, Literal["complete", "failed", "pruned"]] = {"failed": "failed", "pruned": "pruned"}

Turn = Literal["began", "ended soundly"]


@mutable
class Trials:
    """The trials so far. Where a sweep's agent prints no numbers, its runs are numbered as they begin."""

    ended: list[Trial] = field(default_factory=list)
    running: int | None = None  # the number given to the run that an agent started last
    as_command: bool = False  # the agent spawns a process for each run, and says when it ends but not how
    any_trained: bool = False

    def take(
        self, groups: dict[str, str | None], clock: float | None, evidence: Evidence, attempt: AttemptState
    ) -> Turn | None:
        """Records a trial's start or end, and returns whether one began, ended soundly, or neither (None).

        `groups` are those of the marker `trial`. The one that took part in the match names the event.
        """
        event = next((name for name in TRIAL_EVENTS if groups.get(name)), "")
        quote = replace(evidence, text=evidence.text[:_LONGEST_QUOTE])
        last = self.ended[-1].number if self.ended else -1
        if printed := groups.get("number"):
            if int(printed) == last:
                return None
            outcome = _OUTCOMES.get(event, "complete")
            self._record(Trial(number=int(printed), outcome=outcome, ended=clock, evidence=quote))
            return None if event == "failed" else "ended soundly"
        if stamp := groups.get("stamp"):
            self._date_last(stamp)
        elif event in ("began", "spawned"):
            if self.running is not None and self.running != last:
                self._end_run(self.running, clock, quote, attempt, failed=False)
            self.running = self.ended[-1].number + 1 if self.ended else 0
            self.as_command = event == "spawned"
            return "began"
        elif self.running is not None and self._ends_a_run(event):
            self._end_run(self.running, clock, quote, attempt, failed=event in ("failed", "gave_up"))
        elif self.running is None and event in ("reaped", "failed"):  # the log was cut at the top
            self._end_run(last + 1, clock, quote, attempt, failed=event == "failed")
        return None

    def _ends_a_run(self, event: str) -> bool:
        """Where each run is a process, the run's own last words may come from an orphan."""
        return event in ("reaped", "gave_up") if self.as_command else event != "gave_up"

    def _end_run(self, number: int, clock: float | None, quote: Evidence, attempt: AttemptState, failed: bool) -> None:
        error = attempt.fatal_error()
        never_trained = self.as_command and self.any_trained and not attempt.advances
        self.any_trained |= attempt.advances > 0
        if self.ended and self.ended[-1].number == number:
            self.ended.pop()  # a later line knows better
        failed = failed or never_trained or error is not None
        outcome: Literal["failed", "complete"] = "failed" if failed else "complete"
        self._record(Trial(number=number, outcome=outcome, ended=clock, evidence=quote, error=error))

    def _date_last(self, stamp: str) -> None:
        """A run's folder is named for when it began, which is when the one before it ended."""
        if self.ended and self.ended[-1].ended is None and self.ended[-1].number + 1 == self.running:
            day, time = f"{stamp[:4]}-{stamp[4:6]}-{stamp[6:8]}", f"{stamp[9:11]}:{stamp[11:13]}:{stamp[13:]}"
            self.ended[-1] = replace(self.ended[-1], ended=seconds_of(f"{day} {time}"))

    def _record(self, trial: Trial) -> None:
        self.ended.append(trial)
        if len(self.ended) > _MOST_KEPT:
            del self.ended[_FIRST_KEPT]
