"""Works out which checkpoints on disk are this run's. Resuming from another run's is the worst that can happen."""

import calendar
import glob
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from babysit.checkpoints.find import describe, files_in, find_checkpoints, run_folder_of
from babysit.checkpoints.parts import in_side_folder, named_alike
from babysit.checkpoints.witnessed import Written
from babysit.config.frameworks import known
from babysit.frozen import frozen, replace
from babysit.model.checkpoint import Checkpoint
from babysit.model.config import RunConfig
from babysit.model.log import Digest
from babysit.model.recipe import Recipe
from babysit.state.store import FOLDER

_USUAL_FOLDERS = ("checkpoints", "ckpt", "ckpts", "output", "outputs", "out", "runs", "results", "logs")
# The start of a process that babysit did not launch is known only to a second or so.
_SLACK_S, _ADOPTED_SLACK_S = 0.05, 2
_START_UP_S = 120
_TIMESTAMP = r"(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_T/ ]?(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)?"
# A part of a folder's name that the script invents, other than a step number.
_MADE_UP = r"(?<!step[-_])(?<!epoch[-_])(?<!checkpoint[-_])(?<!ckpt[-_])\*"
# The path up to a folder that a script makes anew at every launch.
_LAUNCH_FOLDER = rf".*(version_\d+|{_TIMESTAMP}[^/]*)(?=/)"


@frozen
class OwnedCheckpoints:
    """A run's folder and checkpoints, and how sure it is that they are its own."""

    run_dir: str | None
    checkpoints: list[Checkpoint] | None  # None if there is no telling where the script saves
    guessed: bool = False  # another run of the project might write to the same place
    contested: bool = False  # another run did, whether babysit knows of it or not


@frozen
class _Search:
    trees: Sequence[str] = ()
    folders: Sequence[str] = ()  # without their subfolders
    guessed: bool = False

    def run(self, names: Sequence[str]) -> list[Checkpoint]:
        entries = (*find_checkpoints(self.trees, names=names), *find_checkpoints(self.folders, 0, names))
        found = {entry.path: entry for entry in entries}
        return sorted(found.values(), key=lambda entry: entry.modified)


def locate(
    digest: Digest,
    recipe: Recipe,
    config: RunConfig,
    argv: tuple[str, ...],
    cwd: Path,
    began_at: float | None,
    written: Callable[[], Written | None] = lambda: None,
) -> OwnedCheckpoints:
    """Finds a run's folder and its own checkpoints, from its hook, config, log, script and command.

    `written` is asked after each search, since the hook lists a path before the file appears.
    """
    claims = _Claims(digest, recipe, argv, cwd, began_at)
    for search in _searches(claims, recipe, config, cwd, written):
        found = search.run(recipe.checkpoint_names)
        places = claims.among(found, search.guessed, written() if found else None)
        if places.checkpoints:
            return places
    if claims.resumed and (start := find_checkpoints([claims.resumed]) or _lone_file(claims.resumed)):
        return OwnedCheckpoints(run_dir=claims.run_dir, checkpoints=start)
    known_place = config.checkpoints or claims.run_dir or (recipe.checkpoint_folders and recipe.saves_checkpoints)
    expects_some = config.checkpoints or recipe.saves_checkpoints is not False
    return OwnedCheckpoints(run_dir=claims.run_dir, checkpoints=[] if known_place and expects_some else None)


def _lone_file(path: str) -> list[Checkpoint]:
    return list(filter(None, [describe(path)])) if os.path.isfile(path) else []


def _searches(
    claims: "_Claims", recipe: Recipe, config: RunConfig, cwd: Path, written: Callable[[], Written | None]
) -> Iterator[_Search]:
    """From the best evidence to the worst."""
    if config.checkpoints:
        yield _Search(trees=recipe.checkpoint_folders or [str(cwd / config.checkpoints)])
        return
    yield _Search(trees=[folder for folder in claims.run_dirs if folder != str(cwd)])
    exact = {os.path.dirname(pattern) for pattern in recipe.checkpoint_files}
    made_up = any(re.search(_MADE_UP, folder) for folder in exact)
    trees = [folder for folder in recipe.checkpoint_folders if folder not in exact]
    yield _Search(trees=trees, folders=[*exact, *map(os.path.dirname, claims.saved)], guessed=made_up)
    if not claims.run_dir and (trees or not any(map(glob.glob, exact))):
        yield _Search(folders=[str(cwd)], guessed=True)
        usual = (*_USUAL_FOLDERS, *known().files.output_folders)
        yield _Search(trees=[path for name in usual if os.path.isdir(path := os.path.join(cwd, name))], guessed=True)
    # A library may save where the script does not show. But a script that names its files saves others for other uses.
    if not recipe.checkpoint_names and (seen := written()):
        yield _Search(folders=seen.saved_in, guessed=True)


