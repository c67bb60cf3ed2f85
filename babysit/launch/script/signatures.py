"""Finds the options that a library derives from a script's dataclasses, function signatures or variables."""

import ast
import re
from collections.abc import Callable, Iterator

from babysit.config.frameworks import any_found, known
from babysit.frozen import replace
from babysit.launch.script.frameworks import calls_of
from babysit.launch.script.options import Option, help_of, subcommand_of
from babysit.launch.script.source import Source, argument, defaults, initialisers, last_name, parameters, receiver
from babysit.model.framework import CommandLine

# Turns a field into the option that one library makes of it.
Spelling = Callable[[Option], Option]

_FLAG_OF_A_NAME = r"(?:f'--\{|'--' \+ |'--%s' % |'--\{\}'\.format\()[\w.]+(?P<hyphens>\(.+_.+-.+?\))?(?:\}'|\))?"


def derived_options(source: Source) -> list[Option]:
    """Returns the options that no call declares one by one, as with Fire, Typer, yacs or a framework's parser."""
    readers = (_of_frameworks, _from_entry_point, _added_in_a_loop, _globals, _yacs)
    return [option for read in readers for option in read(source)]


def _field(source: Source, key: str, annotation: ast.expr | None, value: ast.expr | None) -> Option:
    """A dataclass field or a parameter, before any library has named its flag."""
    described = [node for node in (value, *(ast.walk(annotation) if annotation else ())) if isinstance(node, ast.Call)]
    if isinstance(value, ast.Call) and last_name(value) in ("field", "Field", "Option", "Argument"):
        value = argument(value, "default", at=0)
    default = source.constant(value)
    own_flags = [source.constant(node) for call in described if last_name(call) == "Option" for node in call.args]
    is_switch = isinstance(default, bool) or last_name(annotation) == "bool"
    return Option(
        key=key,
        flags=tuple(flag for flag in own_flags if isinstance(flag, str) and flag.startswith("-")),
        takes="nothing" if is_switch else "one",
        default=default,
        help=" ".join(map(help_of, described)),
        type="Argument" if "Argument" in map(last_name, described) else "",
    )


def _fields(source: Source, name: str, prefix: str = "", depth: int = 3) -> Iterator[Option]:
    """Of a dataclass with its bases and nested dataclasses, of a class's __init__, or of a function."""
    cls = source.classes.get(name)
    methods = initialisers(cls) if cls else []
    members: list[tuple[str, ast.expr | None, ast.expr | None, ast.arg | None]] = []
    for function in methods if cls else source.functions.get(name, [])[:1]:
        members += [(arg.arg, arg.annotation, defaults(function).get(arg.arg), arg) for arg in parameters(function)]
    if cls and not methods and depth:
        for base in cls.bases:
            yield from _fields(source, last_name(base), prefix, depth - 1) if last_name(base) != name else ()
        fields = [node for node in cls.body if isinstance(node, ast.AnnAssign)]
        members += [(last_name(node.target), node.annotation, node.value, None) for node in fields]
    for key, annotation, value, holder in members:
        if last_name(annotation) in source.classes and depth:
            yield from _fields(source, last_name(annotation), f"{prefix}{key}.", depth - 1)
        else:
            yield replace(_field(source, prefix + key, annotation, value), holder=holder)


def _valued(option: Option) -> Option:
    """`--max_epochs 3` and `--resume true`, as jsonargparse and its kin want them."""
    return replace(option, flags=(f"--{option.key}",), takes="one")


def _either(option: Option) -> Option:
    """Underscores or hyphens, and a switch with or without a value: dataclass parsers and Fire."""
    flags = (f"--{option.key}", f"--{option.key.replace('_', '-')}")
    if option.takes == "nothing":
        return replace(option, flags=flags, takes="optional", type="boolean")
    return replace(option, flags=flags)


