"""Makes text safe to show: no secrets, and no terminal escapes."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

HIDDEN = "[redacted]"

_SECRET_WORD = (
    r"(?:api[_-]?key|access[_-]?key|private[_-]?key|secret(?:[_-]?key)?|passw(?:or)?d|passphrase|credentials?"
    r"|(?:wandb|auth|license)[_-]?key|(?<!pad_)(?<!eos_)(?<!bos_)(?<!unk_)(?<!per_)(?<!/)(?<!per )token|authorization)"
)
_SHAPES = (
    rf"(?i)({_SECRET_WORD}['\"]?\s*[=:]\s*(?:(?:bearer|basic) )?)(?!None\b|null\b|true\b|false\b|\[redacted)"
    r"(?:\"[^\"]*\"|'[^']*'|[^\s,;&'\")}]+)",
    rf"(?i)(--[\w.-]{{0,40}}{_SECRET_WORD}['\"]?,? +['\"]?)(?!-|\[redacted)[^\s'\"]+",
    r"(://[^/\s:@]{0,200}:)[^\s/]{1,500}(?=@)",
    r"(://)[\w-]{20,200}(?=@)",
    r"(?i)(\bbearer )[\w.~+/=-]{8,}",
    r"(?i)([?&](?:sig|signature|x-amz-signature|key|auth)=)[^\s&'\"]+",
    r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)\S+",
    r"()\b(?:hf_[A-Za-z0-9]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|sk-[\w-]{20,}|xox[a-z]-[\w-]{10,}|AKIA[0-9A-Z]{16})",
)
_ESCAPE = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]{0,2000}(?:\x07|\x1b\\)"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_SHORTEST_SECRET = 6

# Values learned from commands and environments, which a log may print with nothing to mark them as secret.
_known: set[str] = set()


def remember_secrets(argv: Sequence[str], env: Mapping[str, str]) -> None:
    pairs = [*env.items(), *pairwise(argv), *(word.partition("=")[::2] for word in argv)]
    _known.update(value for name, value in pairs if len(value) >= _SHORTEST_SECRET and _is_secret_name(name))


@cache
def _is_secret_name(name: str) -> bool:
    return re.fullmatch(rf"(?i)[\w.+-]*{_SECRET_WORD}|\w+_(KEY|PASS)", name) is not None


def clean(text: str) -> str:
    if not text.isprintable():
        text = re.sub(_CONTROL, "", re.sub(_ESCAPE, "", text))
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    if re.search(r"(?i)key|secret|pass|cred|token|auth|bearer|://|\.com/|hf_|gh._|_pat_|sk-|xox|AKIA", text):
        for shape in _SHAPES:
            text = re.sub(shape, lambda match: match[1] + HIDDEN, text)
    return text


def clean_output(text: str) -> str:
    """A job's live output: like `clean`, but progress bars keep their carriage returns."""
    return "\r".join(map(clean, text.split("\r")))


def clean_data(data: Any) -> Any:
    """`clean` over every string of JSON data. In a list, the word after a secret flag is a secret."""
    if isinstance(data, dict):
        return {clean(key): clean_data(value) for key, value in data.items()}
    if isinstance(data, list):
        return [
            HIDDEN
            if isinstance(before, str) and before.startswith("--") and _is_secret_name(before)
            else clean_data(item)
            for before, item in zip([None, *data], data, strict=False)
        ]
    return clean(data) if isinstance(data, str) else data
