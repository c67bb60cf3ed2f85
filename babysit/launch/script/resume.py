"""Decides how a script resumes. A wrong guess harms a run, so doubt gives None."""

import ast
import os
import re
import shlex
from contextlib import suppress

from babysit.config.frameworks import known
from babysit.frozen import replace
from babysit.launch.script.conditions import guards, holds
from babysit.launch.script.flow import Flow, Form, Use, reads_of
from babysit.launch.script.frameworks import parses_dataclasses, trainer_lines
from babysit.launch.script.invocation import Invocation, Setting
from babysit.launch.script.pathpatterns import numbered_pattern
from babysit.launch.script.selfresume import resumes_by_itself
from babysit.launch.script.source import last_name
from babysit.model.errors import BabysitError
from babysit.model.recipe import Resume

CHECKPOINT, RUN_DIR, NUMBER = "{{checkpoint}}", "{{run_dir}}", "{{number}}"

OVERRIDES = "--opts"

_SAYS_RESUME = r"(\w+_)?(resume|resuming|autoresume)(_\w+)?|(continue|restart|restore)(_(from|train|run)\w*)?"
_MAY_RESUME = r"(\w+_)?(checkpoints?|ckpts?|chkpt|snapshot|load|restore|state)(_\w+)?|(init|start)_from|model_path"
_NEVER = (
    r"pretrain|init_(w|c|m)|finetun|teacher|weights|backbone|(^|_)(no|eval|test|id|ema|vae|lora|strict)(_|$)"
    r"|gradient|activation|every|freq|interval|keep|limit|optim|only|(epoch|step|iter)s?$"
)
_ANY_WEIGHTS = rf"{_SAYS_RESUME}|{_MAY_RESUME}|pretrain|init|finetun|teacher|weights|backbone|eval|test"
_A_NUMBER = (
    r"((resume|restore|restart|continue|load|start|which|last|checkpoint|ckpt)_(from_|at_)?)?(epoch|step|iter(ation)?)"
    r"(_(num|number|to_load))?|(resume|restore|load|checkpoint|ckpt)(_(from|num|number|id|iters|steps))?"
)
_COUNTER = r"(?i)(epoch|step|iter(ation)?)"
_LOADERS = r"load|load_(file|checkpoint|state|weights|model)|restore"
_LATEST = ("resume", "auto", "latest", "last")
# These take a folder that is one checkpoint, and restore the optimizer from it.
_FULL_STATE_LOADERS = ("restore_checkpoint",)


def parse_resume(text: str) -> Resume:
    """Parses the text of `resume:` in babysit.yaml, or of --resume-with. Raises BabysitError if it is malformed."""
    compact = re.sub(r"\{\{\s*(\w+)\s*\}\}", r"{{\1}}", text)
    rest = compact.replace(CHECKPOINT, "").replace(RUN_DIR, "").replace(NUMBER, "")
    if wrong := re.search(r"\{\{[^}]*\}*|(?<!\$)\{\s*(checkpoint|run_dir)\s*\}+", rest):
        known = "{{ checkpoint }} or {{ run_dir }}"
        raise BabysitError(f"the resume arguments {text!r} have the unknown placeholder {wrong[0]}; use {known}")
    try:
        return Resume(words=tuple(shlex.split(compact)), source="config")
    except ValueError as problem:
        raise BabysitError(f"the resume arguments {text!r} cannot be read: {str(problem).lower()}") from None


def stated_resume(text: str) -> Resume | None:
    """Parses resume arguments as `parse_resume` does, but returns None if they are malformed."""
    with suppress(BabysitError):
        return parse_resume(text)
    return None


def infer_resume(invocation: Invocation) -> Resume | None:
    """Returns the words that make this command resume: a framework's, else by how the script uses its settings."""
    if given := _of_framework(invocation):
        return given
    settings = [setting for setting in invocation.settings.values() if not re.search(_NEVER, setting.name)]
    settings = [setting for setting in settings if setting.flag and not _is_trackers(setting)]
    named = [setting for setting in settings if _says_resume(setting)]
    others = [setting for setting in settings if setting not in named and re.fullmatch(_MAY_RESUME, setting.name)]
    flows = {setting.key: Flow(invocation.source, reads_of(invocation, setting)) for setting in (*named, *others)}
    switches = [setting for setting in named if setting.is_switch or _is_only_tested(invocation, setting)]
    # A path says exactly which checkpoint, so it is preferred to a switch.
    for setting in sorted([*named, *others], key=lambda setting: setting in switches):
        found = None
        if setting in switches:  # perhaps as in `--resume --epoch 5`
            found = _by_number(invocation, switches) or _by_switch(invocation, setting, others, flows)
        elif not setting.is_switch:
            found = _by_value(invocation, setting, flows[setting.key], setting in named, switches)
        if found:
            return found
    if by_number := _by_number(invocation, switches):
        return by_number
    paths = [setting for setting in invocation.settings.values() if re.search(_ANY_WEIGHTS, setting.name)]
    return Resume() if resumes_by_itself(invocation, paths) else None


