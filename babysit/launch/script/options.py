"""Finds the options that a script declares one call at a time: argparse, click, absl and environment variables."""

import ast
from collections.abc import Iterator
from typing import Literal

from babysit.frozen import frozen, replace
from babysit.launch.script.source import Function, Source, argument, command_decorator, last_name, receiver

Takes = Literal["nothing", "one", "optional", "many", "rest"]


@frozen
class Option:
    """Something that a script can be given, with its spellings, its default and how it takes a value."""

    key: str  # the name under which the script reads it; dotted where it is nested
    flags: tuple[str, ...] = ()  # none for a positional; `$NAME` for a variable; a bare key for an override
    takes: Takes = "one"
    default: object = None
    stores: object = True  # what the flag alone means
    opposite: str | None = None  # the flag that switches it off
    help: str = ""
    type: str = ""
    choices: tuple[object, ...] = ()
    subcommand: str | None = None
    abbreviates: bool = False
    needs_equals: bool = False
    holder: ast.AST | None = None  # the parameter, variable or call that yields its value, if not an attribute

    @property
    def flag(self) -> str:
        """The spelling to use: its first long one."""
        return next((flag for flag in self.flags if flag.startswith("--")), self.flags[0] if self.flags else self.key)


def declared_options(source: Source) -> list[Option]:
    """Returns the options of argparse, click and absl, the variables read, and the flags sought in `sys.argv`."""
    return [*_argparse(source), *_click(source), *_absl(source), *_variables(source), *_sought(source)]


def _texts(source: Source, nodes: list[ast.expr]) -> list[str]:
    return [text for node in nodes if isinstance(text := source.constant(node), str)]


def help_of(call: ast.Call, at: int | None = None) -> str:
    """Returns the help text of a call that declares an option or a field; empty if it has none."""
    node = argument(call, "help", "metadata", "description", at=at)
    parts = ast.walk(node) if node else ()
    return " ".join(str(part.value) for part in parts if isinstance(part, ast.Constant) and part.value != "help")


def _argparse(source: Source) -> Iterator[Option]:
    overrides = {word.arg: word.value for call in source.called("set_defaults") for word in call.keywords}
    parsers = source.called("ArgumentParser")
    abbreviates = all(source.constant(argument(call, "allow_abbrev")) is not False for call in parsers)
    aliases = [name for name, pairs in source.assignments.items() if any(_is_adder(value) for _, value in pairs)]
    for call in sorted(source.called("add_argument", "add_option", *aliases), key=lambda call: call.lineno):
        if names := _texts(source, call.args):
            option = _argparse_option(source, call, names)
            if option.key in overrides:
                option = replace(option, default=source.constant(overrides[option.key]))
            yield replace(option, abbreviates=abbreviates, subcommand=_subparser(source, call))


def _is_adder(value: ast.expr) -> bool:
    """`add = parser.add_argument`."""
    return isinstance(value, ast.Attribute) and value.attr == "add_argument"


def _argparse_option(source: Source, call: ast.Call, names: list[str]) -> Option:
    def given(name: str) -> object:
        return source.constant(argument(call, name))

    longest = next((name for name in names if name.startswith("--")), names[0])
    action, count = str(given("action") or last_name(argument(call, "action"))), given("nargs")
    takes: Takes = "one"
    if action in ("store_true", "store_false", "store_const", "count", "BooleanOptionalAction"):
        takes = "nothing"
    elif count == "..." or last_name(argument(call, "nargs")) == "REMAINDER":
        takes = "rest"
    elif count is not None:
        takes = "optional" if count == "?" else "many"
    choices = given("choices")
    implied = {"store_true": False, "store_false": True}.get(action)
    return Option(
        key=str(given("dest") or longest.lstrip("-").replace("-", "_")),
        flags=tuple(name for name in names if name.startswith("-")),
        takes=takes,
        default=given("default") if argument(call, "default") else implied,
        stores=given("const") if argument(call, "const") else action != "store_false",
        opposite=f"--no-{longest[2:]}" if action == "BooleanOptionalAction" else None,
        help=" ".join(filter(None, [help_of(call), str(given("metavar") or "")])),
        type=last_name(argument(call, "type")),
        choices=tuple(choices) if isinstance(choices, list | tuple | set) else (),
    )


