"""Finds the framework's trainer that a script calls, which the hook can resume and resize with no flag."""

import ast

from babysit.config.frameworks import any_found, known
from babysit.launch.script.conditions import is_ruled_out
from babysit.launch.script.invocation import Invocation
from babysit.launch.script.source import Function, Source, last_name, receiver
from babysit.model.framework import HookedTrainer
from babysit.model.supply import Trainer

_LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.Lambda)
_DEEPEST = 5


def find_trainer(invocation: Invocation) -> Trainer | None:
    """Returns the first of the framework files' `hooked_trainers` that the script calls."""
    source = invocation.source
    for hooked in known().hooked_trainers:
        if source.packages.intersection(hooked.packages):
            calls = [call for call in source.called(hooked.call) if _is_on_a_trainer(source, call, hooked)]
            if calls := [call for call in calls if not is_ruled_out(invocation, call)]:
                return as_trainer(hooked, once=len(calls) == 1 and _runs_once(source, calls[0], _DEEPEST))
    return None


def as_trainer(hooked: HookedTrainer, *, once: bool) -> Trainer:
    """Returns what a recipe keeps of a framework file's entry."""
    return Trainer(
        name=hooked.name,
        adapter=hooked.adapter,
        knobs=hooked.knobs,
        checkpoints=hooked.checkpoints,
        once=once,
        uneven_pieces=hooked.uneven_pieces,
    )


def _is_on_a_trainer(source: Source, call: ast.Call, hooked: HookedTrainer) -> bool:
    if not isinstance(call.func, ast.Attribute):
        return False
    names = [receiver(call), *map(last_name, source.values_of(call.func.value))]
    return not hooked.objects or any(any_found(hooked.objects, name) for name in names)


def _runs_once(source: Source, node: ast.AST, depth: int) -> bool:
    for above in source.ancestors(node):
        if isinstance(above, _LOOPS):
            return False
        if isinstance(above, Function):
            callers = source.callers(above)
            if not callers:  # a command-line library calls it; one that is handed on may be a sweep's objective
                return bool(above.decorator_list) or above.name == "main"
            return len(callers) == 1 and depth > 0 and _runs_once(source, callers[0], depth - 1)
    return True
