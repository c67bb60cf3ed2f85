"""The back ends, by name."""

from collections.abc import Sequence
from pathlib import Path

from babysit.jobs.backend import Backend
from babysit.jobs.local import LocalBackend
from babysit.model.clock import Clock


def make_backends(root: Path, clock: Clock) -> dict[str, Backend]:
    return {"local": LocalBackend()}


def backend_for(argv: Sequence[str]) -> str:
    """The back end that runs a command."""
    return "local"
