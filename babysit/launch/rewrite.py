"""The command for the next launch: the same, but for the knobs and the resume argument."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from babysit.launch.command import set_flag
from babysit.launch.shell import rewrap, unwrap
from babysit.model.job import Launch
from babysit.model.recipe import Recipe


def rewrite(
    launch: Launch, recipe: Recipe, knobs: Mapping[str, float], paths: Mapping[str, str] | None, scratch: Path
) -> Launch:
    """`paths` fills in `checkpoint` and `run_dir`; None means not to resume. Writes nothing: see `Launch.files`."""
    inner = unwrap(launch)
    argv = inner.argv
    for name, value in knobs.items():
        argv = set_flag(argv, recipe.knobs[name].flag, f"{value:.10g}")
    if paths is not None and recipe.resume and recipe.resume.words:
        words = list(recipe.resume.words)
        for name, path in paths.items():
            words = [word.replace(f"{{{{{name}}}}}", path) for word in words]
        while words:
            flag, equals, given = words.pop(0).partition("=")
            takes_next = not equals and words and not words[0].startswith("-")
            argv = set_flag(argv, flag, words.pop(0) if takes_next else given if equals else None)
    return rewrap(launch, replace(inner, argv=argv), scratch)
