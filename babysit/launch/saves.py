"""Where a script saves its checkpoints: from the paths in its save calls, and from its folder settings."""

import ast
import glob
import os
import re

from babysit.launch.invocation import Invocation, Setting
from babysit.launch.signatures import hf_parsers, lightning_clis
from babysit.launch.source import Function, argument, defaults, last_name, parameters, receiver

_CHECKPOINT_FOLDER = r"(save|ckpt|chkpt|checkpoint|snapshot)s?_?(dir|folder|root|path)|dirpath"
_OUTPUT_FOLDER = (
    r"(out|output|run|work|exp|experiment|result|default_root|train)s?_?(dir|folder|root)|out|output(_path)?"
)
_SAME_PATH = ("Path", "str", "abspath", "expanduser", "realpath", "normpath", "resolve", "absolute", "fspath")
_FILE = r"\.(pth?|ckpt|keras|h5|hdf5)$"
_LIGHTNING = {"lightning", "pytorch_lightning"}
_MOST_STEPS = 12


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
    if lightning_clis(source) or source.called("Trainer", "Seq2SeqTrainer", "SFTTrainer"):
        return True
    if any(re.search(r"(?i)save(?!fig|txt|_hyper|_image)|checkpoint|Backup", name) for name in source.calls):
        return True
    if source.called("dump", "write_text", "write_bytes", "write") or not source.called("backward"):
        return None
    return None if _settings(invocation, _CHECKPOINT_FOLDER) else False


def save_patterns(invocation: Invocation) -> list[str]:
    """Absolute glob patterns of the files that save calls write, where the start of the path is known."""
    source, targets = invocation.source, []
    for call in source.called("save", "save_file", "save_weights"):
        if receiver(call) != "np" and (receiver(call) == "torch" or last_name(call) not in source.functions):
            second = receiver(call) in ("torch", "accelerator") or last_name(call) == "save_file"
            targets.append(argument(call, "f", "filename", "filepath", at=int(second)))
    if not source.packages & _LIGHTNING:
        targets += [argument(call, "filepath", at=0) for call in source.called("ModelCheckpoint")]
    patterns = [pattern for target in targets if target for pattern in _Paths(invocation).patterns(target)]
    known = [re.sub(r"\*+", "*", pattern) for pattern in patterns if not pattern.startswith("*")]
    return list(dict.fromkeys(_absolute(invocation, pattern) for pattern in known))


def checkpoint_folders(invocation: Invocation) -> list[str]:
    """Absolute; a folder is a glob pattern only where the script makes up a part of its name."""
    source = invocation.source
    folders = [os.path.dirname(pattern) for pattern in save_patterns(invocation)]
    for name, keyword in (("ModelCheckpoint", "dirpath"), ("TrainingArguments", "output_dir")):
        for node in filter(None, (argument(call, keyword, at=0) for call in source.called(name))):
            patterns = [pattern for pattern in _Paths(invocation).patterns(node) if not pattern.startswith("*")]
            folders += [_absolute(invocation, pattern) for pattern in patterns if not re.search(_FILE, pattern)]
    if not folders:
        settings = _settings(invocation, _CHECKPOINT_FOLDER) or _settings(invocation, _OUTPUT_FOLDER)
        texts = [setting.pattern for setting in settings]
        texts = [os.path.dirname(text) or "." if re.search(_FILE, text) else text for text in texts]
        folders = [_absolute(invocation, text) for text in texts if not text.startswith("*")]
    if not folders and not hf_parsers(source) and (lightning_clis(source) or _uses_lightning(invocation)):
        folders = [_absolute(invocation, "lightning_logs")]
    return list(dict.fromkeys(_unescaped(folder) for folder in folders))


def _uses_lightning(invocation: Invocation) -> bool:
    calls = invocation.source.called("Trainer") if invocation.source.packages & _LIGHTNING else []
    return any(not argument(call, "logger", "default_root_dir") for call in calls)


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


