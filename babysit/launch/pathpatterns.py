"""Evaluates a path expression to glob patterns, with `*` for whatever is known only when the script runs."""

import ast
import glob
import os
import re

from babysit.launch.conditions import holds, is_ruled_out
from babysit.launch.invocation import Invocation
from babysit.launch.source import Function, argument, defaults, last_name, parameters, receiver

_SAME_PATH = ("Path", "str", "abspath", "expanduser", "realpath", "normpath", "resolve", "absolute", "fspath")
_MOST_DEPTH = 16
_MOST_STEPS = 400


class PathPatterns:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._source = invocation.source
        self._steps_left = _MOST_STEPS

    def patterns(self, node: ast.expr, depth: int = _MOST_DEPTH) -> list[str]:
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
            outcome = holds(self._invocation, node.test)
            return self._either([node.body] * (outcome is not False) + [node.orelse] * (outcome is not True), depth)
        if isinstance(node, ast.Attribute) and node.attr == "parent":
            return self._parents(node.value, depth)
        if isinstance(node, ast.Call) and not self._invocation.read_by(node):
            return self._call(node, depth)
        return self._variable(node, depth)

    def _call(self, call: ast.Call, depth: int) -> list[str]:
        name = last_name(call)
        owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
        if name in ("join", "Path") and call.args and receiver(call) in ("path", "osp", "pathlib", ""):
            return self._joined(call.args, "/", depth)
        if name == "dirname" and call.args:
            return self._parents(call.args[0], depth)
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
            callers = source.callers(function) if at is not None else []
            passed = (argument(call, node.id, at=at) or defaults(function).get(node.id) for call in callers)
            values = list(filter(None, passed))
        if not values or any(isinstance(source.constant(value), int | float) for value in values):
            return ["*"]  # such as a counter
        return self._either(values, depth)

    def _parents(self, node: ast.expr, depth: int) -> list[str]:
        return [path if path.startswith("*") else os.path.dirname(path) or "." for path in self.patterns(node, depth)]

    def _either(self, nodes: list[ast.expr], depth: int) -> list[str]:
        possible = [node for node in nodes if len(nodes) == 1 or not is_ruled_out(self._invocation, node)]
        return [pattern for node in possible for pattern in self.patterns(node, depth)]

    def _joined(self, parts: list[ast.expr], separator: str, depth: int) -> list[str]:
        whole = self.patterns(parts[0], depth) if parts else []
        for part in parts[1:]:
            tails = self.patterns(part, depth) or ["*"]
            whole = [os.path.join(head, tail) if separator else head + tail for head in whole for tail in tails][:4]
        return whole
