"""Everything that a run writes about its training, read as one digest."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from babysit.logs.prefilter import Patterns
from babysit.logs.reader import LogReader
from babysit.model.config import Reading, RunConfig
from babysit.model.job import Job, Launch
from babysit.model.log import Digest
from babysit.model.recipe import Recipe


class Sources:
    """`saved` is what `save` returned earlier. `shown` gives a path as evidence should name it."""

    def __init__(
        self, patterns: Patterns, reading: Reading, config: RunConfig, saved: Any, shown: Callable[[str], str]
    ) -> None:
        self._reader = LogReader(patterns, reading, saved)
        self._shown = shown

    def save(self) -> Any:
        return self._reader.save()

    def read(
        self, logs: Sequence[str], cwd: Path, job: Job, launch: Launch | None, recipe: Recipe, now: float, alone: bool
    ) -> tuple[Digest, list[str]]:
        """The digest, and every file that went into it, the main log first. `alone`: the project has no other run."""
        digest = self._reader.read({self._shown(log): Path(log) for log in logs}) if logs else Digest()
        return digest, list(logs)
