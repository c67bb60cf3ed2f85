"""The same `babysit run` command, typed again for a run that did not reach its end.

A script with a resume flag runs as it is typed. One without has no way to ask, so there the hook resumes it.
"""

import shutil
from typing import TYPE_CHECKING

from babysit.frozen import replace
from babysit.launch.infer import infer
from babysit.model.config import RunConfig
from babysit.model.job import Launch
from babysit.model.record import RunRecord
from babysit.observe.code import changed_files
from babysit.observe.records import started_afresh
from babysit.recovery.case import Case

if TYPE_CHECKING:
    from babysit.recovery.responder import Responder

NOW = 0  # as `timed_from`: the command has been typed again, and is yet to be acted on


def may_go_on(record: RunRecord, launch: Launch) -> bool:
    """Whether this is the record's command and code, for a script that only the hook can resume. Its job is gone."""
    if not record.handle or record.command != launch.argv or not record.launch or record.launch.cwd != launch.cwd:
        return False
    if record.ended_well and not _ran_out_of_time(record):
        return False
    return infer(launch, RunConfig(), record.options.resume_with).hook_resumes and not changed_files(record.code)


def reopened(record: RunRecord) -> RunRecord:
    """The record for `resume_or_start`. A run that `--max-time` ended counts as only stopped."""
    record = replace(record, timed_from=NOW)
    return replace(record, ended_well=None, stopped_by=record.ended_well) if _ran_out_of_time(record) else record


def resume_or_start(responder: "Responder", case: Case, launch: Launch) -> None:
    """Resumes the run where that is possible. Otherwise it is a new run, as for any other script."""
    record = case.record
    if case.verdict.state != "finished" and case.run.checkpoints:
        case.update(timed_from=case.now)
        responder.restart(case, {})
        if case.record.journal or case.record.handle != record.handle:
            case.notices.append("it goes on from its last checkpoint; `babysit restart --from-scratch` starts it over")
            return
        case.notices.append(f"it starts over, as it cannot be resumed: {case.record.actions[-1].reason}")
    names = ("command", "staged", "options", "on_end", "repairs_allowed", "supervisor")
    kept = {name: getattr(record, name) for name in names}
    case.update(**vars(replace(started_afresh(record), **kept)))
    shutil.rmtree(case.folder.kept, ignore_errors=True)
    responder.start(case, launch)


def _ran_out_of_time(record: RunRecord) -> bool:
    return (record.ended_well or "").startswith("--max-time")
