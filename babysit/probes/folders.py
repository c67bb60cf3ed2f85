"""Lets the runs that lie in one folder share a reading of it, for as long as it has not changed."""

import os
from collections.abc import Callable, Hashable
from itertools import islice
from typing import TypeVar

from babysit.probes.timeout import is_sharing, shared_reading

T = TypeVar("T")


def shared_listing(folder: str, key: Hashable, read: Callable[[], T]) -> T:
    """What `read` returns, which may depend only on the folder's entries and on `key`. Raises OSError."""
    if not is_sharing():
        return read()
    status = os.stat(folder)
    return shared_reading((folder, key, status.st_ino, status.st_ctime_ns), read)


def names_in(folder: str, most: int) -> frozenset[str]:
    """The names of a folder's first entries; none if it cannot be read."""

    def read() -> frozenset[str]:
        with os.scandir(folder) as entries:
            return frozenset(entry.name for entry in islice(entries, most))

    try:  # for thousands of folders, `suppress` would take as long as the rest
        return shared_listing(folder, most, read)
    except OSError:
        return frozenset()