def _hyphenated(option: Option) -> Option:
    """`--batch-size`, `--resume` and `--no-resume`: Typer and tyro."""
    group, dot, name = option.key.replace("_", "-").rpartition(".")
    if option.flags:
        flags = tuple(flag.partition("/")[0] for flag in option.flags)
        return replace(option, flags=flags, opposite=option.flags[0].partition("/")[2] or None)
    opposite = f"--{group}{dot}no-{name}" if option.takes == "nothing" else None
    return replace(option, flags=() if option.type == "Argument" else (f"--{group}{dot}{name}",), opposite=opposite)


def _of_frameworks(source: Source) -> Iterator[Option]:
    """The options of the command lines that the framework files describe."""
    yield from _of_dataclasses(source, [line for line in known().command_lines if line.style == "dataclasses"])
    for line in known().command_lines:
        if line.style == "classes":
            yield from _of_classes(source, line)
        elif line.style != "dataclasses" and calls_of(source, line):
            yield from options_of(line)


def options_of(line: CommandLine) -> list[Option]:
    """Returns the options that a command line lists, as flags or as overrides."""
    options = _listed(line).values()
    if line.style == "overrides":
        return [replace(option, flags=(option.key,), takes="one") for option in options]
    return [replace(_either(option), subcommand=line.subcommand) for option in options]


def _listed(line: CommandLine) -> dict[str, Option]:
    return {
        key: Option(key=key, default=default, takes="nothing" if default is False else "one")
        for key, default in line.options.items()
    }


def _of_dataclasses(source: Source, lines: list[CommandLine]) -> Iterator[Option]:
    """`Parser((ModelArguments, TrainingArguments))`: the script's own fields, and those of the library's classes."""
    for call in dict.fromkeys(call for line in lines for call in calls_of(source, line)):
        listed = argument(call, "dataclass_types", at=0)
        listed = next(iter(source.values_of(listed)), listed) if isinstance(listed, ast.Name) else listed
        options: dict[str, Option] = {}
        for name in map(last_name, listed.elts if isinstance(listed, ast.Tuple | ast.List) else [listed]):
            bases = map(last_name, source.classes[name].bases) if name in source.classes else [name]
            for base in bases:
                for line in lines:
                    if last_name(call) in line.calls and any_found(line.option_classes, base):
                        options |= _listed(line)
            options |= {option.key: option for option in _fields(source, name)}
        yield from (replace(_either(option), abbreviates=True) for option in options.values())


def _of_classes(source: Source, line: CommandLine) -> Iterator[Option]:
    """`CLI(Model, Data)`: `--trainer.*`, and the parameters of the two classes as `--model.*` and `--data.*`."""
    linked = {source.constant(argument(call, "target", at=1)) for call in source.called("link_arguments")}
    for call in calls_of(source, line)[:1]:
        runs = source.constant(argument(call, "run")) is not False
        # A script that runs the trainer itself has no subcommand, and so no option to resume with.
        absent = () if runs else (line.resume or "").split()
        options = {
            key: Option(key=key, default=value) for key, value in line.options.items() if f"--{key}" not in absent
        }
        given = argument(call, "trainer_defaults")
        for key, value in zip(given.keys, given.values, strict=True) if isinstance(given, ast.Dict) else ():
            name = f"trainer.{source.constant(key)}"
            options[name] = Option(key=name, default=source.constant(value))
        for group, keyword, at in (("model", "model_class", 0), ("data", "datamodule_class", 1)):
            if not source.constant(argument(call, f"subclass_mode_{group}")):
                fields = _fields(source, last_name(argument(call, keyword, at=at)), f"{group}.")
                options |= {option.key: option for option in fields if option.key not in linked}
        for option in options.values():
            yield replace(_valued(option), subcommand=line.subcommand if runs else None)


