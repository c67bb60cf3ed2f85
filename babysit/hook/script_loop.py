"""Reads the loops that are running now, to tell whether NaN weights are the script's own business."""

from __future__ import annotations

import ast
import inspect
import linecache
import os
import re
import sys
import warnings
from functools import lru_cache
from typing import Any, Iterator, Tuple, cast

Place = Tuple[str, int]  # a file and a line

_CHECK = re.compile(r"(?i)finite|is_?inf|(?<![a-z])(is)?nan|diverge")
_GOOD = re.compile(r"(?i)(?<!non)(?<!non_)(?<!not_)(?<!in)finite")
_GOING_BACK = re.compile(r"(?i)^_*(re)?load|restor|roll_?back|recover|revert|rewind")
_LIBRARY = re.compile(r"[/\\](site|dist)-packages[/\\]|^<")
_HOOK = os.path.dirname(__file__)
_OUTLINED = (ast.For, ast.While, ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def stack() -> list[Place]:
    """Where each frame of this thread is."""
    places, frame = [], sys._getframe(1)
    while frame.f_back:
        frame = frame.f_back
        places.append((frame.f_code.co_filename, frame.f_lineno))
    return places


def is_own(place: Place) -> bool:
    """Whether it is in the job's own code, and not in a library's or the hook's."""
    return not (_LIBRARY.search(place[0]) or place[0].startswith(_HOOK))


def rolls_back_by_itself(places: list[Place]) -> bool:
    """Whether a running loop looks for NaN, and then goes back to earlier weights."""
    return any(_goes_back(with_callees(loop, place[0])) for place in places for loop in _loops_around(place))


def runs_to_its_end(places: list[Place]) -> bool:
    """Whether the running loops are all `for` loops with no way out, so that a NaN cannot have ended them early."""
    if not any(any(_loops_around(place)) for place in places if is_own(place)):
        return False
    nodes = (node for place in places for loop in _loops_around(place) for node in ast.walk(loop))
    return not any(isinstance(node, (ast.While, ast.Break, ast.Return)) for node in nodes)


def looks_for_nan(step_hook: Any) -> bool:
    """Whether the source of a function, or of one in its file that it calls, tests for NaN or writes over it."""
    function = getattr(step_hook, "func", step_hook)  # of a `partial`
    code = getattr(inspect.unwrap(function if inspect.isroutine(function) else function.__call__), "__code__", None)
    if code is None:
        return False
    functions = (node for node in outline(code.co_filename) if isinstance(node, (ast.FunctionDef, ast.Lambda)))
    found = (node for node in functions if _first_line(node) == code.co_firstlineno)
    return any(_checks(with_callees(node, code.co_filename), {}) for node in found)


def _first_line(function: ast.FunctionDef | ast.Lambda) -> int:
    return min(node.lineno for node in (function, *getattr(function, "decorator_list", ())))


def _loops_around(place: Place) -> Iterator[ast.AST]:
    file, line = place
    loops = (node for node in outline(file) if isinstance(node, (ast.For, ast.While)))
    return (loop for loop in loops if loop.lineno < line <= (loop.end_lineno or 0))


def with_callees(loop: ast.AST, file: str) -> ast.AST:
    """The loop, and the functions of the job's own file that it calls."""
    called = set() if _LIBRARY.search(file) else set(calls(loop))
    callees = [node for node in outline(file) if isinstance(node, ast.FunctionDef) and node.name in called]
    return ast.Module(body=cast("list[ast.stmt]", [loop, *callees]), type_ignores=[])


@lru_cache(maxsize=16)
def outline(file: str) -> list[ast.AST]:
    """A file's loops and functions, each before those inside it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python has given them once already
            tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # edited since the job began
        return []
    return [node for node in ast.walk(tree) if isinstance(node, _OUTLINED)]


def _goes_back(loop: ast.AST) -> bool:
    nodes = list(ast.walk(loop))
    verdicts = {  # as in `bad = not loss.isfinite()`
        name: node.value
        for node in nodes
        if isinstance(node, (ast.Assign, ast.AugAssign)) and _checks(node.value, {})
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        for name in names(target)
    }
    branches = [node for node in nodes if isinstance(node, ast.If) and _checks(node.test, verdicts)]
    if any(_GOING_BACK.search(name) for branch in branches for name in calls(branch)):
        return True
    if any(_overwrites(node) for branch in branches for part in _when_bad(branch, verdicts) for node in ast.walk(part)):
        return True
    raises = any(isinstance(node, ast.Raise) for branch in branches for node in ast.walk(branch))
    handlers = (node for node in nodes if isinstance(node, ast.ExceptHandler))
    if raises and any(_GOING_BACK.search(name) for handler in handlers for name in calls(handler)):
        return True
    return any(_CHECK.search(name) and _GOING_BACK.search(name) for name in calls(loop))


def _when_bad(branch: ast.If, verdicts: dict[str, ast.expr]) -> list[ast.stmt]:
    """The side of a test for NaN that is taken when there is one. The other may well update a moving average."""
    tests = [branch.test, *(verdicts[name] for name in names(branch.test) if name in verdicts)]
    negations = sum(isinstance(node, (ast.Not, ast.Invert)) for test in tests for node in ast.walk(test))
    asks_if_good = any(_GOOD.search(name) for test in tests for name in calls(test))
    return branch.body if bool(negations % 2) == asks_if_good else branch.orelse


def _overwrites(node: ast.AST) -> bool:
    """As `p.copy_(good)` and `p.data = good` do, to something other than a gradient."""
    if isinstance(node, ast.Call) and calls(node)[0] in ("copy_", "_foreach_copy_"):
        target: ast.AST = node.func
    elif isinstance(node, ast.Assign) and getattr(node.targets[0], "attr", None) == "data":
        target = node.targets[0]
    else:
        return False
    return not any(getattr(part, "attr", None) == "grad" for part in ast.walk(target))


def _checks(test: ast.AST, verdicts: dict[str, ast.expr]) -> bool:
    compares = (node for node in ast.walk(test) if isinstance(node, ast.Compare))
    with_itself = any(ast.dump(node.left) == ast.dump(node.comparators[0]) for node in compares)
    return with_itself or any(map(_CHECK.search, calls(test))) or not verdicts.keys().isdisjoint(names(test))


def calls(tree: ast.AST) -> list[str]:
    """The names of the functions and methods that it calls, outermost first."""
    functions = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [getattr(function, "attr", None) or getattr(function, "id", "") for function in functions]


def names(tree: ast.AST) -> list[str]:
    """The variables that it mentions."""
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
