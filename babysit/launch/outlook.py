"""Says which faults of a job could be repaired, and how, from its recipe. The planner has the last word."""

import textwrap
from typing import Literal

from babysit.frozen import frozen
from babysit.launch.describe import how_to_state_resume, resume_text
from babysit.model.config import RunConfig, knob_entry
from babysit.model.recipe import Recipe

Answer = Literal["yes", "maybe", "no"]

_AS_KILL = "as for a kill"
_ADD_LINES = "Add lines like those below"
_OR_START_OVER = "`--allow from-scratch` lets it start over"
RESUME_CODE = """\
start = 0
if os.path.exists("checkpoint.pt"):
    state = torch.load("checkpoint.pt")
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    start = state["epoch"] + 1
for epoch in range(start, epochs):
    ...  # train as before
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, "checkpoint.pt")
"""
_BATCH_FLAG_CODE = 'parser.add_argument("--batch_size", type=int, default=...)'


@frozen
class Prospect:
    answer: Answer
    how: str  # or why not
    remedy: str = ""  # the smallest thing that would make it a yes


def outlook(recipe: Recipe, config: RunConfig, name: str) -> dict[str, Prospect]:
    """The prospect of each common fault."""
    kill = _resuming(recipe, config, name)
    hang = Prospect(answer=kill.answer, how="it is stopped, then as after a kill" if kill.answer != "no" else _AS_KILL)
    return {
        "NaN": _nan(recipe, config, kill),
        "out of memory": _memory(recipe, config, name, kill),
        "a kill": kill,
        "a hang": hang,
    }


def in_full(recipe: Recipe, config: RunConfig, name: str) -> str:
    """A row for each fault, and the code to add where the script cannot resume."""
    rows, prospects = [], outlook(recipe, config, name)
    for fault, prospect in prospects.items():
        rows.append(f"{fault:<15}{prospect.answer:<7}{prospect.how}")
        rows += [f"{'':<22}{line}" for line in prospect.remedy.splitlines()]
    if prospects["a kill"].remedy.startswith(_ADD_LINES):
        rows += ["", textwrap.indent(RESUME_CODE, "    ").rstrip()]
    return "\n".join(rows)


def in_brief(recipe: Recipe, config: RunConfig, name: str) -> str:
    """One line, for the start of a run."""
    prospects = outlook(recipe, config, name)
    parts = []
    for answer, words in (("yes", "can repair"), ("maybe", "may be able to repair"), ("no", "cannot repair")):
        if faults := [fault for fault, prospect in prospects.items() if prospect.answer == answer]:
            parts.append(f"{words} {', '.join(faults)}")
    refused = [prospects[fault] for fault in ("a kill", "out of memory", "NaN") if prospects[fault].answer == "no"]
    why = recipe.fault or (refused and refused[0].how)
    return "; ".join(parts) + (f": {why}. `babysit run --dry-run` says what would help" if why else "")


def _forbidden(config: RunConfig, word: str) -> Prospect | None:
    if word in config.allow:
        return None
    return Prospect(answer="no", how=f"`allow` in babysit.yaml lacks `{word}`", remedy=f"Add `--allow {word}`.")


def _resuming(recipe: Recipe, config: RunConfig, name: str) -> Prospect:
    if forbidden := _forbidden(config, "restart"):
        return forbidden
    if recipe.task_runner:
        return Prospect(answer="maybe", how=f"if the Python script that {recipe.task_runner} starts can resume")
    if recipe.sweep and not (recipe.trains and recipe.resume):
        if recipe.sweep.saved is False:
            return Prospect(answer="no", how="the sweep keeps its trials in memory", remedy="Give the study a storage.")
        return Prospect(answer="yes" if recipe.sweep.saved else "maybe", how="the sweep goes on from its stored trials")
    resume = recipe.resume
    if recipe.hook_resumes and recipe.trainer:
        limit = "" if recipe.trainer.once else "; in its first training only"
        how = f"{recipe.trainer.name} is told to resume, once it has saved a checkpoint{limit}"
        if recipe.saves_checkpoints:
            return Prospect(answer="yes", how=how)
        return Prospect(answer="maybe", how=how, remedy="No save was found in the script. Have it save now and then.")
    if resume and recipe.saves_checkpoints is not False:
        how = f"with `{resume_text(resume)}`" if resume.words else "and picks up its last checkpoint by itself"
        return Prospect(answer="yes", how=f"it is started again {how}")
    if "from-scratch" in config.allow and not recipe.continues:
        return Prospect(answer="yes", how="it starts over, and its earlier outputs are kept")
    return _not_resumable(recipe, name)


