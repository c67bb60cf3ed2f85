"""The named numbers in a message, in any punctuation."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from babysit.logs.fields import BYGONE, EVALUATION, TRAINING, WHOLE, loss_rank, rises, role_of, words_of
from babysit.logs.prefixes import Span

NUMBER = (
    r"[-+]?(?:(?:\d{1,3}(?:,\d{3})+\.\d+|\d+\.\d+|\d+(?:\.(?![\w.]))?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf"
    r"(?:inity)?)(?![a-z_]))"
)
_WORD = r"[^\W\d](?:[\w/@'-]|\.(?=\w))*(?:\([\w%@. ]{1,12}\)|\[[a-z]+\])?"
_WRAPPER = r"(?:(?:tensor|(?:np|numpy)\.float\d+|(?:Device)?[Aa]rray|tf\.Tensor)\()?[\[('\"]{0,2} ?"
_LINK = r"['\"\]]?\s*(?:[:=：]+>?|-+>)\s*| +(?:is|was|of|-):? +|\s+[|│]\s+|\.?\s+|(?=[\[(])"
_PAIR = (
    rf"(?<![\w/@.])(?P<name>(?:{_WORD} ){{0,3}}?{_WORD})(?<!')(?P<link>{_LINK}){_WRAPPER}(?P<value>{NUMBER})(?!\d|:\d)"
)
# "Average loss for epoch 3: 0.5", "Accuracy on the test set is 0.9"
_SENTENCE = (
    rf"(?i)(?P<name>(?:[a-z]+ ){{0,2}}(?:loss|cost|accuracy))(?P<aside> (?:at|after|for|in|on|of|over|@|epoch|step|\()"
    rf"[^:=,|]{{1,50}}?)(?P<link> ?[:=]| is:?| was) *{_WRAPPER}(?P<value>{NUMBER})"
)
_FILLER = frozenset(re.findall(r"\w+", "with the a an and of at in on for to is was has had done complete end info"))
_OF_A_NAME = WHOLE - {"step", "iter", "epoch"} | TRAINING | EVALUATION | BYGONE
_COMPOUNDS = ("learning rate", "loss scale", "grad norm", "gradient norm", "cross entropy", "exact match", "loss value")


class Pair(NamedTuple):
    name: str
    name_at: Span
    value: Span
    assigned: bool  # joined by a sign such as `=`, not by a space


def find_pairs(line: str, begin: int) -> Iterator[Pair]:
    """A name after a word such as `Validation:` gets that word in front, so that it is a series of its own."""
    found = list(re.compile(_PAIR).finditer(line, begin))
    if re.search(r"(?i)(loss|cost|accuracy) [(@a-z]", line):
        taken = {pair.start("value") for pair in found if role_of(pair["name"]) in ("train_loss", "eval_loss")}
        sentences = [pair for pair in re.compile(_SENTENCE).finditer(line, begin) if pair.start("value") not in taken]
        told = {pair.start("value") for pair in sentences}
        found = sorted([*sentences, *(p for p in found if p.start("value") not in told)], key=re.Match.start)
    phases = _phases(line, begin)
    for pair in found:
        assigned = bool(pair["link"].strip(" \t."))
        if not assigned and line[pair.end() : pair.end() + 1] in (":", "="):
            continue
        name = _trimmed(pair["name"], after_number=line[: pair.start()].rstrip()[-1:].isdigit())
        name_at = pair.end("name") - len(name), pair.end("name")
        reach = pair.start("value") if "aside" in pair.re.groupindex else name_at[0]
        phase = next((word for at, word in reversed(phases) if at < reach), None)
        words = set(words_of(name))
        if phase and not words & (TRAINING | EVALUATION):
            is_loss = loss_rank(name) is not None
            if (is_loss and phase.lower() in EVALUATION) or (not is_loss and rises(name) is not None):
                name = f"{phase} {name}"
        yield Pair(name, name_at, pair.span("value"), assigned)


def _trimmed(phrase: str, after_number: bool) -> str:
    """The words before a number that belong to its name."""
    words = phrase.split(" ")
    kept = 2 if phrase.lower().endswith(_COMPOUNDS) else 1
    if kept == 1 and len(words) > 1:
        last, before = words[-1], words[-2]
        known = role_of(last) != "other"
        # "data loss", "Pixel Acc"; but in "0.5 BPC loss" the first word is a unit.
        modifies = (
            known
            and before.lower() not in _FILLER
            and not before.endswith(("ing", "ed"))
            and re.fullmatch(r"[A-Za-z][\w-]*", before) is not None
        )
        modifies = modifies and before.lower() not in ("epoch", "step", "iter") and role_of(last) != "lr"
        is_modified = not known and (role_of(before) != "other" or loss_rank(before) is not None)
        kept += (modifies and not (after_number and len(words) == 2 and len(before) > 1)) or is_modified
    while kept < len(words) and set(words_of(words[-kept - 1]) or "?") <= _OF_A_NAME:
        kept += 1
    return " ".join(words[-kept:])


def _phases(line: str, begin: int) -> list[tuple[int, str]]:
    """Where free-standing words say that what follows is of training or of evaluation."""
    words = re.compile(r"(?<![\w/.-])[A-Za-z]{2,10}(?![\w/-]|\.\w)").finditer(line, begin)
    return [(word.start(), word[0]) for word in words if word[0].lower() in TRAINING or word[0].lower() in EVALUATION]


def is_evaluation(line: str, begin: int, end: int) -> bool:
    return any(word.lower() in EVALUATION for at, word in _phases(line, begin)[:1] if at < end)
