"""Evaluates one rule against one run."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import field
from functools import cache
from typing import Any, get_args

from babysit.config.project import NO_PLAYBOOK, param_value
from babysit.engine.expressions import MissingData, evaluate, field_of, render, require
from babysit.engine.hits import standing_clue, standing_hit
from babysit.frozen import frozen
from babysit.model.finding import Finding, Grade, Severity
from babysit.model.log import Evidence, Hit
from babysit.model.rule import Rule, fields_named
from babysit.model.snapshot import Run
from babysit.regexes import TOO_SLOW, too_slow

# Where a critical `match` rule gives no rank, it outranks a traceback and yields to the specific causes.
DEFAULT_CAUSE_RANK = 60
_GRADES: dict[str, Grade] = {grade: grade for grade in get_args(Grade)}


@frozen
class Firing:
    rule: Rule
    finding: Finding
    cause_rank: int | None
    hit: Hit | None = None
    names: dict[str, Any] = field(default_factory=dict)  # what its expressions saw, for a rule that refines it


class _Number(float):
    """A captured number: compares as a number, and prints as it was written."""

    text: str

    def __str__(self) -> str:
        return self.text


def patterns_of(rules: list[Rule]) -> dict[str, tuple[str, ...]]:
    """What the log reader must look for, by the key under which `fire` expects the hit."""
    patterns = {rule.id: rule.match for rule in rules if rule.match}
    return patterns | {f"{rule.id}/{name}": clue for rule in rules for name, clue in rule.clues.items()}


def fire(rule: Rule, run: Run, now: float, timers: Mapping[str, float], refined: Firing | None) -> Iterator[Firing]:
    """Yields the rule's findings on this run.

    `refined` is the firing of the rule that this one `refines`. Raises MissingData where it cannot be judged.
    """
    for key, found in run.attempt.hits.items():
        if TOO_SLOW in found.groups and key.partition("/")[0] == rule.id:
            raise too_slow()
    hit = refined.hit if refined else standing_hit(rule, run)
    if rule.match and hit is None and not rule.or_when:
        return
    lasted = [now - since for key, since in timers.items() if key.partition(":")[0] == rule.id]
    names = {"lasted": max([0, *lasted]), **_GRADES, **_names(rule, run, hit, now)}
    if refined:
        names = refined.names | names | {"match": refined.finding.facts}
    if rule.match and hit is None and not evaluate(rule.or_when or False, names):
        return
    for needed in rule.needs:
        require(needed, names)
    if rule.only_if and not evaluate(rule.only_if, names):
        return
    if rule.each is None:
        yield from _fire_for(rule, run, hit, names, None)
        return
    items = list(require(rule.each, names))
    missing: list[MissingData] = []
    for item in items:
        try:
            yield from _fire_for(rule, run, hit, names | {"item": item}, str(getattr(item, "name", item)))
        except MissingData as problem:
            missing.append(problem)
    if missing and len(missing) == len(items):
        raise missing[0]


def _names(rule: Rule, run: Run, hit: Hit | None, now: float) -> dict[str, Any]:
    params = {name: param_value(value) for name, value in rule.params.items()}
    groups = dict.fromkeys(_group_names(rule.match)) | _captures(hit.groups if hit else {}) if rule.match else {}
    clues = {name: standing_clue(rule, name, run) for name in rule.clues}
    return {**params, **groups, "run": run, "params": params, "now": now, "match": groups, "hit": hit, "clues": clues}


@cache
def _group_names(patterns: tuple[str, ...]) -> list[str]:
    return re.findall(r"\(\?P<(\w+)>", " ".join(patterns))


def _captures(groups: dict[str, str | None]) -> dict[str, Any]:
    captures: dict[str, Any] = dict(groups)
    for name, text in captures.items():
        if text and re.fullmatch(r"-?[1-9]\d{0,17}|0", text):
            captures[name] = int(text)
        elif text and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
            captures[name] = number = _Number(text)
            number.text = text
    return captures


def _fire_for(rule: Rule, run: Run, hit: Hit | None, names: dict[str, Any], subject: str | None) -> Iterator[Firing]:
    for key, source in rule.let.items():
        value = evaluate(source, names)
        names |= {name: field_of(value, name) for name in fields_named(key)} or {key: value}
    if rule.when is not None and not evaluate(rule.when, names):
        return
    softened = rule.soften is not None and bool(evaluate(rule.soften, names))
    severity: Severity = ("warning" if rule.severity == "critical" else "info") if softened else rule.severity
    grade = _grade(rule, names)
    facts = {name: names[name] for name in (*names["match"], *rule.let_names)}
    playbook = (rule.playbook_if_alive if run.job.live and not softened else None) or rule.playbook
    finding = Finding(
        rule=rule.id,
        severity=severity,
        run=run.name,
        message=_text(rule.message, names),
        advice=_text(rule.advice, names) if rule.advice else None,
        evidence=_evidence(rule, hit, names),
        playbook=None if playbook == NO_PLAYBOOK else playbook,
        subject=subject,
        from_error=rule.cause is not None and bool(hit or (rule.match and run.hook.uncaught)),
        grade=grade,
        unconfirmed=rule.grade is not None and grade in ("read", "inferred"),
        facts={name: value for name, value in facts.items() if isinstance(value, str | int | float | None)},
    )
    yield Firing(
        rule=rule, finding=finding, cause_rank=None if softened else _cause_rank(rule, hit, names), hit=hit, names=names
    )


def _grade(rule: Rule, names: dict[str, Any]) -> Grade:
    word = evaluate(rule.grade, names) if rule.grade else "read"
    if word not in _GRADES:
        raise ValueError(f"`grade` must be one of {', '.join(_GRADES)}, not {word!r}")
    return _GRADES[word]


def _cause_rank(rule: Rule, hit: Hit | None, names: dict[str, Any]) -> int | None:
    if rule.cause is not None:
        return int(evaluate(rule.cause, names))
    return DEFAULT_CAUSE_RANK if hit and not hit.trained_after and rule.severity == "critical" else None


def _text(template: str, names: dict[str, Any]) -> str:
    try:
        return " ".join(render(template, names).split())
    except Exception as problem:  # a finding with a broken message still fires
        return f"{' '.join(template.split())} (this text could not be filled in: {problem})"


def _evidence(rule: Rule, hit: Hit | None, names: dict[str, Any]) -> tuple[Evidence, ...]:
    found: list[Any] = []
    for source in rule.evidence:
        try:
            value = evaluate(source, names)
            found += value if isinstance(value, list | tuple) else [value]
        except MissingData:
            continue  # the run has no such line
        except Exception as problem:  # broken evidence must not hide the finding
            found.append(f"(the evidence `{source}` could not be worked out: {problem})")
    found += [hit.first or hit.evidence] if hit else []
    quotes = (Evidence(text=item) if isinstance(item, str) else getattr(item, "evidence", item) for item in found)
    return tuple(dict.fromkeys(quote for quote in quotes if isinstance(quote, Evidence)))
