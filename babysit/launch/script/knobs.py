"""Picks out the settings that a repair may turn, and those that say how long the run is."""

import ast
import re
from collections.abc import Iterable, Mapping
from functools import cache

from babysit.config.frameworks import known
from babysit.frozen import replace
from babysit.launch.script.configfiles import read_values
from babysit.launch.script.flow import Flow, reads_of
from babysit.launch.script.frameworks import parses_dataclasses
from babysit.launch.script.invocation import Invocation, Setting
from babysit.launch.script.port import port_knob
from babysit.launch.script.source import argument, last_name
from babysit.model.recipe import Knob

_EVAL = r"(eval|evaluation|val|valid|validation|dev|test)"
_BATCH = r"(batch_?size|bs|bsz|batch)(_per_(gpu|device))?"
# For each, patterns over a setting's name, the likeliest first.
_NAMES = {
    "lr": (r"lr|learning_?rate", r"(base|init|initial|peak|max|train|optim|optimizer)_(lr|learning_rate)|blr"),
    "batch_size": (
        rf"(train_)?micro_?{_BATCH}|(per_)?(device|gpu)_(train_)?{_BATCH}",
        rf"(train(ing)?_)?{_BATCH}|batch_size_train",
    ),
    "grad_accum": (
        r"(num_|n_)?grad(ient)?_?acc(um|umulation|umulate)?(_steps?|_iters?|_every)?",
        r"(num_|n_)?accum(ulation|ulate)?(_grad)?(_steps?|_iters?)?|acc_steps",
    ),
    "eval_batch_size": (rf"(per_(device|gpu)_)?{_EVAL}_{_BATCH}|batch_size_{_EVAL}",),
    "workers": (r"((data_?)?loader_|data_|train_)?(num_?|nb?_)?(data_|loader_)?workers(_per_gpu)?",),
    "auto_batch": (r"(no_|disable_)?(auto_?(find_|scale_|tune_)?|find_)(batch(_size|_sizing)?|bs)",),
    "max_epochs": (r"(max_|total_)?(num_?|nb?_?)?(train_|training_)?epochs|(max|num|n|total)_epoch",),
    "max_steps": (
        r"\w*(early_exit|exit|stop)_after_\w*(steps|iters)",
        r"(max_|total_|num_|n_)(num_)?(train_|training_|optimizer_)?(steps|iters?|iterations|updates?)",
        r"(train_|training_)?(steps|iters|iterations)",
    ),
    "patience": (r"(early_?stop(ping)?_|es_|stop_)?patience(_epochs)?",),
    "save_every": (r"(save|checkpoint|ckpt|save_(ckpt|checkpoint))_(every|freq|interval|period|epochs?)\w*",),
}
_KNOBS = ("lr", "batch_size", "grad_accum", "eval_batch_size", "workers", "auto_batch")
_LIMITS = ("max_epochs", "max_steps", "patience", "save_every")
# Where no name fits: the keywords under which libraries take a knob. The framework files add theirs.
_PASSED_AS = {
    "lr": ("lr", "learning_rate"),
    "batch_size": ("batch_size",),
    "grad_accum": (),
    "eval_batch_size": (),
    "workers": ("num_workers",),
}
_OTHER_GROUP = r"sched|plateau|warm|sweep|search|tune\b|profil|callbacks\.\d+$|diffusion|sampl|generat|\benv\b"
_OTHER_STEPS = r"(?i)accum|warm|diffusion|sampling|denois|inference|episode|(per|each|every) epoch|between"
_TRAINING_GROUP = r"train|optim|solver"


def find_knobs(invocation: Invocation, stated: Mapping[str, str]) -> dict[str, Knob]:
    """Returns the settings that a repair may turn, by knob. The flags that the user `stated` win."""
    knobs = {name: _knob(setting) for name in _KNOBS if (setting := _choose(invocation, name))}
    for name in _PASSED_AS:
        setting = None if name in knobs else _choose_by_use(invocation, name)
        if setting and all(setting.flag != knob.flag for knob in knobs.values()):
            knobs[name] = _knob(setting)
    if "auto_batch" in knobs and (switch := _choose(invocation, "auto_batch")):
        knobs["auto_batch"] = _knob(switch, int(switch.is_on != is_negated(switch)))
    if "batch_size" in knobs and (knobs["batch_size"].value or 1) < 1:  # it asks for a search, or a share of memory
        knobs["batch_size"] = replace(knobs["batch_size"], value=None)
    for name in _pinned(invocation):
        knobs.pop(name, None)
    knobs["port"] = port_knob(invocation)
    for name, flag in stated.items():
        setting = invocation.find(flag)
        knobs[name] = _knob(setting) if setting else Knob(flag=flag, source="config")
    return knobs


def find_limits(invocation: Invocation) -> dict[str, Knob]:
    """Returns those of `max_epochs`, `max_steps`, `patience` and `save_every` that the command or script sets."""
    chosen = {name: setting for name in _LIMITS if (setting := _choose(invocation, name))}
    limits = {name: _knob(setting) for name, setting in chosen.items() if (setting.number or 0) > 0}
    if "max_steps" in limits and (parses_dataclasses(invocation.source) or invocation.installed):
        limits.pop("max_epochs", None)  # the Trainer ignores it then
    for call in invocation.source.called("EarlyStopping", "EarlyStoppingCallback"):
        patience = invocation.source.constant(argument(call, "patience", "early_stopping_patience"))
        if isinstance(patience, int):
            limits.setdefault("patience", Knob(flag="", value=patience, source="script"))
    return limits


