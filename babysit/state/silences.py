"""Findings that the user asked not to hear of for a while."""

from contextlib import suppress

from babysit.model.codec import ShapeError, decode
from babysit.state.files import DamagedFile, read_state, write_state
from babysit.state.store import Store

_FILE = "silences.json"


def load_silences(store: Store, now: float) -> dict[str, float]:
    """`rule` or `rule@run name` -> until when."""
    with suppress(DamagedFile, ShapeError):
        stored = decode(dict[str, float], read_state(store.path / _FILE))
        return {key: until for key, until in stored.items() if until > now}
    return {}


def silenced_rules(store: Store, run_name: str, now: float) -> set[str]:
    keys = (key.partition("@") for key in load_silences(store, now))
    return {rule for rule, _, run in keys if run in ("", run_name)}


def silence(store: Store, rule: str, run_name: str | None, seconds: float, now: float) -> None:
    """0 seconds lifts a silence."""
    store.create()
    key = f"{rule}@{run_name}" if run_name else rule
    write_state(store.path / _FILE, load_silences(store, now) | {key: now + seconds})