def _from_entry_point(source: Source) -> Iterator[Option]:
    spellings: dict[tuple[str, str], Spelling] = {
        ("fire", "Fire"): _either,
        ("tyro", "cli"): _hyphenated,
        ("typer", "run"): _hyphenated,
        ("jsonargparse", "CLI"): _valued,
        ("jsonargparse", "auto_cli"): _valued,
        ("simple_parsing", "parse"): _either,
        ("draccus", "parse"): _valued,
        ("pyrallis", "parse"): _valued,
    }
    for (package, name), spell in spellings.items():
        for call in source.called(name) if package in source.packages else ():
            if receiver(call) in (package, ""):
                yield from map(spell, _fields(source, last_name(argument(call, "config_class", at=0))))
    for call in source.called("add_arguments") if "simple_parsing" in source.packages else ():
        yield from map(_either, _fields(source, last_name(argument(call, "dataclass", at=0)), depth=1))
    if "typer" in source.packages:
        functions = [function for same_name in source.functions.values() for function in same_name]
        commands = {word: function for function in functions if (word := subcommand_of(source, function))}
        for name, function in commands.items():
            # Typer asks for no subcommand where there is only one.
            subcommand = name if len(commands) > 1 or source.called("callback") else None
            yield from (replace(_hyphenated(field), subcommand=subcommand) for field in _fields(source, function.name))


def _added_in_a_loop(source: Source) -> Iterator[Option]:
    """`for name, value in DEFAULTS.items(): parser.add_argument(f"--{name}", ...)`, and the same over a dataclass."""
    for call in source.called("add_argument"):
        loop = next((up for up in source.ancestors(call) if isinstance(up, ast.For)), None)
        flag = ast.unparse(call.args[0]).replace('"', "'") if call.args else ""
        if not loop or not (spelled := re.fullmatch(_FLAG_OF_A_NAME, flag)):
            continue
        for option in _members(source, loop.iter):
            # How a boolean is spelled differs from one such loop to the next.
            if option.takes != "nothing":
                name = option.key.replace("_", "-") if spelled["hyphens"] else option.key
                yield replace(option, flags=(f"--{name}",), holder=None)


def _members(source: Source, node: ast.expr | None, depth: int = 5) -> Iterator[Option]:
    """Of a dict or a dataclass, seen through variables and through `fields()`, `asdict()` and `.items()`."""
    if node is None or not depth:
        return
    if last_name(node) in source.classes:
        yield from _fields(source, last_name(node), depth=1)
    elif isinstance(node, ast.Dict):
        pairs = ((source.constant(key), value) for key, value in zip(node.keys, node.values, strict=True))
        yield from (_field(source, key, None, value) for key, value in pairs if isinstance(key, str))
    elif isinstance(node, ast.Call) and last_name(node) == "dict" and not node.args:
        yield from (_field(source, word.arg, None, word.value) for word in node.keywords if word.arg)
    elif isinstance(node, ast.Call) and last_name(node) in ("fields", "asdict", "vars"):
        yield from _members(source, argument(node, at=0), depth - 1)
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "items":
        yield from _members(source, node.func.value, depth - 1)
    elif isinstance(node, ast.Name):
        if values := source.values_of(node):
            yield from _members(source, values[0], depth - 1)
        elif len(passed := source.passed_as(node)) == 1:
            yield from _members(source, passed[0], depth - 1)


def _globals(source: Source) -> Iterator[Option]:
    """nanoGPT and its forks: `--name=value` replaces a variable that is set before configurator.py is run."""
    marks = source.strings.get("configurator.py")
    for statement in source.tree.body if marks and source.tree else ():
        if marks and isinstance(statement, ast.Assign) and statement.lineno < marks[0].lineno:
            target, default = statement.targets[0], source.constant(statement.value)
            if isinstance(target, ast.Name) and default is not None:
                flags = (f"--{target.id}",)
                yield Option(key=target.id, flags=flags, default=default, needs_equals=True, holder=target)


def _yacs(source: Source) -> Iterator[Option]:
    """`_C.TRAIN.BATCH_SIZE = 32`, which `KEY VALUE` overrides."""
    made = [source.parent[call] for call in source.called("CfgNode", "CN")]
    roots = {last_name(node.targets[0]) for node in made if isinstance(node, ast.Assign)}
    for pairs in source.assignments.values() if roots else ():
        for target, value in pairs:
            if isinstance(target, ast.Attribute) and isinstance(source.scope(target), ast.Module):
                root, _, key = ast.unparse(target).partition(".")
                if root in roots and not isinstance(value, ast.Call):
                    yield Option(key=key, flags=(key,), default=source.constant(value))