def _pinned(invocation: Invocation) -> set[str]:
    """The knobs that a framework's config file fixes, so that a flag which differs stops the script."""
    pinned: set[str] = set()
    for flag, keys_of in known().knobs.pinned_by.items():
        file = invocation.find(flag)
        values = read_values(invocation.path(file.text), invocation.launch.files) if file and file.text else {}
        pinned |= {knob for knob, keys in keys_of.items() for key in keys if values.get(key, "auto") != "auto"}
    return pinned


def is_negated(switch: Setting) -> bool:
    """Tells whether a switch turns its feature off, as one named `no_...` or `disable_...` does."""
    return switch.name.startswith(("no_", "disable_"))


def _knob(setting: Setting, value: float | None = None) -> Knob:
    return Knob(flag=setting.flag, value=setting.number if value is None else value, source=setting.source)


def _choose(invocation: Invocation, knob: str) -> Setting | None:
    """None also where two settings fit equally well."""
    ranked = sorted(_ranked(invocation, knob), key=lambda pair: pair[0])
    return ranked[0][1] if ranked and (len(ranked) == 1 or ranked[0][0] != ranked[1][0]) else None


def _choose_by_use(invocation: Invocation, knob: str) -> Setting | None:
    """The one setting that is passed as it, as in `SGD(parameters, lr=args.eta)`."""
    words = (word for calls in invocation.source.calls.values() for call in calls for word in call.keywords)
    keywords = (*_PASSED_AS[knob], *known().knobs.keywords.get(knob, ()))
    passed = [invocation.read_by(word.value) for word in words if word.arg in keywords]
    settings = {setting.key: setting for setting in passed if setting and setting.flag}
    setting = settings.popitem()[1] if len(settings) == 1 else None
    if setting is None or (knob == "batch_size" and re.search(_EVAL, setting.key.lower())):
        return None
    return setting if setting.number is not None and _fits(invocation, knob, setting) else None


def _name_patterns(knob: str) -> list[re.Pattern[str]]:
    """The likeliest first. The frameworks' keywords rank with the likeliest names, their other names with the least."""
    return _compiled(knob, known().knobs.keywords.get(knob, ()), known().knobs.names.get(knob, ()))


@cache
def _compiled(knob: str, keywords: tuple[str, ...], names: tuple[str, ...]) -> list[re.Pattern[str]]:
    tiers = [[pattern] for pattern in _NAMES[knob]]
    tiers[0] += map(re.escape, keywords)
    tiers[-1] += map(re.escape, names)
    return [re.compile("|".join(tier)) for tier in tiers]


def _ranked(invocation: Invocation, knob: str) -> Iterable[tuple[tuple[int, ...], Setting]]:
    patterns = _name_patterns(knob)
    for setting in invocation.settings.values():
        name, group = setting.name, setting.group
        if evaluates := group and re.search(rf"(^|[._]){_EVAL}([._]|$)", group):
            name = f"eval_{name}"
        tier = next((tier for tier, pattern in enumerate(patterns) if pattern.fullmatch(name)), None)
        if tier is None or not _fits(invocation, knob, setting):
            continue
        is_set = setting.number is not None
        origin = 0 if setting.source == "command" else 1 if setting.source != "default" else 2
        # A micro-batch is what takes the memory, whichever of the two the command gives.
        is_micro = knob == "batch_size" and "micro" in name and is_set
        is_test = "test" in f"{group} {name}" and bool(evaluates or knob == "eval_batch_size")
        in_training = bool(re.search(_TRAINING_GROUP, group))
        yield (not is_micro, origin, not is_set, tier, is_test, not in_training, setting.key.count(".")), setting


def _fits(invocation: Invocation, knob: str, setting: Setting) -> bool:
    if knob == "patience":
        return _is_for_stopping(invocation, setting)
    if knob == "save_every":
        return _counts_epochs(invocation, setting)
    if knob == "max_steps" and re.search(_OTHER_STEPS, setting.help):
        return False
    if re.search(_OTHER_GROUP, setting.group) or (setting.is_switch and knob != "auto_batch"):
        return False
    if setting.flag.startswith("$") and not setting.key.isupper():
        return False
    # Text such as `${lr}` or a list cannot be scaled.
    return knob == "auto_batch" or setting.text is None or setting.is_unknown or setting.number is not None


def _is_for_stopping(invocation: Invocation, setting: Setting) -> bool:
    if re.search(r"(?i)\blr\b|lr_|sched|plateau|learning.rate", f"{setting.group} {setting.help}"):
        return bool(re.search(r"(?i)early", setting.help))
    if setting.group and (owner := invocation.find(f"{setting.group}.class_path")):
        return "Stop" in (owner.text or "")
    reads = reads_of(invocation, setting)
    passed = [use for use in Flow(invocation.source, reads).of_kind("pass") if "Plateau" in use.word]
    return not passed or len(passed) < len(reads)


def _counts_epochs(invocation: Invocation, setting: Setting) -> bool:
    for read in reads_of(invocation, setting):
        up = invocation.source.parent[read]
        if isinstance(up, ast.BinOp) and isinstance(up.op, ast.Mod):
            return any(re.fullmatch(r"(?i)\w*epoch\w*|ep", last_name(node)) for node in ast.walk(up.left))
    text = f"{setting.name} {setting.help}".lower()
    return "epoch" in text and not re.search(r"step|iter|batch", text)
