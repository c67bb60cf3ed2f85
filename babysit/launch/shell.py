"""Commands that only wrap the training command, such as `bash -c '...'`."""

import shlex
from dataclasses import replace
from pathlib import Path

from babysit.model.job import Launch


def unwrap(launch: Launch) -> Launch:
    """The training command inside a wrapper; `launch` itself if it is none, or if that cannot be identified."""
    if Path(launch.argv[0]).name in ("sh", "bash") and launch.argv[1:2] == ("-c",) and len(launch.argv) == 3:
        words = shlex.split(launch.argv[2])
        if shlex.join(words) == launch.argv[2]:
            return replace(launch, argv=tuple(words))
    return launch


def wrapper_files(launch: Launch) -> tuple[str, ...]:
    """The shell scripts that a launch runs."""
    return ()


def rewrap(launch: Launch, inner: Launch, scratch: Path) -> Launch:
    """`launch` with its training command replaced by `inner`. Edited copies go in `files`, under `scratch`."""
    if unwrap(launch) is launch:
        return inner
    return replace(inner, argv=(*launch.argv[:2], shlex.join(inner.argv)))
