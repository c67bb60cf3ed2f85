"""A rule in words, from its own file."""

from babysit.config.project import Project
from babysit.model.units import format_duration
from babysit.report.redact import clean


def explain_rule(project: Project, rule_id: str) -> str:
    rule = project.rules[rule_id]
    playbook = project.playbooks.get(rule.playbook or "")
    facts = {
        "Matches": "\n  ".join(["", *rule.match]),
        "Or when": rule.or_when,
        "When": rule.when if isinstance(rule.when, str) else None,
        "Where": "\n  ".join(["", *(f"{name} = {' '.join(source.split())}" for name, source in rule.let.items())]),
        "For": format_duration(rule.for_) if rule.for_ else None,
        "Parameters": ", ".join(f"{name} = {value}" for name, value in rule.params.items()),
        "Suppresses": ", ".join(rule.suppresses),
        "Advice": " ".join((rule.advice or "").split()),
        "Playbook": playbook and f"{playbook.id}. {' '.join(playbook.description.split())}",
        "References": ", ".join(rule.references),
        "File": project.rule_files[rule_id].path,
    }
    heading = f"{rule.id} ({rule.severity if project.is_enabled(rule.id) else 'off'})"
    listed = "\n".join(f"{title}: {str(text).rstrip()}" for title, text in facts.items() if text)
    return clean("\n\n".join([heading, rule.description.strip() or rule.message, listed]))
