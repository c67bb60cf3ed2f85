"""One attempt while it is being read."""

import re
from dataclasses import dataclass, field, replace

from babysit.logs.fields import Fields, rises, role_of
from babysit.logs.markers import MARKERS
from babysit.logs.tally import Tally
from babysit.model.log import Attempt, EarlierAttempt, Evidence, Frame, Hit, Progress, Role, Traceback

_MOST_SERIES = 64
_FRAME = re.compile(r'File "(?P<file>[^"]+)", line (?P<line>\d+)(?:, in (?P<function>.+))?')
_EXCEPTION = re.compile(r"^(?:\[rank\d+\]: ?)?(?P<exception>[A-Za-z_][\w.]*)(?:: (?P<message>.*))?$")


@dataclass
class AttemptState:
    number: int = 1
    first_line: int = 1
    launch_id: str | None = None
    progress: Progress = field(default_factory=Progress)
    first_progress: Progress | None = None
    bar: tuple[int, int] | None = None
    advances: int = 0
    last_advance: Evidence | None = None
    tallies: dict[str, Tally] = field(default_factory=dict)
    hits: dict[str, tuple[Hit, int]] = field(default_factory=dict)  # with the advances at the time
    tracebacks: list[tuple[Traceback, int]] = field(default_factory=list)
    frames: list[Frame] | None = None  # of the traceback being read

    def take_hit(self, key: str, groups: dict[str, str | None], evidence: Evidence) -> None:
        before, advances = self.hits.get(key, (None, -1))
        hit = Hit(
            evidence=evidence,
            groups=groups,
            count=before.count + 1 if before else 1,
            first=before.first if before and advances == self.advances else evidence,
            epoch=self.progress.epoch,
            step=self.progress.step,
        )
        self.hits[key] = hit, self.advances

    def take_traceback_line(self, evidence: Evidence) -> bool:
        """Whether the line was part of a traceback."""
        if "Traceback (most recent call last)" in evidence.text:
            self.frames = []
        elif self.frames is None:
            return False
        elif frame := _FRAME.search(evidence.text):
            entry = Frame(file=frame["file"], line=int(frame["line"]), function=frame["function"] or "")
            self.frames = [*self.frames[-100:], entry]
        elif ending := _EXCEPTION.match(evidence.text):
            message, frames = ending["message"] or "", tuple(self.frames)
            traceback = Traceback(exception=ending["exception"], message=message, frames=frames, evidence=evidence)
            self.tracebacks, self.frames = [*self.tracebacks[-7:], (traceback, self.advances)], None
        elif not evidence.text.startswith((" ", "[rank")):
            self.frames = None
            return False
        elif self.frames and not self.frames[-1].source:
            self.frames[-1] = replace(self.frames[-1], source=evidence.text.strip())
        return True

    def take_fields(self, fields: Fields, evidence: Evidence) -> None:
        before = self.progress
        trained = any(role_of(name) == "train_loss" for name in fields.values)
        lagging = not trained and fields.epoch is not None and fields.epoch < (before.epoch or 0)
        if not lagging and (fields.values or fields.bar or fields.max_epochs):
            self.progress = Progress(
                epoch=before.epoch if fields.epoch is None else fields.epoch,
                max_epochs=fields.max_epochs or before.max_epochs,
                step=before.step if fields.step is None else fields.step,
                max_steps=fields.max_steps or before.max_steps,
            )
        if self.progress != before or (fields.bar != self.bar if fields.bar else trained):
            self.advances += 1
            self.last_advance = evidence
        if trained:
            self.first_progress = self.first_progress or self.progress
        self.bar = fields.bar or self.bar
        for name, value in fields.values.items():
            if name not in self.tallies and len(self.tallies) < _MOST_SERIES:
                self.tallies[name] = Tally(name, role_of(name), rises(name))
            if name in self.tallies:
                epoch = self.progress.epoch if fields.epoch is None else fields.epoch
                self.tallies[name].add(value, self.progress.step, epoch, evidence)

    def _latest(self, role: Role) -> str | None:
        tallies = [tally for tally in self.tallies.values() if tally.role == role]
        return max(tallies, key=lambda tally: tally.lines[-1] or 0).name if tallies else None

    def freeze(self, last_line: int) -> Attempt:
        hits = {key: replace(hit, trained_after=at < self.advances) for key, (hit, at) in self.hits.items()}
        return Attempt(
            number=self.number,
            first_line=self.first_line,
            last_line=last_line,
            launch_id=self.launch_id,
            progress=self.progress,
            first_progress=self.first_progress or Progress(),
            advances=self.advances,
            last_advance=self.last_advance,
            series={name: tally.freeze() for name, tally in self.tallies.items()},
            train_loss_name=self._latest("train_loss"),
            eval_loss_name=self._latest("eval_loss"),
            hits={key: hit for key, hit in hits.items() if key not in MARKERS},
            markers={key: hit for key, hit in hits.items() if key in MARKERS},
            tracebacks=tuple(replace(found, trained_after=at < self.advances) for found, at in self.tracebacks),
        )

    def summarise(self) -> EarlierAttempt:
        attempt = self.freeze(0)
        return EarlierAttempt(
            number=self.number,
            first_line=self.first_line,
            progress=self.progress,
            advances=self.advances,
            train_loss=attempt.series.get(attempt.train_loss_name or ""),
            hits=tuple(attempt.hits),
            markers=attempt.markers,
        )
