"""Runs the tests inside rule files."""

from contextlib import suppress
from typing import Any

from babysit.codec import decode, encode
from babysit.config.project import Project
from babysit.engine.expressions import render
from babysit.engine.judge import judge
from babysit.frozen import replace
from babysit.model.errors import BabysitError
from babysit.model.finding import Finding, Verdict
from babysit.model.rule import Rule, RuleTest
from babysit.model.snapshot import Run
from babysit.observe.text import run_from_text


def example_of(project: Project, rule: Rule) -> Finding | None:
    """What the rule says in the first of its tests that fires."""
    with suppress(ValueError, BabysitError):
        for test in (test for test in rule.tests if test.fires):
            return next((found for found in _verdict(project, rule, test).findings if found.rule == rule.id), None)
    return None


def failure_of(project: Project, rule: Rule, test: RuleTest) -> str | None:
    """Why a test fails, or None. It runs among all rules, so a rule that another one outranks does not fire."""
    try:
        verdict = _verdict(project, rule, test)
    except (ValueError, BabysitError) as problem:
        return f"the test cannot be set up: {problem}"
    skipped = next((entry for entry in verdict.skipped if entry.rule == rule.id), None)
    finding = next((finding for finding in verdict.findings if finding.rule == rule.id), None)
    if skipped and (skipped.broken or test.fires):
        return f"skipped: {skipped.reason}"
    if finding is None:
        return (
            f"did not fire (fired: {', '.join(f.rule for f in verdict.findings) or 'nothing'})" if test.fires else None
        )
    text = f"{finding.message} {finding.advice or ''}"
    if not test.fires or "could not be filled in" in text:
        return f"fired: {text}"
    if test.severity not in (None, finding.severity):
        return f"fired as {finding.severity}, not {test.severity}"
    return next((f"does not say '{words}': {text}" for words in test.says if words not in text), None)


def _verdict(project: Project, rule: Rule, test: RuleTest) -> Verdict:
    written = {rule_id: document.as_a(Rule) for rule_id, document in project.rule_files.items()}
    written[rule.id] = replace(written[rule.id], params=written[rule.id].params | test.params)
    rules = list(written.values())
    run = run_from_text(project, render(test.generate or "", {}) + test.log)
    if test.run:
        run = decode(Run, _merged(encode(replace(run, log_only=False)), test.run))
    return judge(run, rules, judge(run, rules, {}, 0).timers, test.after)


def _merged(base: Any, given: Any) -> Any:
    if isinstance(base, dict) and isinstance(given, dict):
        return base | {key: _merged(base.get(key), value) for key, value in given.items()}
    return given