def _not_resumable(recipe: Recipe, name: str) -> Prospect:
    if recipe.cannot_resume:
        return Prospect(
            answer="no", how=recipe.cannot_resume, remedy=f"Train one model a command, or {_OR_START_OVER}."
        )
    if recipe.unidentified:
        return Prospect(answer="no", how=recipe.unidentified.replace("{run}", name))
    stated = f"{how_to_state_resume(name)}."
    if recipe.fault or not recipe.script:
        return Prospect(answer="no", how=recipe.fault or "babysit cannot tell how this program resumes", remedy=stated)
    if recipe.trainer or recipe.resume:
        remedy = f"Have it save one now and then, or {_OR_START_OVER}."
        return Prospect(answer="no", how="the script seems to save no checkpoints", remedy=remedy)
    lines = _ADD_LINES if recipe.uses_torch is not False else "Have it save its state, and load that when it starts"
    return Prospect(answer="no", how="the script has no way to resume", remedy=f"{lines}, or {_OR_START_OVER}.")


def _nan(recipe: Recipe, config: RunConfig, kill: Prospect) -> Prospect:
    if forbidden := _forbidden(config, "restart"):
        return forbidden
    if recipe.sweep and not recipe.trains:
        return Prospect(answer="yes", how="a trial that diverges is left to the sweep")
    if recipe.mends_nan:
        return Prospect(answer="yes", how="the trainer goes back to its last checkpoint by itself")
    rate = "a lower rate if the loss had climbed" if "lr" in config.allow else "the same rate, as `allow` lacks `lr`"
    obstacle = (
        "the hook is off" if not config.hook
        else "it does not use PyTorch" if recipe.uses_torch is False
        else "its state is sharded" if recipe.shards_state
        else None
    )  # fmt: skip
    if obstacle is None and recipe.uses_torch:
        return Prospect(answer="yes", how=f"good weights are put back as it runs, with {rate}")
    if kill.answer == "yes":
        return Prospect(answer="yes", how=f"it is started again from before the trouble, with {rate}")
    if obstacle is None:
        return Prospect(answer="maybe", how="if it trains with PyTorch, good weights are put back as it runs")
    remedy = "Turn the hook on." if not config.hook and recipe.uses_torch and not recipe.shards_state else ""
    return Prospect(answer=kill.answer, how=f"{obstacle}, so {_AS_KILL}", remedy=remedy)


def _memory(recipe: Recipe, config: RunConfig, name: str, kill: Prospect) -> Prospect:
    if forbidden := _forbidden(config, "restart") or _forbidden(config, "batch"):
        return forbidden
    if recipe.task_runner:
        return Prospect(answer="maybe", how="if that script also has a flag for its batch size")
    if "batch_size" not in recipe.knobs and not recipe.hook_resizes:
        remedy = f"Give it one: {_BATCH_FLAG_CODE}" if recipe.script else f"Add {knob_entry(name, 'batch_size')}."
        return Prospect(answer="no", how="no flag sets its batch size", remedy=remedy)
    if kill.answer != "yes":
        return Prospect(answer="maybe", how="the batch is halved if it happens at the start; later, as for a kill")
    by_hook = recipe.hook_resizes and recipe.trainer and "grad_accum" in recipe.trainer.knobs
    if by_hook or "grad_accum" in recipe.knobs or recipe.keeps_effective_batch:
        return Prospect(answer="yes", how="it resumes with half the batch and twice the gradient accumulation")
    return Prospect(
        answer="yes", how="it resumes with half the batch; with no accumulation, the effective batch halves too"
    )