def _subparser(source: Source, call: ast.Call, depth: int = 3) -> str | None:
    """The subcommand whose parser, or group of one, a method is called on."""
    owner = call.func.value if isinstance(call.func, ast.Attribute) else None
    if isinstance(owner, ast.Name):
        owner = next((value for value in reversed(source.values_of(owner)) if value.lineno <= call.lineno), None)
    if not isinstance(owner, ast.Call) or not depth:
        return None
    if last_name(owner) == "add_parser":
        return next(iter(_texts(source, owner.args)), None)
    return _subparser(source, owner, depth - 1)


def subcommand_of(source: Source, function: Function) -> str | None:
    """Returns the word that selects a function under `@group.command()`; None for any other function."""
    if decorator := command_decorator(function):
        return str(source.constant(argument(decorator, "name", at=0)) or function.name.replace("_", "-"))
    return None


def _click(source: Source) -> Iterator[Option]:
    for call in source.called("option", "argument"):
        function, names = source.parent.get(call), _texts(source, call.args)
        if not isinstance(function, Function) or not names:
            continue
        flags = [name.partition("/")[0].strip() for name in names if name.startswith("-")]
        opposite = next((name.partition("/")[2].strip() for name in names if "/" in name), None)
        key = next((name for name in names if name.isidentifier()), max(flags or names, key=len))
        key = key.lstrip("-").replace("-", "_").lower()
        is_switch = bool(opposite or source.constant(argument(call, "is_flag")))
        default, kind = source.constant(argument(call, "default")), argument(call, "type")
        is_folder = isinstance(kind, ast.Call) and source.constant(argument(kind, "file_okay")) is False
        yield Option(
            key=key,
            flags=tuple(flags),
            takes="nothing" if is_switch else "many" if argument(call, "nargs") else "one",
            default=bool(default) if is_switch else default,
            stores=not default or bool(opposite),
            opposite=opposite,
            help=help_of(call) + (" folder" if is_folder else ""),
            subcommand=subcommand_of(source, function),
            holder=next((arg for arg in (*function.args.args, *function.args.kwonlyargs) if arg.arg == key), None),
        )


def _absl(source: Source) -> Iterator[Option]:
    for kind in ("string", "integer", "float", "bool", "boolean", "enum"):
        for call in source.called(f"DEFINE_{kind}"):
            if isinstance(name := source.constant(argument(call, "name", at=0)), str):
                is_switch = kind.startswith("bool")
                yield Option(
                    key=name,
                    flags=(f"--{name}",),
                    takes="nothing" if is_switch else "one",
                    default=source.constant(argument(call, "default", at=1)),
                    opposite=f"--no{name}" if is_switch else None,
                    help=help_of(call, at=3 if kind == "enum" else 2),
                )


def _variables(source: Source) -> Iterator[Option]:
    for call in source.called("getenv", "get"):
        if last_name(call) == "getenv" or receiver(call) == "environ":
            name, default = source.constant(argument(call, "key", at=0)), argument(call, "default", at=1)
            if isinstance(name, str):
                yield Option(key=name, flags=(f"${name}",), default=source.constant(default), holder=call)
    for environ in (*source.attributes.get("environ", ()), *source.names.get("environ", ())):
        lookup = source.parent[environ]
        is_read = isinstance(lookup, ast.Subscript) and isinstance(lookup.ctx, ast.Load)
        if is_read and (name := last_name(lookup)):
            yield Option(key=name, flags=(f"${name}",), holder=lookup)


def _sought(source: Source) -> Iterator[Option]:
    """`"--resume" in sys.argv`."""
    for argv in source.attributes.get("argv", ()):
        test = source.parent[argv]
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.In):
            flag = source.constant(test.left)
            if isinstance(flag, str) and flag.startswith("--"):
                key = flag[2:].replace("-", "_")
                yield Option(key=key, flags=(flag,), takes="nothing", default=False, holder=test)
