"""Works out a command's recipe from its words, its script and the user's config."""

import re
import shlex
from contextlib import suppress
from pathlib import Path

from babysit.launch.command import given_flags, script_index
from babysit.launch.script import Script, read_script
from babysit.launch.shell import unwrap, wrapper_files
from babysit.model.config import RunConfig
from babysit.model.job import Launch
from babysit.model.recipe import Knob, Recipe, Resume

_KNOBS = {
    "lr": r"lr|learning_rate|base_lr",
    "batch_size": r"(per_device_)?(train_)?batch_size|bs",
    "grad_accum": r"grad(ient)?_accum\w*|accum\w*",
    "eval_batch_size": r"(per_device_)?(eval|val|test|dev)_batch_size",
    "workers": r"(dataloader_)?(num_)?workers",
}
_LIMITS = {
    "max_epochs": r"(max_|num_|n_|max_n_|num_train_)?epochs",
    "max_steps": r"(max_|num_|total_)?(steps|iters)",
    "patience": r"\w*patience\w*",
    "save_every": r"(save|checkpoint|ckpt)_(every|freq|interval)\w*",
}
_FOLDERS = r"(out|output|save|ckpt|checkpoint|run|work)s?(_dir|_path)?"


def infer(launch: Launch, config: RunConfig, resume_with: str | None = None) -> Recipe:
    inner = unwrap(launch)
    cwd = Path(inner.cwd)
    path = cwd / inner.argv[script_index(inner.argv)]
    script = read_script(path) if path.suffix == ".py" else Script()
    given = given_flags(inner.argv)
    values: dict[str, object] = {flag: option.default for flag, option in script.options.items()} | dict(given)
    configs = [cwd / value for value in given.values() if value and value.endswith((".yaml", ".yml", ".json"))]
    folders = [str(value) for flag, value in values.items() if value and re.fullmatch(_FOLDERS, _bare(flag))]
    stated = resume_with if resume_with is not None else config.resume
    return Recipe(
        script=str(path) if script.text else None,
        trains=bool(re.search(r"train|finetune", path.name) or re.search(r"\.backward\(|\.fit\(", script.text)),
        resume=_resume(script) if stated is None else Resume(words=_words(stated), source="config"),
        checkpoint_folders=tuple(str(cwd / name) for name in ([config.checkpoints] if config.checkpoints else folders)),
        knobs=_find(_KNOBS, values, given) | {name: _knob(flag, values, given) for name, flag in config.knobs.items()},
        limits=_find(_LIMITS, values, given),
        code_files=(
            *(str(file) for file in (path, *configs) if file.suffix and file.is_file()),
            *wrapper_files(launch),
        ),
        saves_checkpoints=bool(re.search(r"save|checkpoint", script.text, re.I)) if script.text else None,
        knows_stop_file=bool(re.search(r"['\"/]STOP['\"]", script.text)),
        uses_wandb="--use_wandb" in given,
    )


def _bare(flag: str) -> str:
    return flag.lstrip("-+").rpartition(".")[2].replace("-", "_").lower()


def _words(text: str) -> tuple[str, ...]:
    return tuple(shlex.split(re.sub(r"\{\{\s*(\w+)\s*\}\}", r"{{\1}}", text)))


def _find(patterns: dict[str, str], values: dict[str, object], given: dict[str, str | None]) -> dict[str, Knob]:
    flags = [*values, *given]
    return {
        name: _knob(flag, values, given)
        for name, pattern in patterns.items()
        for flag in flags
        if re.fullmatch(pattern, _bare(flag))
    }


def _knob(flag: str, values: dict[str, object], given: dict[str, str | None]) -> Knob:
    source = "command" if flag in given else "default"
    with suppress(ValueError):
        value = float(str(values.get(flag)))
        return Knob(flag=flag, value=int(value) if value.is_integer() else value, source=source)
    return Knob(flag=flag, source=source)


def _resume(script: Script) -> Resume | None:
    for flag, option in script.options.items():
        if _bare(flag).startswith("resume"):
            if option.switch:
                return Resume(words=(flag,))
            takes_folder = re.search(r"dir|folder", option.help, re.I) or "Run directory" in script.text
            return Resume(words=(flag, "{{run_dir}}" if takes_folder else "{{checkpoint}}"))
    return None
