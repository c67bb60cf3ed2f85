"""Works out which checkpoints on disk are this run's."""

import os
from dataclasses import dataclass
from pathlib import Path

from babysit.checkpoints.find import describe, find_checkpoints, run_folder_of
from babysit.model.checkpoint import Checkpoint
from babysit.model.config import RunConfig
from babysit.model.log import Digest
from babysit.model.recipe import Recipe

_USUAL_FOLDERS = ("checkpoints", "ckpt", "ckpts", "output", "outputs", "out", "runs", "results", "lightning_logs")
_CLOCK_SLACK_S = 2


@dataclass(frozen=True)
class Places:
    run_dir: str | None
    checkpoints: list[Checkpoint] | None  # None if there is no telling where the script saves
    guessed: bool = False  # another run of the project might write to the same place


def locate(
    digest: Digest, recipe: Recipe, config: RunConfig, argv: tuple[str, ...], cwd: Path, began_at: float | None
) -> Places:
    printed = digest.marked("run_dir", "path")
    run_dir = os.path.normpath(cwd / printed) if printed and os.path.isdir(cwd / printed) else None
    resumed = _resumed_from(recipe, argv, cwd)
    if config.checkpoints:
        found = find_checkpoints(recipe.checkpoint_folders or [str(cwd / config.checkpoints)])
        inside = [entry for entry in found if run_dir and Path(entry.path).is_relative_to(run_dir)]
        if "*" not in config.checkpoints or run_dir:
            return Places(run_dir, inside if "*" in config.checkpoints else found)
        return _narrow(found, resumed, argv, began_at, guessed=False)
    if run_dir and (found := find_checkpoints([run_dir])):
        return Places(run_dir, found)
    saved = digest.marked("checkpoint", "path")
    searches = (
        (False, [os.path.normpath((cwd / saved).parent)] if saved and os.path.exists(cwd / saved) else [], 0),
        (False, [*recipe.checkpoint_folders, *([resumed] if resumed and os.path.isdir(resumed) else [])], 3),
        (True, [] if run_dir else [str(cwd)], 0),
        (True, [] if run_dir else [str(cwd / name) for name in _USUAL_FOLDERS], 3),
    )
    for guessed, folders, depth in searches:
        places = _narrow(find_checkpoints(folders, depth), resumed, argv, began_at, guessed)
        if places.checkpoints:
            return Places(run_dir, places.checkpoints, places.guessed)
    if resumed and (given := describe(resumed)) and (os.path.isfile(resumed) or given.size):
        return Places(run_dir, [given])
    known_place = run_dir or (recipe.checkpoint_folders and recipe.saves_checkpoints)
    return Places(run_dir, [] if known_place and recipe.saves_checkpoints is not False else None)


def _resumed_from(recipe: Recipe, argv: tuple[str, ...], cwd: Path) -> str | None:
    """The path that the command itself resumes from."""
    flag = recipe.resume.words[0].partition("=")[0] if recipe.resume and recipe.resume.words else None
    for word, following in zip(argv, (*argv[1:], ""), strict=False):
        name, equals, value = word.partition("=")
        path = value if equals else following
        if name == flag and path and os.path.exists(cwd / path):
            return os.path.normpath(cwd / path)
    return None


def _narrow(
    found: list[Checkpoint], resumed: str | None, argv: tuple[str, ...], began_at: float | None, guessed: bool
) -> Places:
    """Leaves out what earlier runs wrote, and prefers a folder that the command names."""
    ours = [
        entry
        for entry in found
        if began_at is None
        or entry.modified >= began_at - _CLOCK_SLACK_S
        or (resumed and Path(entry.path).is_relative_to(resumed))
    ]
    folders = {run_folder_of(entry.path) for entry in ours}
    words = {word.rpartition("=")[2] for word in argv[1:]} - {""}
    named = {folder for folder in folders if any(f"{Path(folder).name}_".startswith(f"{word}_") for word in words)}
    if len(named) == 1:
        return Places(None, [entry for entry in ours if run_folder_of(entry.path) in named])
    return Places(None, ours, guessed or len(folders) > 1)
