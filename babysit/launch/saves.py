"""Where a script saves its checkpoints: from the paths in its save calls, and from its folder settings."""

import ast
import glob
import os
import re
from collections.abc import Iterable, Iterator

from babysit.launch.invocation import Invocation, Setting
from babysit.launch.pathpatterns import PathPatterns
from babysit.launch.signatures import lightning_clis
from babysit.launch.source import argument, last_name, receiver

_CHECKPOINT_FOLDER = r"(save|ckpt|chkpt|checkpoint|snapshot)s?_?(dir|folder|root|path)|dirpath"
_OUTPUT_FOLDER = (
    r"(out|output|run|work|exp|experiment|result|default_root|train)s?_?(dir|folder|root)|out|output(_path)?"
)
_FILE = r"\.(pth?|ckpt|keras|h5|hdf5)$"
_LIGHTNING = {"lightning", "pytorch_lightning"}
_TRAINERS = ("Trainer", "Seq2SeqTrainer", "SFTTrainer", "save_state", "save_pretrained", "BackupAndRestore")


def saves_checkpoints(invocation: Invocation) -> bool | None:
    """None where the saving, if any, happens in code that was not read."""
    source = invocation.source
    if (strategy := invocation.find("--save_strategy")) and strategy.text == "no":
        return False
    if (enabled := invocation.find("--trainer.enable_checkpointing")) and not enabled.is_on:
        return False
    for call in source.called("Trainer", "TrainingArguments"):
        if source.constant(argument(call, "enable_checkpointing", "save_strategy")) in (False, "no"):
            return False
    if lightning_clis(source) or source.called(*_TRAINERS):
        return True
    if any(re.search(r"(?i)save(?!fig|txt|_hyper|_image)|checkpoint|Backup", name) for name in source.calls):
        return True
    if source.called("dump", "write_text", "write_bytes", "write") or not source.called("backward"):
        return None
    return None if _settings(invocation, _CHECKPOINT_FOLDER) else False


def save_patterns(invocation: Invocation) -> list[str]:
    """Absolute glob patterns of the files that save calls write, where the start of the path is known."""
    return _known(invocation, _patterns(invocation, _save_targets(invocation)))


def checkpoint_folders(invocation: Invocation) -> list[str]:
    """Absolute; a folder is a glob pattern only where the script makes up a part of its name."""
    source = invocation.source
    files = _patterns(invocation, _save_targets(invocation))
    folders = [os.path.dirname(pattern) for pattern in _known(invocation, files)]
    # A library's trainer saves in a place of its own, whatever else the script saves.
    if (
        not folders
        or any(file.startswith("*") for file in files)
        or source.called(*_TRAINERS)
        or lightning_clis(source)
    ):
        folders += next(filter(None, (_known(invocation, found) for found in _stated_folders(invocation))), [])
    return list(dict.fromkeys(map(_unescaped, folders)))


def _save_targets(invocation: Invocation) -> list[ast.expr | None]:
    source, targets = invocation.source, []
    for call in source.called("save", "save_file", "save_weights"):
        if receiver(call) != "np" and (receiver(call) == "torch" or last_name(call) not in source.functions):
            second = receiver(call) in ("torch", "accelerator") or last_name(call) == "save_file"
            targets.append(argument(call, "f", "filename", "filepath", at=int(second)))
    if not source.packages & _LIGHTNING:
        targets += [argument(call, "filepath", at=0) for call in source.called("ModelCheckpoint")]
    return targets


def _stated_folders(invocation: Invocation) -> Iterator[list[str]]:
    """From the likeliest to the least likely."""
    source = invocation.source

    def passed(keyword: str, *functions: str, at: int | None = 0) -> list[str]:
        nodes = filter(None, (argument(call, keyword, at=at) for call in source.called(*functions)))
        return [pattern for pattern in _patterns(invocation, nodes) if not re.search(_FILE, pattern)]

    def named(names: str) -> list[str]:
        patterns = [setting.pattern for setting in _settings(invocation, names)]
        return [os.path.dirname(text) or "." if re.search(_FILE, text) else text for text in patterns]

    configs = [name for name in source.calls if name.endswith(("TrainingArguments", "SFTConfig"))]
    yield (
        passed("dirpath", "ModelCheckpoint") + passed("output_dir", *configs) + passed("backup_dir", "BackupAndRestore")
    )
    yield named(_CHECKPOINT_FOLDER)
    is_lightning = source.packages & _LIGHTNING and (lightning_clis(source) or source.called("Trainer"))
    if is_lightning:
        # Lightning saves below its first logger's folder.
        loggers = [s for s in invocation.settings.values() if s.name == "save_dir" and "logger" in s.group]
        yield [setting.pattern for setting in loggers if setting.text][:1]
        yield passed("save_dir", "CSVLogger", "TensorBoardLogger")[:1]
        yield passed("default_root_dir", "Trainer", at=None)
    yield named(_OUTPUT_FOLDER)
    if is_lightning and not any(argument(call, "logger") for call in source.called("Trainer")):
        logger = invocation.find("--trainer.logger")
        yield ["lightning_logs"] if logger is None else [] if logger.is_on else ["checkpoints"]


def _patterns(invocation: Invocation, nodes: Iterable[ast.expr | None]) -> list[str]:
    return [pattern for node in nodes for pattern in (PathPatterns(invocation).patterns(node) if node else ["*"])]


def _known(invocation: Invocation, patterns: list[str]) -> list[str]:
    known = [re.sub(r"\*+", "*", pattern) for pattern in patterns if not pattern.startswith("*")]
    return list(dict.fromkeys(_absolute(invocation, pattern) for pattern in known))


def _settings(invocation: Invocation, pattern: str) -> list[Setting]:
    return [
        setting
        for setting in invocation.settings.values()
        if re.fullmatch(pattern, setting.name)
        and setting.text
        and not setting.is_switch
        and "://" not in setting.text
        and not re.search(r"logger|wandb|data", setting.group)
        and not re.fullmatch(r"(ckpt|checkpoint)_path|train_dir", setting.name)  # as often an input
    ]


def _absolute(invocation: Invocation, pattern: str) -> str:
    return os.path.normpath(os.path.join(glob.escape(invocation.launch.cwd), os.path.expanduser(pattern)))


def _unescaped(pattern: str) -> str:
    plain = re.sub(r"\[([*?\[])\]", r"\1", pattern)
    return plain if glob.escape(plain) == pattern else pattern
