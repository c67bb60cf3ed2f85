"""Tells which log files are parts of one run: its stdout and stderr, and its ranks."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from babysit.probes.folders import names_in

_MOST_PER_FOLDER = 5000
_MOST_COMPANIONS = 1024

_RANK = r"(?i)[._-]?(?:(?<![a-z])(?:local_?|global_?)?rank[._-]?|(?<=workerlog)\.)(\d+)"
_STREAM = r"(?i)(?:^|(?<=[._-]))(?:std)?(out|err)(?:put|ors?)?(?=\.(?:log|txt)$|$)|(?<=\.)([oe])(?=\d+$)"
# torchrun --log-dir D writes D/RUN/attempt_N/RANK/stdout.log and stderr.log.
_TORCHRUN = r"(.*/attempt_\d+)/(\d+)/std(out|err)\.log"


def _family_of(path: str) -> tuple[str, tuple[int, bool]]:
    """What the parts of one run have in common, and a key that sorts its main part first."""
    if ranked := re.fullmatch(_TORCHRUN, path):
        return ranked[1], (int(ranked[2]), ranked[3] == "err")
    folder, name = os.path.split(path)
    rank = re.search(_RANK, name)
    name = re.sub(_RANK, "", name).lstrip("_-")
    stream = re.search(_STREAM, name)
    is_errors = stream is not None and (stream[1] or stream[2]).lower().startswith("e")
    # x.log and x.err belong together, as do x.out and x.err.
    stem = re.sub(r"\.(log|txt)$", "", re.sub(_STREAM, "", name)).rstrip("._-")
    kind = ".txt" if name.endswith(".txt") and not stream else ""
    return os.path.join(folder, stem) + kind, (int(rank[1]) if rank else -1, is_errors)


def runs_among(paths: Iterable[str]) -> list[list[str]]:
    """The files of each run, its main log first."""
    families: dict[str, list[tuple[tuple[int, bool], str]]] = {}
    for path in paths:
        family, place = _family_of(path)
        families.setdefault(family, []).append((place, path))
    runs = []
    for parts in map(sorted, families.values()):
        # Ranks count from 0 without a gap; lora_rank8.log and lora_rank16.log are two runs.
        ranks = {max(rank, 0) for (rank, _), _ in parts}
        gap = next(rank for rank in range(len(ranks) + 1) if rank not in ranks)
        by_rank: dict[int, list[tuple[tuple[int, bool], str]]] = {}
        for place, path in parts:
            by_rank.setdefault(0 if place[0] < gap else place[0], []).append((place, path))
        for group in by_rank.values():
            # train.out and train.log are two outputs, not two parts of one.
            rest = [path for place, path in group if place != group[0][0]]
            runs += [[path, *rest] for place, path in group if place == group[0][0]]
    return runs


def companions_of(log: str) -> list[str]:
    """The other parts of a log's run, whenever they were written."""
    family = _family_of(log)[0]
    if re.fullmatch(_TORCHRUN, log):
        paths = glob.glob(f"{glob.escape(family)}/*/std*.log")
    else:
        start = re.split(r"[._-]", os.path.basename(family))[0]
        folder = os.path.dirname(log)
        paths = [os.path.join(folder, name) for name in names_in(folder, _MOST_PER_FOLDER) if start in name]
    run = next((run for run in runs_among(paths) if log in run), [])
    return [path for path in run if path != log and os.path.isfile(path)][:_MOST_COMPANIONS]


def torchrun_logs(argv: Sequence[str], cwd: Path) -> list[str]:
    """The files of the latest attempt to which torchrun sends the ranks' output in place of its own."""
    options = {flag.replace("_", "-"): value for flag, value in options_in(argv)}
    if "--log-dir" not in options or not options.keys() & {"-r", "--redirects"}:
        return []
    with suppress(OSError, ValueError):
        latest = max(glob.glob(f"{glob.escape(str(cwd / options['--log-dir']))}/*/attempt_*"), key=os.path.getmtime)
        paths = glob.glob(f"{glob.escape(os.path.realpath(latest))}/*/std*.log")
        return sorted(paths, key=_family_of)[:_MOST_COMPANIONS]
    return []


def options_in(argv: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each word, with what would be its value if it were an option."""
    for word, following in zip(argv, (*argv[1:], ""), strict=False):
        flag, equals, value = word.partition("=")
        yield flag, value if equals else following
