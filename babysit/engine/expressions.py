"""Sandboxed Jinja expressions and templates. Values are data: nothing that they hold is evaluated again."""

import dataclasses
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from jinja2 import StrictUndefined, Template, UndefinedError
from jinja2.environment import TemplateExpression

from babysit.engine.bounds import BoundedSandbox, sized, within_time
from babysit.engine.functions import FILTERS, TESTS


class MissingData(Exception):
    """An expression needed a value that is unknown."""

    def __init__(self, name: str, reason: str | None = None) -> None:
        super().__init__(reason or f"{name} is not known")


class _Sandbox(BoundedSandbox):
    """Remembers the last unknown value that was read, to say why an expression could not be worked out."""

    last_unknown: MissingData | None = None

    def getattr(self, obj: Any, attribute: str) -> Any:
        # A key wins over a method, so that a series or a group may be called `items` or `values`.
        value = obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)
        if isinstance(obj, dict) and isinstance(value, StrictUndefined):
            value = None
        if value is None:
            reasons = getattr(obj, "unknown", {}) if dataclasses.is_dataclass(obj) else {}
            self.last_unknown = MissingData(attribute, reasons.get(attribute))
        return value


SANDBOX = _Sandbox()
SANDBOX.filters.update(FILTERS)
SANDBOX.tests.update(TESTS)


@cache
def _expression(source: str) -> TemplateExpression:
    return SANDBOX.compile_expression(source, undefined_to_none=False)


@cache
def _template(source: str) -> Template:
    return SANDBOX.from_string(source)


def evaluate(source: str | float, names: Mapping[str, Any]) -> Any:
    """Raises MissingData where the expression stumbled over an unknown value."""
    if not isinstance(source, str):
        return source
    SANDBOX.last_unknown = None
    try:
        value = sized(_expression(source)(names))
        if isinstance(value, StrictUndefined):
            str(value)  # raises, with Jinja's account of what is undefined
    except (TypeError, UndefinedError) as problem:
        if SANDBOX.last_unknown and "None" in str(problem):
            raise SANDBOX.last_unknown from None
        raise
    return value


def require(source: str, names: Mapping[str, Any]) -> Any:
    """Like `evaluate`, but an unknown result is MissingData too."""
    value = evaluate(source, names)
    if value is None:
        raise SANDBOX.last_unknown or MissingData(source)
    return value


def render(source: str, names: Mapping[str, Any]) -> str:
    if "{" not in source:
        return source
    template = _template(source)
    if re.search(r"\{%[-+]? *(for|macro)\b", source):
        return within_time(lambda: template.render(names))
    return template.render(names)
