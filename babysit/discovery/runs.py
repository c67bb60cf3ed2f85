"""Decides which runs a project has: live jobs, remembered runs, and else its newest training log."""

import glob
import os
import re
from collections.abc import Mapping
from fnmatch import fnmatch
from pathlib import Path

from babysit.config.project import Project
from babysit.discovery.neighbours import ended_beside
from babysit.discovery.sample import sample
from babysit.discovery.scope import Scope
from babysit.frozen import frozen, replace
from babysit.jobs.backend import Backend, Search
from babysit.jobs.identity import is_supervised
from babysit.launch.infer import infer
from babysit.logs.files.find import candidate_logs, is_metric_file, modified
from babysit.logs.line.prefilter import Patterns
from babysit.model.config import Config, RunConfig
from babysit.model.errors import NoRunError
from babysit.model.job import Found
from babysit.model.log import Digest
from babysit.model.record import RunRecord
from babysit.state.store import Store

_MOST_SAMPLED = 30
_OUR_OWN_WORDS = (
    r'(# )?(HEALTHY|NEEDS ATTENTION|ACTION TAKEN|RUN COMPLETE|UNKNOWN) \||babysit: |action: |tried: | *> |\{"schema": '
)
_SAME_RUN_S = 0.25  # a file that fell silent together with a run is another output of that run


@frozen
class Target:
    """A run to look at: its id, name and main log, and its live job if one was found."""

    id: str
    name: str
    log: Path
    found: Found | None = None


def config_for(config: Config, root: Path, name: str, log: Path) -> tuple[str, RunConfig]:
    """A run's entry in babysit.yaml: by its name, by its log, or the only entry if that names no log."""
    if name in config.runs:
        return name, config.runs[name]
    for key, entry in config.runs.items():
        if entry.log and fnmatch(str(log), str(Path(glob.escape(str(root)), entry.log))):
            return key, entry
    if len(config.runs) == 1 and not (only := next(iter(config.runs.values()))).log:
        return name, only
    return name, RunConfig()