def _by_number(invocation: Invocation, switches: list[Setting]) -> Resume | None:
    """`--resume_epoch 5`, where the script puts the number into the path that it loads."""
    source = invocation.source
    calls = [call for name in source.calls if re.fullmatch(_LOADERS, name) for call in source.called(name) if call.args]
    for setting in invocation.settings.values():
        if not (setting.flag and re.fullmatch(_A_NUMBER, setting.name)) or setting.is_switch:
            continue
        for call in calls:
            load = [Use("load", Form(), call)]
            found = numbered_pattern(invocation, call.args[0], setting)
            if found and _counts(setting, found[0]) and _is_unconditional(invocation, load, [setting, *switches]):
                on = _switches(invocation, load, [switch for switch in switches if switch is not setting])
                # `--epoch 5` alone may as well say how long to train.
                if on or setting.name not in ("epoch", "step", "iter", "iteration"):
                    return Resume(words=(*on, *_words(setting, NUMBER)), numbered=found[0], number_offset=found[1])
    return None


def _counts(setting: Setting, pattern: str) -> bool:
    """Whether it is a number, and not the name of a run or a file."""
    is_whole = setting.number is not None or (setting.option is not None and setting.option.type == "int")
    return is_whole or bool(re.search(_COUNTER, setting.name) or re.search(rf"{_COUNTER}s?[-_=]?\{{\{{", pattern))


def _of_framework(invocation: Invocation) -> Resume | None:
    command = invocation.command
    # Without a script, nothing has declared the subcommands.
    first = "".join(command.argv[command.program_at + 1 :][:1])
    subcommand = invocation.arguments.subcommand if invocation.source.tree else first
    for line in trainer_lines(invocation.source, command):
        if line.resume is not None and line.subcommand in (None, subcommand) and (stated := stated_resume(line.resume)):
            return Resume(words=stated.words, ignores=line.resume_ignores)
    return None


def _is_trackers(setting: Setting) -> bool:
    return any(word in setting.name or word in setting.group for word in known().script.own_settings)


def _says_resume(setting: Setting) -> bool:
    """By its name or its flag, which differ in `--continue`, since that cannot be an attribute."""
    flag = setting.option.flag.lstrip("-").replace("-", "_") if setting.option else ""
    return any(re.fullmatch(_SAYS_RESUME, name) for name in (setting.name, flag))


def _is_only_tested(invocation: Invocation, setting: Setting) -> bool:
    """`--resume 1`, where the number is never used but as a condition."""
    uses = [invocation.source.parent[read] for read in reads_of(invocation, setting)]
    return setting.number in (0, 1) and bool(uses) and all(isinstance(use, ast.If) for use in uses)


def _by_value(
    invocation: Invocation, setting: Setting, flow: Flow, says_so: bool, switches: list[Setting]
) -> Resume | None:
    loads = [use for use in flow.of_kind("load", "trainer") if use.form.relation == "same"]
    whole = [use for use in loads if not use.form.below]
    loaders = (*_FULL_STATE_LOADERS, *known().script.state_loaders)
    restores = any(use.kind == "trainer" or use.word in loaders for use in loads)
    restores = restores or bool(flow.of_kind("progress")) or _mentions_resuming(setting)
    choices = [*(setting.option.choices if setting.option else ()), *(use.word for use in flow.of_kind("compare"))]
    word = next((word for word in (_LATEST if says_so else _LATEST[:1]) if word in choices), None)
    if word and not whole:
        return Resume(words=_words(setting, word))
    if not says_so and (not restores or not loads or not _is_unconditional(invocation, loads, [setting, *switches])):
        return None
    saved_to = {use.form for use in flow.of_kind("save")}
    if loads and not says_so and any(form.relation == "same" for form in saved_to):
        # It is where the script saves, and where it looks when it starts.
        return Resume(words=_switches(invocation, loads, switches)) if setting.text else None
    in_place = Form() in saved_to or bool(flow.of_kind("derive"))
    # A path that has a value without being asked for may be saved to in a way that was not seen.
    in_place = in_place or (not says_so and setting.source == "default" and setting.text is not None)
    if whole and (len(whole) == len(loads) or flow.of_kind("isfile", "isdir")):
        return Resume(words=(*_switches(invocation, whole, switches), *_words(setting, CHECKPOINT)), in_place=in_place)
    if loads and not whole:
        reads = tuple(dict.fromkeys(use.form.below for use in loads))
        return Resume(words=(*_switches(invocation, loads, switches), *_words(setting, RUN_DIR)), reads=reads)
    if not loads and flow.of_kind("load"):
        return None  # it is only a part of the path that is loaded
    placeholder = _by_description(invocation, setting, flow)
    return Resume(words=_words(setting, placeholder), in_place=in_place) if placeholder else None


def _mentions_resuming(setting: Setting) -> bool:
    return bool(re.search(r"(?i)\b(resum|continue training)", setting.help)) and " not " not in setting.help