class _Paths:
    """Evaluates a path expression to glob patterns, with `*` for whatever is known only when it runs."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._source = invocation.source
        self._steps_left = 400

    def patterns(self, node: ast.expr, depth: int = _MOST_STEPS) -> list[str]:
        self._steps_left -= 1
        found = self._evaluate(node, depth - 1) if depth > 0 and self._steps_left > 0 else ["*"]
        return list(dict.fromkeys(found))[:4]

    def _evaluate(self, node: ast.expr, depth: int) -> list[str]:
        """No patterns at all means None."""
        if isinstance(node, ast.Constant):
            return [] if node.value is None else [re.sub(r"\{[^}]*\}|%\d*[ds]", "*", glob.escape(str(node.value)))]
        if isinstance(node, ast.JoinedStr):
            return self._joined(node.values, "", depth)
        if isinstance(node, ast.FormattedValue):
            return ["*"] if node.format_spec else self.patterns(node.value, depth)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.Add):
            return self._joined([node.left, node.right], "/" if isinstance(node.op, ast.Div) else "", depth)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
            return self.patterns(node.left, depth)
        if isinstance(node, ast.BoolOp):
            return next(filter(None, (self.patterns(value, depth) for value in node.values)), [])
        if isinstance(node, ast.IfExp):
            return self._either([node.body, node.orelse], depth)
        if isinstance(node, ast.Call) and not self._invocation.read_by(node):
            return self._call(node, depth)
        return self._variable(node, depth)

    def _call(self, call: ast.Call, depth: int) -> list[str]:
        name = last_name(call)
        owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
        if name in ("join", "Path") and call.args and receiver(call) in ("path", "osp", "pathlib", ""):
            return self._joined(call.args, "/", depth)
        if name == "joinpath":
            return self._joined([*owner, *call.args], "/", depth)
        if name == "format" or name in _SAME_PATH:
            return self._either((owner if name == "format" else call.args or owner)[:1], depth)
        bodies = [node for function in self._source.functions.get(name, []) for node in ast.walk(function)]
        returned = [node.value for node in bodies if isinstance(node, ast.Return) and node.value]
        return self._either(returned, depth) if returned else ["*"]

    def _variable(self, node: ast.expr, depth: int) -> list[str]:
        source, setting = self._source, self._invocation.read_by(node)
        values = source.values_of(node) if isinstance(node, ast.Name | ast.Attribute) else []
        # `path = path / "last.pt"` means the value from before.
        values = [value for value in values if value not in source.ancestors(node)]
        holder = setting.option.holder if setting and setting.option else None
        values = [value for value in values if holder is None or source.parent[value] is not source.parent[holder]]
        if setting and not (values and isinstance(node, ast.Name)):
            own = [setting.pattern] if setting.text else []
            is_number = setting.number is not None and not isinstance(setting.value, int)
            # The script may format a number in its own way, or may replace the value.
            return [*(["*"] if is_number else own), *self._either(values, depth)]
        if isinstance(node, ast.Name) and isinstance(function := source.scope(node), Function) and not values:
            at = next((at for at, arg in enumerate(parameters(function)) if arg.arg == node.id), None)
            callers = source.called(function.name) if at is not None else []
            passed = (argument(call, node.id, at=at) or defaults(function).get(node.id) for call in callers)
            values = list(filter(None, passed))
        if not values or any(isinstance(source.constant(value), int | float) for value in values):
            return ["*"]  # such as a counter
        return self._either(values, depth)

    def _either(self, nodes: list[ast.expr], depth: int) -> list[str]:
        return [pattern for node in nodes for pattern in self.patterns(node, depth)]

    def _joined(self, parts: list[ast.expr], separator: str, depth: int) -> list[str]:
        whole = self.patterns(parts[0], depth) if parts else []
        for part in parts[1:]:
            tails = self.patterns(part, depth) or ["*"]
            whole = [os.path.join(head, tail) if separator else head + tail for head in whole for tail in tails][:4]
        return whole
