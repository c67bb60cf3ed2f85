"""Checks framework files and merges them into the one `Framework` that the readers of logs, scripts and disks ask.

What is merged holds for the whole process, so one that watches several projects applies each one's files to all.
"""

import re
import shlex
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, get_args

from babysit.codec import KeyPath
from babysit.config.document import Document
from babysit.config.precompiled import precompiled
from babysit.config.project import Project, bundled_definitions, bundled_files
from babysit.frozen import replace
from babysit.model import framework as model
from babysit.model.framework import (
    MARKER_NAMES,
    MEMORY_PHASES,
    MEMORY_SIZES,
    TRACKER_MARKERS,
    TRIAL_EVENTS,
    Framework,
    Tracker,
)
from babysit.model.recipe import KnobName
from babysit.model.units import with_sizes
from babysit.regexes import MOST_REPEATS, compiled, limit_time_of, repeats_in

_GROUPS_NEEDED = {
    "run_dir": ("path",), "checkpoint": ("path",), "batch_size": ("size",), "trial": TRIAL_EVENTS, "run_folder": ("id",)
}  # fmt: skip

_own: dict[Path, dict[str, Framework]] = {}  # by project


@cache
def known() -> Framework:
    """Returns all frameworks merged into one. A project's own replaces the bundled one of the same id."""
    if any(_own.values()):
        return _merge_all()
    sources = [*bundled_files("frameworks"), model.__file__, __file__]
    return precompiled("frameworks-merged", sources, _merge_all) or _merge_all()


def _merge_all() -> Framework:
    frameworks = {key: framework for key, (framework, _) in bundled_definitions(Framework, "frameworks").items()}
    for own in _own.values():
        frameworks |= own
    merged: Framework = _merged([replace(framework, tests=()) for framework in frameworks.values()])
    return replace(merged, id="all", description="")


def use_frameworks(project: Project) -> None:
    """Checks a project's own frameworks, puts their patterns under the time limit, and adds them to `known`."""
    own = {key: framework for key, (framework, _) in project.own_frameworks.items()}
    for framework, file in project.own_frameworks.values():
        check_framework(framework, Document(Path(file)))
        for source in _patterns(framework).values():
            limit_time_of(source)
    if own != _own.get(project.root, {}):
        _own[project.root] = own
        known.cache_clear()


def any_found(patterns: Sequence[str], text: str) -> bool:
    """Tells whether one of a framework's patterns is found in the text. One that ran out of time is not."""
    for source in patterns:
        try:
            if compiled(source).search(text):
                return True
        except TimeoutError:
            continue
    return False


def in_own_folder(path: str) -> bool:
    """Tells whether a file lies in a folder that a tracker keeps for itself."""
    return any(f"{folder}/" in path for folder in known().files.own_folders)


def tracker_named(name: str) -> Tracker:
    """Returns the tracker of this name, or one of which nothing is known if no file describes it."""
    return next((tracker for tracker in known().trackers if tracker.name == name), Tracker(name=name))


def check_framework(framework: Framework, document: Document) -> None:
    """Raises, naming the line, for the mistakes that the file's shape does not show."""
    for marker in framework.log.markers:
        document.require_known(("log", "markers", marker), "marker", marker, MARKER_NAMES)
    for size in framework.memory.sizes:
        document.require_known(("memory", "sizes", size), "size", size, MEMORY_SIZES)
    for phase in framework.memory.phases:
        document.require_known(("memory", "phases", phase), "phase", phase, MEMORY_PHASES)
    for keys, source in _patterns(framework).items():
        is_named = keys[1] == "markers" or keys[0] == "trackers"
        if problem := _pattern_problem(source, str(keys[2]) if is_named else None):
            raise document.error(keys, problem)
    for size, sources in framework.memory.sizes.items():
        if any(source.count("SIZE") != 1 or re.compile(with_sizes(source)).groups != 1 for source in sources):
            raise document.error(("memory", "sizes", size), "each pattern needs SIZE once, and no group of its own")
    knobs = framework.knobs
    tables: dict[KeyPath, dict[str, Any]] = {("keywords",): knobs.keywords, ("names",): knobs.names}
    tables |= {("pinned_by", flag): table for flag, table in knobs.pinned_by.items()}
    for keys, table in tables.items():
        for knob in table:
            document.require_known(("knobs", *keys, knob), "knob", knob, get_args(KnobName))
    for at, line in enumerate(framework.command_lines):
        if not (line.calls or line.programs or line.installed):
            raise document.error(("command_lines", at), "a command line needs `calls` or `programs`, or `installed`")
        for knob in line.resume_ignores:
            document.require_known(("command_lines", at, "resume_ignores"), "knob", knob, get_args(KnobName))
        _check_resume(document, ("command_lines", at, "resume"), line.resume or "")
    for section in ("log", "script", "saves", "files", "processes"):
        for key, values in vars(getattr(framework, section)).items():
            if "" in values or () in values:  # it would fit everything
                raise document.error((section, key), f"{key}: an entry is empty")
    _check_globs(document, ("files", "latest_metrics"), framework.files.latest_metrics)
    for at, tracker in enumerate(framework.trackers):
        _check_tracker(document, ("trackers", at), tracker)