def _is_unconditional(invocation: Invocation, loads: list[Use], settable: list[Setting]) -> bool:
    """Whether giving these settings is enough to have it loaded, unlike one that only `--evaluate` reads."""

    def blocks(test: ast.expr, wanted: bool) -> bool:
        ours = any(invocation.read_by(node) in settable for node in ast.walk(test))
        return holds(invocation, test) is (not wanted) and not ours

    return any(not any(blocks(*guard) for guard in guards(invocation.source, use.node)) for use in loads)


def _switches(invocation: Invocation, loads: list[Use], switches: list[Setting]) -> tuple[str, ...]:
    """For `if args.resume: load(args.checkpoint)`."""
    tests = [test for use in loads for test, _ in guards(invocation.source, use.node)]
    read = [invocation.read_by(node) for test in tests for node in ast.walk(test)]
    return next((_on(setting) for setting in switches if setting in read), ())


def _by_description(invocation: Invocation, setting: Setting, flow: Flow) -> str | None:
    """Where the loading happens in code that was not read: by the script's checks, its help text and the name."""
    if _is_unused(invocation, setting):
        return None
    if setting.option and (setting.option.type in ("int", "float") or setting.option.choices):
        return None
    if parses_dataclasses(invocation.source) and setting.name == "resume_from_checkpoint":
        return None  # it works only if the script passes it to trainer.train()
    if re.fullmatch(r"[A-Za-z]+", setting.text or "") and not os.path.exists(invocation.path(setting.text or "")):
        return None  # a keyword such as `best`
    checks = {use.kind for use in flow.of_kind("isfile", "isdir") if use.form == Form()}
    given = invocation.path(setting.text) if setting.text else ""
    text = f"{setting.help} {setting.name.replace('_', ' ')}".lower()
    if "isfile" in checks or os.path.isfile(given):
        return CHECKPOINT
    if re.search(r"\b(run|output|experiment|log|work|save)[ _-]?(dir|folder)", text):
        return RUN_DIR
    if "isdir" in checks or re.search(r"\b(dir|folder)", text) or os.path.isdir(given):
        return CHECKPOINT if setting.name == "resume_from_checkpoint" else RUN_DIR
    if re.search(r"\b(id|name|number|epoch|step)\b", text):
        return None
    return CHECKPOINT if re.search(r"checkpoint|ckpt|\bfile\b|\.pth?\b", text) else None


def _is_unused(invocation: Invocation, setting: Setting) -> bool:
    return bool(invocation.source.tree) and not reads_of(invocation, setting) and not _hands_on_settings(invocation)


def _hands_on_settings(invocation: Invocation) -> bool:
    """Whether the script passes all its settings at once to code that was not read."""
    source = invocation.source
    reads = [read for name in ("args", "opt", "opts", "cfg", "config", "FLAGS") for read in source.names.get(name, ())]
    calls = [source.parent[read] for read in reads]
    calls = [source.parent[call] if isinstance(call, ast.keyword) else call for call in calls]
    return any(isinstance(call, ast.Call) and last_name(call) not in (*source.functions, "print") for call in calls)


def _by_switch(invocation: Invocation, setting: Setting, paths: list[Setting], flows: dict[str, Flow]) -> Resume | None:
    if _is_unused(invocation, setting):
        return None
    if setting.option and setting.option.takes == "nothing" and not setting.option.stores:
        return Resume() if setting.is_on else None  # such as --no-resume, stored as `resume`
    for path in paths:
        loads = flows[path.key].of_kind("load", "trainer")
        if path.text is None and not path.is_switch and _switches(invocation, loads, [setting]):
            return None  # it needs that path too, in a form that was not understood
    return Resume(words=_on(setting))


def _on(switch: Setting) -> tuple[str, ...]:
    alone = switch.option and switch.option.takes == "nothing"
    return (switch.option.flag,) if alone and switch.option else _words(switch, "True")


def _words(setting: Setting, value: str) -> tuple[str, ...]:
    flag = setting.option.flag if setting.option and setting.source == "command" else setting.flag
    spaced = flag.startswith("-") and not (setting.option and setting.option.needs_equals)
    return (flag, value) if spaced else (f"{flag}={value}",)


def with_script_facts(stated: Resume | None, inferred: Resume | None) -> Resume | None:
    """Returns the resume that the user stated, with what the script shows about the same argument."""
    if stated and inferred and inferred.words == stated.words:
        return replace(inferred, source=stated.source)
    return stated


def assignments(words: tuple[str, ...]) -> list[tuple[str, str | None]]:
    """Returns a resume's words as flags with their values; None for a switch."""
    pairs: list[tuple[str, str | None]] = []
    rest = list(words)
    while rest:
        flag, equals, value = rest.pop(0).partition("=")
        has_value = rest and not rest[0].startswith("-") and not re.match(r"\+*[\w.]+=", rest[0])
        takes_next = has_value and not equals and flag != OVERRIDES
        pairs.append((flag, rest.pop(0) if takes_next else value if equals else None))
    return pairs
