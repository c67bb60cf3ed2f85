"""Finds the mistakes in rules and playbooks when they are loaded, not in the middle of the night.

A playbook's steps are left to `recovery.validate`.
"""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, get_args, get_origin, get_type_hints

from jinja2 import TemplateSyntaxError, meta, nodes

from babysit.codec import KeyPath, meaning_of
from babysit.config.document import Document
from babysit.config.frameworks import use_frameworks
from babysit.config.project import NO_PLAYBOOK, Project
from babysit.engine.expressions import SANDBOX
from babysit.model.errors import suggest
from babysit.model.finding import Finding, Grade
from babysit.model.playbook import Playbook
from babysit.model.rule import Rule
from babysit.model.snapshot import Run
from babysit.regexes import MOST_REPEATS, limit_time_of, limiting_all, repeats_in

RULE_NAMES = frozenset({"run", "params", "now", "match", "hit", "clues", "item", "range", "lasted", *get_args(Grade)})
PLAYBOOK_NAMES = frozenset(
    {
        "run",
        "params",
        "now",
        "finding",
        "env",
        "uses",
        "waited",
        "free_port",
        "has_room",
        "twin",
        "can_open_more_files",
        "loss_climbed",
        "range",
    }
)
_TYPED_NAMES: dict[str, Any] = {"run": Run, "finding": Finding}
_Templates = Iterator[tuple[KeyPath, str]]  # each with where it stands in its file


@limiting_all()  # Jinja applies filters to constants during the checks
def validate(project: Project, *, bundled_too: bool = False) -> None:
    """Raises BabysitError for the first mistake in the user's rules.

    Also puts the user's patterns under their time limit.

    The bundled files are validated by the test suite instead, which keeps start-up short.
    """
    use_frameworks(project)
    for rule_id, document in project.rule_files.items():
        rule, own = project.rules[rule_id], document.path in project.own_files
        # Its parameters too, since an expression that is copied from a built-in rule is not timed.
        for pattern in chain(rule.match, rule.unless, rule.params.values(), *rule.clues.values()) if own else ():
            limit_time_of(str(pattern))
        if own or bundled_too:
            _validate_rule(project, rule, document)
    for playbook_id, document in project.playbook_files.items():
        if bundled_too or document.path in project.own_files:
            _validate_playbook(project, project.playbooks[playbook_id], document)
    # Some parameters of built-in rules are patterns.
    for override in project.config.rules.values():
        for value in override.params.values():
            limit_time_of(str(value))


def _validate_rule(project: Project, rule: Rule, document: Document) -> None:
    if not rule.match and rule.when is None:
        raise document.error((), "a rule needs `match`, `when` or both")
    for key, playbook in (("playbook", rule.playbook), ("playbook_if_alive", rule.playbook_if_alive)):
        if playbook is not None and playbook != NO_PLAYBOOK:
            document.require_known((key,), "playbook", playbook, project.playbooks)
    _check_rule_ids(project, document, "suppresses", rule.suppresses)
    names = {*RULE_NAMES, *rule.let_names, *rule.params}
    for at, pattern in enumerate(rule.match):
        _check_pattern(document, ("match", at), pattern)
        names.update(re.compile(pattern).groupindex)
    if rule.refines:
        _check_rule_ids(project, document, "refines", (rule.refines,))
        base = project.rules[rule.refines]
        if base.refines:
            raise document.error(("refines",), f"{base.id} refines another rule itself")
        names |= {*base.let_names, *base.params}
        names |= {name for pattern in base.match for name in re.compile(pattern).groupindex}
    for at, pattern in enumerate(rule.unless):
        _check_pattern(document, ("unless", at), pattern)
    for clue, patterns in rule.clues.items():
        for pattern in patterns:
            _check_pattern(document, ("clues", clue), pattern)
    for keys, source in _rule_templates(rule):
        _check_template(document, keys, source, names, rule.params)


def _validate_playbook(project: Project, playbook: Playbook, document: Document) -> None:
    _check_rule_ids(project, document, "follows_up", playbook.follows_up)
    if playbook.escalate:
        document.require_known(("escalate", "to"), "playbook", playbook.escalate.to, project.playbooks)
    for keys, source in _playbook_templates(playbook):
        check_playbook_template(playbook, document, keys, source)


def check_playbook_template(playbook: Playbook, document: Document, keys: KeyPath, source: str) -> None:
    """Raises BabysitError if the template cannot be parsed, or uses a name that the playbook does not have."""
    _check_template(document, keys, source, {*PLAYBOOK_NAMES, *playbook.params, *playbook.let}, playbook.params)


def _rule_templates(rule: Rule) -> _Templates:
    yield from ((keys, as_template(source)) for keys, source in rule.expressions.items())
    yield ("message",), rule.message
    yield ("advice",), rule.advice or ""


def _playbook_templates(playbook: Playbook) -> _Templates:
    yield from ((("let", name), as_template(source)) for name, source in playbook.let.items())
    yield ("escalate", "after"), as_template(playbook.escalate and playbook.escalate.after)


def as_template(expression: object) -> str:
    """The template that shows an expression; empty for a number or nothing."""
    return f"{{{{ {meaning_of(expression)} }}}}" if isinstance(expression, str) else ""


def _check_rule_ids(project: Project, document: Document, key: str, ids: tuple[str, ...]) -> None:
    for at, rule_id in enumerate(ids):
        document.require_known((key, at), "rule", rule_id, project.rules)


def _check_pattern(document: Document, keys: KeyPath, pattern: str) -> None:
    if repeats_in(pattern) > MOST_REPEATS:
        raise document.error(keys, f"its counted repeats multiply to more than the limit of {MOST_REPEATS}")
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as problem:
        raise document.error(keys, f"not a valid regular expression: {problem}") from None


def _check_template(document: Document, keys: KeyPath, source: str, names: set[str], params: dict[str, Any]) -> None:
    try:
        tree = SANDBOX.parse(source)
        used = meta.find_undeclared_variables(tree)
    except TemplateSyntaxError as problem:
        raise document.error(keys, f"{keys[0]}: {problem.message}") from None
    except RecursionError:
        raise document.error(keys, f"{keys[0]}: nested too deeply") from None
    for name in sorted(used):
        document.require_known(keys, "name", name, names)
    for access in tree.find_all(nodes.Getattr):
        known = _attributes_of(access.node, params)
        if access.attr.startswith("_") or (known is not None and access.attr not in known):
            raise document.error(keys, f"unknown name '{access.attr}'{suggest(access.attr, known or ())}")


def _attributes_of(node: nodes.Node, params: dict[str, Any]) -> dict[str, Any] | None:
    """The attributes that an expression's value has, with their types, or None where that cannot be told."""
    if isinstance(node, nodes.Name):
        return params if node.name == "params" else _members(_TYPED_NAMES.get(node.name))
    if isinstance(node, nodes.Getattr):
        return _members((_attributes_of(node.node, {}) or {}).get(node.attr))
    return None


def _members(kind: Any) -> dict[str, Any] | None:
    if get_origin(kind) not in (tuple, dict, list) and type(None) in get_args(kind):
        kind = get_args(kind)[0]
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return None
    defined = dict(inspect.getmembers(kind))
    properties = {name: value.fget for name, value in defined.items() if isinstance(value, property)}
    methods = {name: None for name, value in defined.items() if callable(value)}
    members = (
        methods | get_type_hints(kind) | {name: get_type_hints(getter)["return"] for name, getter in properties.items()}
    )
    return {name: member for name, member in members.items() if not name.startswith("_")}