def _check_globs(document: Document, keys: KeyPath, patterns: Sequence[str]) -> None:
    for at, pattern in enumerate(patterns):
        if pattern.startswith("/") or "**" in pattern or not Path(pattern).parts:
            raise document.error((*keys, at), "expected a relative pattern without **")


def _check_tracker(document: Document, keys: KeyPath, tracker: Tracker) -> None:
    document.require_known((*keys, "marker"), "marker", tracker.marker, TRACKER_MARKERS)
    for key, value in vars(tracker).items():
        if value == "" or (isinstance(value, tuple) and "" in value):
            raise document.error((*keys, key), f"{key}: an entry is empty")
    if bool(tracker.folders) != bool(tracker.run_folder):
        raise document.error(keys, "a tracker needs both `folders` and `run_folder`, or neither")
    if (tracker.id_variable and not tracker.run_folder) or (tracker.resume_env and not tracker.id_variable):
        raise document.error(keys, "`resume_env` needs `id_variable`, which needs `run_folder`")
    for name in filter(None, (tracker.id_variable, tracker.group_variable, *tracker.resume_env)):
        if not name.isidentifier():
            raise document.error(keys, f"{name!r} is not the name of an environment variable")
    _check_globs(document, (*keys, "live_files"), tracker.live_files)


def _check_resume(document: Document, keys: KeyPath, words: str) -> None:
    try:
        shlex.split(words)
    except ValueError as error:
        raise document.error(keys, f"resume: {error}") from None
    for placeholder in re.findall(r"\{\{\s*(.*?)\s*\}\}", words):
        document.require_known(keys, "name", placeholder, ("checkpoint", "run_dir", "number"))


def _patterns(framework: Framework) -> dict[KeyPath, str]:
    """Its regular expressions, by where each stands in the file."""
    lists: dict[KeyPath, Sequence[str]] = {("log", "asides"): framework.log.asides}
    lists["log", "inner_loops"] = framework.log.inner_loops
    lists |= {("log", "markers", marker): sources for marker, sources in framework.log.markers.items()}
    lists |= {("command_lines", at, "option_classes"): c.option_classes for at, c in enumerate(framework.command_lines)}
    lists |= {("hooked_trainers", at, "objects"): each.objects for at, each in enumerate(framework.hooked_trainers)}
    lists["processes", "helpers"] = framework.processes.helpers
    for size, sources in framework.memory.sizes.items():
        lists["memory", "sizes", size] = [with_sizes(source) for source in sources]
    for name, phase in framework.memory.phases.items():
        lists |= {("memory", "phases", name, key): sources for key, sources in vars(phase).items()}
    for at, signs in enumerate(framework.signs):
        lists |= {("signs", at, key): sources for key, sources in vars(signs).items() if key != "name"}
    patterns = {(*keys, at): source for keys, sources in lists.items() for at, source in enumerate(sources)}
    for at, tracker in enumerate(framework.trackers):
        if tracker.run_folder:
            patterns["trackers", at, "run_folder"] = tracker.run_folder
    return patterns


def _pattern_problem(source: str, marker: str | None) -> str | None:
    if repeats_in(source) > MOST_REPEATS:
        return f"the counted repeats of a regular expression multiply to more than {MOST_REPEATS}"
    try:
        pattern = re.compile(source)
    except (re.error, RecursionError, OverflowError) as error:
        return f"bad regular expression: {error}"
    if not source:
        return "an empty pattern matches every line"
    needed = _GROUPS_NEEDED.get(marker or "", ())
    if needed and not pattern.groupindex.keys() & needed:
        return f"a pattern for `{marker}` needs a group named {' or '.join(needed)}"
    for name in pattern.groupindex.keys() & {"size", "number"}:
        if not re.search(rf"\(\?P<{name}>\\d(\+|\{{[\d,]+\}})\)", source):
            return rf"the group {name} holds digits only: write (?P<{name}>\d+)"
    return None


def _merged(values: Sequence[Any]) -> Any:
    first = values[0]
    if isinstance(first, tuple):
        return tuple(item for value in values for item in value)
    if isinstance(first, dict):
        keys = dict.fromkeys(key for value in values for key in value)
        return {key: _merged([value[key] for value in values if key in value]) for key in keys}
    return first if isinstance(first, str | int) else type(first)(**_merged([vars(value) for value in values]))
