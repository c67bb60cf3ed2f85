"""What a static reading of a script tells. It is never executed."""

import ast
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Option:
    default: object = None
    switch: bool = False
    help: str = ""


@dataclass(frozen=True, kw_only=True)
class Script:
    text: str = ""
    options: dict[str, Option] = field(default_factory=dict)


def read_script(path: Path) -> Script:
    try:
        source = path.read_bytes()
        tree = ast.parse(source)
    except (OSError, SyntaxError, ValueError):
        return Script()
    options = {}
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr == "add_argument":
            given = {word.arg: word.value.value for word in call.keywords if isinstance(word.value, ast.Constant)}
            switch = given.get("action") == "store_true"
            for flag in call.args:
                if isinstance(flag, ast.Constant) and str(flag.value).startswith("--"):
                    options[str(flag.value)] = Option(
                        default=given.get("default"), switch=switch, help=str(given.get("help", ""))
                    )
    return Script(text=source.decode(errors="replace"), options=options)
