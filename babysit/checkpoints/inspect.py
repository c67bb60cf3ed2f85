"""Whether a checkpoint is sound, and what it holds."""

from pathlib import Path

from babysit.checkpoints.torchzip import inspect_torch
from babysit.model.checkpoint import Contents


def inspect(path: Path) -> Contents:
    """Reads all of it, so it takes about as long as a copy."""
    try:
        with path.open("rb") as file:
            magic = file.read(2)
        if not magic:
            return Contents(health="empty", problem="it is empty")
        return inspect_torch(path) if magic == b"PK" else Contents()
    except OSError as problem:
        return Contents(problem=f"it cannot be read: {problem.strerror}")
