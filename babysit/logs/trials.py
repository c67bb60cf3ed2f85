"""The trials of a sweep, from the lines of Optuna and of a W&B agent."""

from dataclasses import dataclass, field

from babysit.model.log import Evidence, Trial

_FIRST_KEPT = 20
_MOST_KEPT = 100


@dataclass
class Trials:
    ended: list[Trial] = field(default_factory=list)
    running: bool = False  # an agent has started a run whose end is still to come

    def take(self, groups: dict[str, str | None], clock: float | None, evidence: Evidence) -> bool:
        """Whether a trial came to a sound end."""
        word, printed = groups["outcome"], groups.get("number")
        was_running, self.running = self.running, word == "Starting"
        if word in ("Starting", "Finished") and not was_running:
            return False
        last = self.ended[-1].number if self.ended else -1
        number = int(printed) if printed else last + 1
        if number == last:
            return False
        failed = word in ("failed", "errored")
        self.ended.append(
            Trial(
                number=number,
                outcome="failed" if failed else "pruned" if word == "pruned" else "complete",
                ended=clock,
                evidence=Evidence(file=evidence.file, line=evidence.line, text=evidence.text[:200]),
            )
        )
        if len(self.ended) > _MOST_KEPT:
            del self.ended[_FIRST_KEPT]
        # An agent moves on whatever became of the run.
        return not failed and printed is not None
