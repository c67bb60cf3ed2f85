"""The numbers on one line of a log, and what each one is."""

import re
from dataclasses import dataclass, field

from babysit.model.log import Role

_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)"
_PAIR = re.compile(
    rf"(?P<name>(?:(?:train(?:ing)?|dev|val(?:id(?:ation)?)?|eval|test|best) )?[a-z][\w/@.-]*)['\"]?"
    rf"(?P<link>\s*[:=]\s*| )['\"]?(?P<value>{_NUMBER})(?!\w)",
    re.I,
)
_COUNTER = re.compile(
    r"\b(?P<unit>epoch|(?:global_)?step|iter(?:ation)?)['\"]?\s*[:=]?\s*['\"\[]?(?P<at>\d+(?:\.\d+)?)"
    r"(?:\s*(?:/|of)\s*(?P<total>\d+))?",
    re.I,
)
_BAR = re.compile(r"\|\s*(?P<at>\d+)/(?P<total>\d+) \[")
_EVALUATION = re.compile(r"(?<![a-z])(dev|val|valid|validation|eval|test)(?![a-z])")
_RISING = re.compile(r"(?<![a-z])(f1|em|acc|accuracy|bleu|rouge\w*|auc|map|precision|recall|iou|miou)(?![a-z])")
_FALLING = re.compile(r"(?<![a-z])(loss|ppl|perplexity|wer|cer|mse|rmse|mae|error)(?![a-z])")


@dataclass
class Fields:
    epoch: float | None = None
    max_epochs: float | None = None
    step: int | None = None
    max_steps: int | None = None
    bar: tuple[int, int] | None = None
    values: dict[str, float] = field(default_factory=dict)


def read_fields(line: str) -> Fields:
    fields = Fields()
    for counter in _COUNTER.finditer(line):
        total = int(counter["total"]) if counter["total"] else None
        if counter["unit"].lower() == "epoch":
            fields.epoch, fields.max_epochs = (
                float(counter["at"]) if "." in counter["at"] else int(counter["at"]),
                total,
            )
        else:
            fields.step, fields.max_steps = int(float(counter["at"])), total
    if bar := _BAR.search(line):
        fields.bar = int(bar["at"]), int(bar["total"])
    for pair in _PAIR.finditer(line):
        if role_of(pair["name"]) != "other":
            fields.values[pair["name"]] = float(pair["value"])
    return fields


def role_of(name: str) -> Role:
    lowered = name.lower()
    if lowered.startswith("best"):
        return "other"
    if re.search(r"loss[_ ]?scale", lowered):
        return "loss_scale"
    if re.search(r"(?<![a-z])loss$", lowered):
        return "eval_loss" if _EVALUATION.search(lowered) else "train_loss"
    if lowered in ("lr", "learning_rate"):
        return "lr"
    if lowered == "grad_norm":
        return "grad_norm"
    return "metric" if rises(name) is not None and not lowered.startswith("train") else "other"


def rises(name: str) -> bool | None:
    return False if _FALLING.search(name.lower()) else True if _RISING.search(name.lower()) else None