class _Claims:
    """What the log and the command say is this run's."""

    def __init__(
        self, digest: Digest, recipe: Recipe, argv: tuple[str, ...], cwd: Path, began_at: float | None
    ) -> None:
        attempts = [*(attempt.markers for attempt in digest.earlier), digest.attempt.markers]

        if began_at is None:
            attempts = attempts[-1:]  # nothing tells this run's earlier attempts from earlier runs

        def printed(marker: str) -> list[str]:
            names = [markers[marker].groups.get("path") for markers in attempts if marker in markers]
            paths = [os.path.normpath(cwd / name) for name in names if name]
            return [path for path in paths if os.path.exists(path) and FOLDER not in Path(path).parts]

        self.run_dirs = list(filter(os.path.isdir, printed("run_dir")))
        self.run_dir = self.run_dirs[-1] if self.run_dirs else None
        self.saved = printed("checkpoint")
        start = recipe.resumes_from
        self.resumed = start if start and FOLDER not in Path(start).parts else None
        self._recipe = recipe
        self._cwd = cwd
        self._launches = len(attempts)
        self._began_at = began_at
        self._slack = _SLACK_S if digest.attempt.launch_id else _ADOPTED_SLACK_S
        self._words = {
            word.rpartition("=")[2].rstrip("/") for word in argv[1:] if not word.startswith("-") or "=" in word
        }
        self._words.discard("")
        self._given_paths = {os.path.normpath(os.path.join(cwd, word)) for word in self._words} | {str(cwd)}
        self._says_resumed = "resumed" in digest.attempt.markers
        self._says_saved = "checkpoint" in digest.attempt.markers

    def among(self, found: list[Checkpoint], guessed: bool, written: Written | None) -> OwnedCheckpoints:
        """What the hook saw comes first. The other signs decide about the rest."""
        own, strangers = written.sort(found) if written else ([], [])
        theirs, seen = {entry.path for entry in strangers}, {entry.path for entry in own}
        places = self._with_sides([entry for entry in found if entry.path not in theirs], guessed)
        if self._would_find(strangers, own):
            return replace(places, contested=True)
        paths = {entry.path for entry in places.checkpoints or ()}
        # In several folders, they may be those of several models.
        if paths and paths <= seen and len({run_folder_of(path) for path in paths}) <= self._launches:
            return replace(places, guessed=False, contested=False)
        return places

    def _would_find(self, strangers: list[Checkpoint], own: list[Checkpoint]) -> bool:
        """Whether the script looks for its checkpoint by itself, in a folder where a neighbour's look like its own."""
        resume, folders = self._recipe.resume, {os.path.dirname(entry.path) for entry in own}
        if resume is None or resume.names_checkpoint:
            return False
        return any(os.path.dirname(entry.path) in folders for entry in self._saved_by_this_command(strangers))

    def _with_sides(self, found: list[Checkpoint], guessed: bool) -> OwnedCheckpoints:
        """A part in a side folder, such as optimizers/, is whose the weights are."""
        names = self._recipe.checkpoint_names
        mains = [entry for entry in found if not in_side_folder(entry.path)]
        sides = [entry for entry in found if in_side_folder(entry.path) and named_alike(entry, mains, names)]
        places = self._among([entry for entry in found if entry not in sides], guessed)
        if own := [entry for entry in sides if named_alike(entry, places.checkpoints or (), names)]:
            return replace(places, checkpoints=sorted([*(places.checkpoints or ()), *own], key=lambda e: e.modified))
        return places

    def _among(self, found: list[Checkpoint], guessed: bool) -> OwnedCheckpoints:
        ours = [entry for entry in found if self._is_recent(entry) or self._is_inherited(entry, guessed)]
        ours = self._saved_by_this_command(ours)
        launch_folders = {self._launch_folder(entry.path) for entry in ours} - {""}
        if any(self._launch_folder(f"{path}/") for path in self.run_dirs):
            return OwnedCheckpoints(
                run_dir=self.run_dir, checkpoints=[entry for entry in ours if self._is_claimed(entry)]
            )
        if launch_folders:
            return self._among_launch_folders(ours, launch_folders)
        folders = {run_folder_of(entry.path) for entry in ours}
        named = set(filter(self._is_named, folders))
        if len(named) == 1:
            return OwnedCheckpoints(
                run_dir=self.run_dir, checkpoints=[entry for entry in ours if run_folder_of(entry.path) in named]
            )
        claimed = list(filter(self._is_claimed, ours))
        # The checkpoint that it resumed from says nothing against those that it has saved since.
        if any(entry.path != self.resumed for entry in claimed):
            ours, folders, guessed = claimed, {run_folder_of(entry.path) for entry in claimed}, False
        return OwnedCheckpoints(run_dir=self.run_dir, checkpoints=ours, guessed=guessed or len(folders) > 1)

    def _among_launch_folders(self, found: list[Checkpoint], folders: set[str]) -> OwnedCheckpoints:
        """Each launch makes one such folder, so any more than that are another run's."""

        def within(chosen: set[str]) -> list[Checkpoint]:
            return [entry for entry in found if self._launch_folder(entry.path) in chosen]

        claimed = {self._launch_folder(entry.path) for entry in found if self._is_claimed(entry)} - {""}
        folders = set(filter(self._is_named, folders)) or folders
        folders = claimed | {folder for folder in folders if not self._was_made_before(folder)}
        if self._began_at is None:
            # Nothing dates this run, and a sibling that is merely the newest may be anybody's.
            newest = claimed or {self._launch_folder(entry.path) for entry in within(folders)[-1:]}
            return OwnedCheckpoints(
                run_dir=self.run_dir,
                checkpoints=within(newest),
                guessed=not claimed,
                contested=not claimed and len(folders) > 1,
            )
        prompt = {folder for folder in folders if self._was_made_at_the_start(folder)}
        if self._launches == 1 and len(own := set(filter(self._is_saved_in, claimed)) or prompt) == 1:
            folders = own | claimed
        # The time alone is no proof: a run that was started along with this one may simply have saved first.
        sure = all(folder in claimed or self._is_named(folder) for folder in folders)
        return OwnedCheckpoints(
            run_dir=self.run_dir,
            checkpoints=within(folders),
            guessed=not sure,
            contested=len(folders - claimed) > self._launches,
        )

    def _launch_folder(self, path: str) -> str:
        """Empty if there is none, or if it is the user who chose that name."""
        found = re.match(_LAUNCH_FOLDER, path)
        chosen = found and any(f"{given}/".startswith(f"{found[0]}/") for given in self._given_paths)
        return found[0] if found and not chosen else ""

    def _is_recent(self, entry: Checkpoint) -> bool:
        return self._began_at is None or entry.modified >= self._began_at - self._slack

    def _is_inherited(self, entry: Checkpoint, guessed: bool) -> bool:
        """Older than this run, and yet what it went on from."""
        path = Path(entry.path)
        if self.resumed and path.is_relative_to(self.resumed):
            return True
        if self.run_dir and (self._says_resumed or re.search(_TIMESTAMP, self.run_dir.removeprefix(str(self._cwd)))):
            return path.is_relative_to(self.run_dir)
        said_so = self._says_saved and entry.path in self.saved[-1:]
        return said_so or (self._recipe.continues and not guessed and not self._launch_folder(entry.path))

    def _is_claimed(self, entry: Checkpoint) -> bool:
        folders = [*self.run_dirs, *map(os.path.dirname, self.saved), *filter(None, [self.resumed])]
        own = self._launch_folder(entry.path)  # a folder above that one is shared by all runs
        return any(
            Path(entry.path).is_relative_to(folder) for folder in folders if self._launch_folder(f"{folder}/") == own
        )

    def _is_saved_in(self, folder: str) -> bool:
        return any(Path(path).is_relative_to(folder) for path in self.saved)

    def _is_named(self, folder: str) -> bool:
        """Whether the command names it, as `--name t5` does output/t5_20260301_120000."""
        name = os.path.basename(folder)
        stem = re.sub(rf"[-_]?{_TIMESTAMP}[-_]?", "", name)
        return stem in self._words or (folder in self._given_paths and folder != str(self._cwd))

    def _saved_by_this_command(self, found: list[Checkpoint]) -> list[Checkpoint]:
        """Runs may share a folder, and each put a value of its command in its files' names."""
        names, files = self._recipe.checkpoint_names, self._recipe.checkpoint_files
        if not names:
            return found
        stated = [entry for entry in found if entry.path in (self.resumed, *self.saved)]
        named = [entry for entry in found if _matches(entry, [f"*/{name}" for name in names])]
        # A script that changes folder saves under the same names elsewhere.
        placed = [entry for entry in named if _matches(entry, files)]
        if placed and all(_matches(entry, [f"*/{os.path.basename(file)}" for file in files]) for entry in named):
            named = placed
        own = {entry.path for entry in (*stated, *named)}
        return [entry for entry in found if entry.path in own]

    def _was_made_before(self, folder: str) -> bool:
        """Another run that started earlier, and still saves there."""
        began, stamp = self._began_at, _stamp_in(folder)
        if began is None or self._was_made_at_the_start(folder):
            return False
        if stamp:
            return time.mktime(stamp) < began - 60
        for name in known().files.launch_files:
            with suppress(OSError):
                return os.path.getmtime(f"{folder}/{name}") < began - self._slack
        return False

    def _was_made_at_the_start(self, folder: str) -> bool:
        began, stamp = self._began_at, _stamp_in(folder)
        readings = (time.mktime(stamp), calendar.timegm(stamp)) if stamp else ()
        return began is not None and any(-_ADOPTED_SLACK_S <= made - began < _START_UP_S for made in readings)


def _stamp_in(folder: str) -> time.struct_time | None:
    with suppress(ValueError, IndexError):
        return time.strptime("".join(re.findall(rf"{_TIMESTAMP}[^/]*$", folder)[-1]).ljust(14, "0"), "%Y%m%d%H%M%S")
    return None


def _matches(entry: Checkpoint, patterns: Sequence[str]) -> bool:
    """The checkpoint itself or, if it is a folder, one of its files."""

    def fits(path: str) -> bool:
        name = os.path.basename(path)
        return any(fnmatchcase(path, pattern) and fnmatchcase(name, os.path.basename(pattern)) for pattern in patterns)

    return fits(entry.path) or any(fits(part.path) for part in files_in(entry.path))
