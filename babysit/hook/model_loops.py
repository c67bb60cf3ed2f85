"""Reads the script's loops around the making of an optimizer, to tell what one turn has that the last had not."""

from __future__ import annotations

import ast
import re
from typing import Any, Iterator

from .script_loop import Place, calls, is_own, names, outline, with_callees

FOLDS = "folds"  # another model of the same kind, on other data or from another seed
EPOCHS = "epochs"  # the same model, further on
ROUNDS = "rounds"  # the same, unless the script resets it
COUNT = "count"  # a bare counter, which may stand for anything
SETTINGS = "settings"

_FOLD = re.compile(r"(?i)fold(?!er)")
_PART_OF_DATA = re.compile(_FOLD.pattern + r"|split|seed|(?<![a-z])cv(?![a-z])")
_REPEAT = re.compile(r"(?i)(?<![a-z])(run|repeat|repetition|member|ensemble|model|bag|bootstrap)s?(?![a-z])")
_EPOCH, _ROUND = re.compile(r"(?i)epoch"), re.compile(r"(?i)(?<![a-z])rounds?(?![a-z])")
_DRAW = re.compile(r"(log)?uniform$|choices?$|sample|suggest|ask$")
_WRAPPERS = ("enumerate", "tqdm", "track", "list", "sorted", "reversed")
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def kinds_of_loops(made_at: list[Place], running: list[Place]) -> list[str]:
    """What each loop around the making goes over, innermost first. A comprehension counts only while it is running."""
    kinds: list[str] = []
    functions: set[str] = set()  # that the frames further in are of
    for file, line in dict.fromkeys(filter(is_own, made_at)):
        for node in reversed([node for node in outline(file) if _spans(node, line)]):
            if isinstance(node, ast.FunctionDef):
                functions.add(node.name)
            elif _is_loop_around(node, line):
                kinds.append(_kind(node, with_callees(node, file)))
            elif isinstance(node, _COMPREHENSIONS) and (file, line) in running and _calls_in_turn(node, functions):
                kinds += [_kind(part, with_callees(node, file)) for part in reversed(node.generators)]
    return kinds


def kinds_of_running_loops(places: list[Place], running: list[Place]) -> list[str]:
    """What those of the loops around some earlier frames go over that have yet to end."""
    return [
        _kind(loop, with_callees(loop, file))
        for file, line in filter(is_own, places)
        for loop in outline(file)
        if _is_loop_around(loop, line)
        if any(other == file and _spans(loop, at) for other, at in running)
    ]


def _is_loop_around(node: ast.AST, line: int) -> bool:
    return isinstance(node, (ast.For, ast.While)) and node.lineno < line and _spans(node, line)


def _spans(node: Any, line: int) -> bool:
    return bool(node.lineno <= line <= node.end_lineno)


def _calls_in_turn(comprehension: ast.AST, functions: set[str]) -> bool:
    """As `[train(k) for k in parts]` does, and `train([load(k) for k in parts])` does not."""
    is_put_off = any(isinstance(node, ast.Lambda) for node in ast.walk(comprehension))
    return not (is_put_off or functions.isdisjoint(calls(comprehension)))


def _kind(loop: Any, body: ast.AST) -> str:
    """Of a `for`, a `while` or a comprehension's part."""
    if isinstance(loop, ast.While):
        return FOLDS if _says(_PART_OF_DATA, loop.test) else _stage(loop.test) or SETTINGS
    target, over, alone = loop.target, loop.iter, []
    while isinstance(over, ast.Call) and over.args and calls(over)[0] in _WRAPPERS:
        if calls(over)[0] == "enumerate" and isinstance(target, ast.Tuple) and target.elts[1:]:
            alone, target = [target.elts[0]], target.elts[1]
        over = over.args[0]
    alone += [target] if isinstance(target, ast.Name) else []
    called = calls(over)[0] if isinstance(over, ast.Call) else None
    if called == "split":  # text has that method too
        goes_over_parts = isinstance(target, ast.Tuple)
    else:
        goes_over_parts = _says(_PART_OF_DATA, over.func if isinstance(over, ast.Call) and called != "range" else over)
    if goes_over_parts or _says(_PART_OF_DATA, *alone):
        return FOLDS
    counters = set(names(loop.target))
    if called not in ("range", "trange") or _picks_settings(body, counters):
        return SETTINGS
    repeats = _says(_REPEAT, target, over) or _calls_it_a_fold(body, counters)
    return _stage(target, over) or (FOLDS if repeats else COUNT)


def _stage(*trees: ast.AST) -> str | None:
    return EPOCHS if _says(_EPOCH, *trees) else ROUNDS if _says(_ROUND, *trees) else None


def _calls_it_a_fold(body: ast.AST, counters: set[str]) -> bool:
    """As `print(f"fold {k}")` and `folds[k]` do. A trial may well seed with its number."""
    uses = (node for node in ast.walk(body) if isinstance(node, (ast.Call, ast.Subscript)))
    return any(counters & set(names(use)) and _FOLD.search(ast.dump(use)) for use in uses)


def _picks_settings(body: ast.AST, counters: set[str]) -> bool:
    """As `weights[i]`, `10 ** i` and `random.uniform(0, 1)` do."""
    return any(map(_DRAW.match, calls(body))) or any(counters & set(names(key)) for key in _keys_and_powers(body))


def _keys_and_powers(body: ast.AST) -> Iterator[ast.AST]:
    for node in ast.walk(body):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load) and not _says(_PART_OF_DATA, node.value):
            yield node.slice
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
            yield node.right


def _says(words: re.Pattern[str], *trees: ast.AST) -> bool:
    nodes = (node for tree in trees for node in ast.walk(tree))
    return any(words.search(getattr(node, "id", None) or getattr(node, "attr", "")) for node in nodes)
