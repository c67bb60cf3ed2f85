"""Changes one setting of a command, in the script's own syntax and wherever its value lives."""

from pathlib import Path

from babysit.frozen import replace
from babysit.launch.script import hydra
from babysit.launch.script.arguments import Given, is_flag, with_value
from babysit.launch.script.configfiles import edit_copy, number_text
from babysit.launch.script.frameworks import trainer_lines
from babysit.launch.script.invocation import Invocation, Setting
from babysit.launch.script.resume import OVERRIDES
from babysit.model.errors import Refusal
from babysit.model.job import Launch

Value = str | float | bool


def assign(invocation: Invocation, flag: str, value: Value, scratch: Path) -> Launch:
    """Returns the launch with one setting at `value`, in the command, the environment or a copy of a config file.

    `flag` is `--flag`, `$VARIABLE` or a config key. A bool turns a switch on or off.
    """
    launch, setting = invocation.launch, invocation.find(flag)
    if flag.startswith("$"):
        return _with_variable(invocation, flag[1:], _text(value, setting))
    if setting and setting.file and not setting.given:
        return _in_copy(invocation, setting, setting.file, value, scratch)
    if isinstance(value, bool) and is_flag(setting.flag if setting else flag) and _stands_alone(setting):
        return _switched(invocation, flag, setting, value)
    text = _text(value, setting)
    if setting and setting.given:
        text = hydra.quoted(text) if invocation.is_hydra and setting.given.style == "override" else text
        return replace(launch, argv=with_value(launch.argv, setting.given, text))
    if setting and setting.option and not setting.option.flags:
        return replace(launch, argv=(*launch.argv, text))
    flag = setting.flag if setting else flag
    if not is_flag(flag):
        return _with_override(invocation, flag, text, known=setting is not None)
    joined = text.startswith("-") or (setting and setting.option and setting.option.needs_equals)
    return _with_flag(invocation, setting, *([f"{flag}={text}"] if joined else [flag, text]))


def unset(invocation: Invocation, flag: str, scratch: Path) -> Launch:
    """Returns the launch without a setting: off the command, empty as a variable, or null in a copy of its file."""
    launch, setting = invocation.launch, invocation.find(flag)
    if setting is None or setting.source == "default":
        return launch
    if setting.given:
        return replace(launch, argv=_without(invocation, setting))
    if setting.file:
        return _in_copy(invocation, setting, setting.file, None, scratch)
    return _with_variable(invocation, flag[1:], "") if flag.startswith("$") else launch


def _text(value: Value, setting: Setting | None) -> str:
    if isinstance(value, bool):
        if setting and setting.option and setting.option.type == "bool":
            return "True" if value else ""
        return str(int(value)) if setting and setting.number is not None else str(value)
    if isinstance(value, str):
        return value
    # An override is often read as YAML.
    return repr(value) if setting is None or is_flag(setting.flag) else number_text(value)


def _stands_alone(setting: Setting | None) -> bool:
    if setting and setting.option:
        return setting.option.takes == "nothing"
    return setting is None or (setting.given is not None and setting.given.style == "alone")


def _switched(invocation: Invocation, flag: str, setting: Setting | None, on: bool) -> Launch:
    if (setting is not None and setting.is_on) == on:
        return invocation.launch
    if setting is None:
        return _with_flag(invocation, None, flag)
    bare = Invocation(replace(invocation.launch, argv=_without(invocation, setting)))
    if bool(setting.option and setting.option.default) == on:
        return bare.launch
    for option in invocation.arguments.options:
        if option.key == setting.key and (word := option.flag if bool(option.stores) == on else option.opposite):
            return _with_flag(bare, setting, word)
    raise Refusal(f"the script has no flag that turns {setting.flag} {'on' if on else 'off'}")


def _without(invocation: Invocation, setting: Setting) -> tuple[str, ...]:
    spans = [range(given.start, given.end) for given in invocation.arguments.given if given.key == setting.key]
    return tuple(word for at, word in enumerate(invocation.launch.argv) if not any(at in span for span in spans))


def _inserted(launch: Launch, at: int, *words: str) -> Launch:
    return replace(launch, argv=(*launch.argv[:at], *words, *launch.argv[at:]))


def _with_flag(invocation: Invocation, setting: Setting | None, *words: str) -> Launch:
    return _inserted(invocation.launch, invocation.arguments.place_for(setting.option if setting else None), *words)


def _with_override(invocation: Invocation, key: str, text: str, *, known: bool) -> Launch:
    launch, listed = invocation.launch, invocation.arguments.override_list
    last: Given | None = next(
        (g for g in reversed(invocation.arguments.given) if g.style in ("override", "pair")), None
    )
    if invocation.is_hydra:
        # `++` adds a key that the config lacks, and unlike `+` does not fail if it is there after all.
        key, text = key if known or key.startswith("+") else f"++{key}", hydra.quoted(text)
    as_pair = last.style == "pair" if last else _takes_pairs(invocation)
    words = [key, text] if as_pair else [f"{key}={text}"]
    if last:
        return _inserted(launch, last.end, *words)
    opening = [listed.flag] if listed and listed.flags and listed.flag != launch.argv[-1] else []
    return _inserted(launch, len(launch.argv), *opening, *words)


def _takes_pairs(invocation: Invocation) -> bool:
    """`KEY VALUE`, as yacs has it, and not `key=value`."""
    listed = invocation.arguments.override_list
    if any(line.style == "overrides" for line in trainer_lines(invocation.source, invocation.command)):
        return False
    return "=" not in listed.help if listed else invocation.launch.argv[-1] == OVERRIDES


def _with_variable(invocation: Invocation, name: str, text: str) -> Launch:
    launch, at = invocation.launch, invocation.command.variables.get(name)
    if at is None:
        return replace(launch, env=launch.env | {name: text})
    return replace(launch, argv=(*launch.argv[:at], f"{name}={text}", *launch.argv[at + 1 :]))


def _in_copy(invocation: Invocation, setting: Setting, file: Setting, value: Value | None, scratch: Path) -> Launch:
    launch = invocation.launch
    copies = dict(launch.files)
    if isinstance(value, str) and value.isdecimal() and not isinstance(setting.value, bool):
        value = int(value)  # a checkpoint's number
    copy = edit_copy(invocation.path(file.text or ""), setting.key, value, copies, scratch, launch.cwd)
    if file.given:
        launch = replace(launch, argv=with_value(launch.argv, file.given, copy))
    else:
        launch = assign(invocation, file.flag, copy, scratch)
    return replace(launch, files=copies)