class Discovery:
    """Finds the runs of one project, and remembers which files have shown training."""

    def __init__(self, project: Project, store: Store, backends: Mapping[str, Backend], patterns: Patterns) -> None:
        self._project = project
        self._store = store
        self._backends = backends
        self._patterns = patterns
        self._unlogged: Found | None = None  # a training job of the last search that writes only to a terminal
        self._samples: dict[Path, tuple[float | None, Digest | None]] = {}

    def targets(self, scope: Scope) -> list[Target]:
        """Returns the runs within a scope. A search raises NoRunError rather than return none."""
        if scope.run_id:
            return self.remembered(scope)
        records = self._store.records()
        live = self._live(scope, records)
        if scope.pid or scope.job_id:
            return self._named(live)
        if scope.logs and not scope.folders:
            targets = [self._for_log(log, live, records) for log in scope.logs]
        else:
            known = [_remembered(record) for record in records if record.id not in {target.id for target in live}]
            live, known = ([t for t in group if self._is_within(t, scope)] for group in (live, known))
            targets = self._current(scope, live, known, {record.id: record for record in records})
            targets += [self._for_log(log, live, records) for log in scope.logs]
        if not targets and (found := self._unlogged) and found.handle.root:
            from babysit.launch.command.parse import default_name

            raise NoRunError(
                f"{default_name(found.launch.argv)} (pid {found.handle.root.pid}) seems to be "
                "training, but its output goes to no file that babysit can read. Name its log or metric file "
                "(`babysit check FILE`), or next time start it with `babysit run --` or `2>&1 | tee train.log`"
            )
        if not targets:
            raise NoRunError(
                f"no training run found in {', '.join(map(str, scope.folders or [scope.root]))}: no process of yours "
                "writes a log there, and no log or metric file shows training. "
                "Name a log (`babysit check FILE`) or start one (`babysit run -- COMMAND`)"
            )
        return _with_distinct_names(list({target.id: target for target in targets}.values()))

    def remembered(self, scope: Scope) -> list[Target]:
        """The run asked for by id, or a whole project's runs that were not seen to end. Reads only `.babysit/`."""
        records = self._store.records()
        if scope.run_id or scope != Scope(root=scope.root):
            return [_remembered(record) for record in records if record.id == scope.run_id]
        return _with_distinct_names([_remembered(r) for r in records if r.handle and not r.ended_at])

    def _named(self, live: list[Target]) -> list[Target]:
        if not live:
            raise NoRunError("that job writes to no log file; name its log too, or start it with `babysit run`")
        return live

    def _live(self, scope: Scope, records: list[RunRecord]) -> list[Target]:
        recorded = [Found(handle=r.handle, launch=r.launch) for r in records if r.handle and r.launch and not r.journal]
        search = Search(root=scope.root, logs=scope.logs, pid=scope.pid, job_id=scope.job_id, recorded=tuple(recorded))
        named = bool(scope.pid or scope.job_id)
        targets: dict[str, Target] = {}
        self._unlogged = None
        for found in [found for backend in self._backends.values() for found in backend.find(search)]:
            if record := next((record for record in records if is_job_of(record, found)), None):
                targets[record.id] = replace(_remembered(record), found=found)
                continue
            if any(Path(found.launch.log).parent == self._store.run(record.id).on_end for record in records):
                continue  # a run's `--on-end` command may well evaluate its model
            logs = [Path(log) for log in (found.launch.log, found.launch.error_log, *found.other_logs) if log]
            logs = [*scope.logs[:1]] if named and scope.logs else logs
            recipe = None if named else infer(found.launch, RunConfig())
            is_run = recipe is None or recipe.trains or recipe.sweep
            rivals = [] if is_run and len(set(logs)) == 1 else logs  # else there is nothing that a reading could decide
            log = next((log for log in rivals if log in scope.logs or self._shows_training(log, strictly=True)), None)
            if log is None and is_run:
                log, self._unlogged = (logs[0], self._unlogged) if logs else (None, found)
            if log:
                target = self._for_log(log, [], records)
                targets.setdefault(target.id, replace(target, found=found))
        return list(targets.values())

    def _for_log(self, log: Path, live: list[Target], records: list[RunRecord]) -> Target:
        for target in (*live, *map(_remembered, records)):
            if target.log == log:
                return target
        name, _ = config_for(self._project.config, self._project.root, log.stem, log)
        return Target(id=self._store.id_for(log), name=name, log=log)

    def _current(
        self, scope: Scope, live: list[Target], known: list[Target], records: dict[str, RunRecord]
    ) -> list[Target]:
        """A run that has ended stays in view until another one starts after its end."""
        starts = [target.found.handle.started_at or 0 for target in live if target.found]
        starts += [records[target.id].began_at or 0 for target in known]
        current = live + [target for target in known if self._is_current(records[target.id], max(starts, default=0))]
        if live or any(self._is_active(records[target.id]) for target in current):
            return current + self._ended_unseen(scope, live, records)
        newest = self._newest_log(scope, records)
        last_write = max((modified(target.log) or 0 for target in current), default=0)
        if newest and current and is_metric_file(newest):
            return current  # a run's metric file is usually newer than its log
        if newest and (modified(newest) or 0) > last_write + _SAME_RUN_S:
            current = [target for target in current if records[target.id].handle]
            current.insert(0, self._for_log(newest, [], list(records.values())))
        return current

    def _ended_unseen(self, scope: Scope, live: list[Target], records: dict[str, RunRecord]) -> list[Target]:
        if not (jobs := [target.found for target in live if target.found and target.found.handle.root]):
            return []
        taken = {Path(log) for r in records.values() for log in (r.log, *r.other_logs, *r.launch_logs)}
        logs = [log for folder in scope.folders or [scope.root] for log in candidate_logs(folder)]
        logs = ended_beside(jobs, logs, taken | {target.log for target in live}, self._sample)
        logs = [log for log in logs if self._shows_training(log) and not self._is_echo(log, records)]
        return [self._for_log(log, [], []) for log in logs]

    def _is_current(self, record: RunRecord, latest_start: float) -> bool:
        if record.unreported or is_supervised(record):
            return True
        written = modified(record.current_log)
        return self._is_active(record) or (written is not None and max(written, record.began_at or 0) >= latest_start)

    def _is_active(self, record: RunRecord) -> bool:
        if record.journal or not record.handle or record.ended_at:
            return record.journal is not None
        return self._backends[record.handle.backend].status(record.handle)[0].state != "gone"

    def _newest_log(self, scope: Scope, records: dict[str, RunRecord]) -> Path | None:
        patterns = [entry.log for entry in self._project.config.runs.values() if entry.log]
        configured = [scope.root / path for pattern in patterns for path in glob.glob(pattern, root_dir=scope.root)]
        if configured and not scope.folders:
            return max(configured, key=lambda log: modified(log) or 0).resolve()
        parts = {Path(log) for record in records.values() for log in (*record.other_logs, *record.launch_logs)}
        logs = [log for folder in scope.folders or [scope.root] for log in candidate_logs(folder) if log not in parts]
        newest = next(
            (log for log in logs[:_MOST_SAMPLED] if self._shows_training(log) and not self._is_echo(log, records)), None
        )
        if newest is None and scope.folders:
            beside = candidate_logs(scope.root)[:_MOST_SAMPLED]
            return next((log for log in beside if self._names_folder(log, scope)), None)
        return newest

    def _is_echo(self, log: Path, records: dict[str, RunRecord]) -> bool:
        """Where the output of `babysit run` itself was redirected to."""
        launch_id = digest.attempt.launch_id if (digest := self._sample(log)) else None
        owners = (record for record in records.values() if record.log != str(log))
        return bool(launch_id) and any(
            os.path.exists(f"{self._store.run(r.id).receipt(launch_id or '')}.start") for r in owners
        )

    def _is_within(self, target: Target, scope: Scope) -> bool:
        if not scope.folders or any(map(target.log.is_relative_to, scope.folders)):
            return True
        words = target.found.launch.argv if target.found else ()
        named = {scope.root / word.rpartition("=")[2] for word in words}
        return bool(named.intersection(scope.folders)) or self._names_folder(target.log, scope)

    def _names_folder(self, log: Path, scope: Scope) -> bool:
        digest = self._sample(log)
        run_dir = digest.marked("run_dir", "path") if digest else None
        return run_dir is not None and any(map((scope.root / run_dir).is_relative_to, scope.folders))

    def _shows_training(self, log: Path, *, strictly: bool = False) -> bool:
        """A log that only shows a failure counts, unless `strictly`: the job may have died before its first step."""
        digest = self._sample(log)
        if digest and digest.attempt.last_advance and re.match(_OUR_OWN_WORDS, digest.attempt.last_advance.text):
            return False
        if digest is None or digest.shows_training:
            return digest is not None
        return not strictly and bool(digest.attempt.hits or (digest.attempt.ending and digest.attempt.ending.failed))

    def _sample(self, log: Path) -> Digest | None:
        """The start and the end of a file, read as a log. Once it has shown training, it is not read again."""
        stamp, digest = self._samples.get(log, (None, None))
        if stamp != modified(log) and not (digest and digest.shows_training):
            digest = sample(log, self._patterns, self._project.config.read)
            self._samples[log] = modified(log), digest
        return digest


def is_job_of(record: RunRecord, found: Found) -> bool:
    """Whether a live job is the recorded run's, by its launch id, root process or job id."""
    launch_id, handle = found.handle.launch_id, record.handle
    if launch_id and launch_id in (record.journal and record.journal.plan.id, handle and handle.launch_id):
        return True
    if handle is None or handle.backend != found.handle.backend:
        return False
    if root := found.handle.root:
        return any((known.pid, known.started) == (root.pid, root.started) for known in handle.processes)
    return found.handle.job_id == handle.job_id


def _remembered(record: RunRecord) -> Target:
    return Target(id=record.id, name=record.name, log=Path(record.current_log))


def _with_distinct_names(targets: list[Target]) -> list[Target]:
    names = [target.name for target in targets]
    places = [(target.log.parent.name, target.log.stem) for target in targets]
    return [
        target
        if names.count(target.name) == 1
        else replace(target, name="/".join(place) if places.count(place) == 1 else target.id)
        for target, place in zip(targets, places, strict=True)
    ]
