"""Puts a changed training command back into its shell or batch script, in a copy."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from babysit.frozen import replace
from babysit.launch.rewrite.keep_checkpoints import sparing
from babysit.launch.rewrite.shell_words import CannotEdit, appending, standing_in_for, with_words
from babysit.launch.shell.training import ParsedLaunch, ScriptCall
from babysit.model.errors import Refusal
from babysit.model.job import Launch


def rewrap(parsed: ParsedLaunch, inner: Launch, scratch: Path, kept: Sequence[str] = ()) -> Launch:
    """Replaces a launch's training command by `inner`. Edited copies go in `files`, under `scratch`.

    `kept` are glob patterns of paths that the script must no longer remove before it trains.
    """
    launch, found = parsed.launch, parsed.training
    if found is None:
        if inner.argv != launch.argv:
            parsed.require_identified()
        return inner
    added = {name: value for name, value in inner.env.items() if found.launch.env.get(name) != value}
    edited = _put(replace(launch, files=inner.files, caveats=inner.caveats), found.route, inner.argv, scratch, kept)
    return replace(edited, env=launch.env | added)


def _put(
    launch: Launch, route: Sequence[ScriptCall], wanted: Sequence[str], scratch: Path, kept: Sequence[str]
) -> Launch:
    call, files = route[0], launch.files
    wrapper, index = call.wrapper, call.index
    if route[1:]:
        called = replace(route[1].launch, files=files, caveats=launch.caveats)
        nested = _put(called, route[1:], wanted, scratch / "called", kept)
        wanted, files, launch = nested.argv, nested.files, replace(launch, caveats=nested.caveats)
    try:
        text = with_words(wrapper.text, wrapper.read, index, (*call.commands[index].argv[: call.start], *wanted))
    except CannotEdit as word:
        raise Refusal(
            f"babysit cannot put {shlex.quote(str(word))} into the training command without changing more. "
            "Write that command's flags out in the script, or put `babysit run --` before it there"
        ) from None
    text = appending(text, wrapper.read(text), index)
    text, skipped = sparing(text, wrapper.read, index, kept)
    caveats = (f"`{command}` no longer removes the checkpoints" for command in skipped)
    launch = replace(launch, caveats=(*launch.caveats, *caveats))
    if text == wrapper.text:
        return replace(launch, files=files)
    if wrapper.path:
        copy = str(scratch / os.path.basename(wrapper.path))
        text = text if wrapper.submitted else standing_in_for(text, wrapper.name)
        words, files = [copy], {path: old for path, old in files.items() if path != wrapper.path} | {copy: text}
        if wrapper.words.start == 0:  # the copy does not exist yet, and may lie where nothing can be executed
            words = [*text.partition("\n")[0].removeprefix("#!").split(), copy]
    elif wrapper.submitted:
        words = [wrapper.text_option + text]
    else:
        words = text.split(" ") if len(wrapper.words) > 1 else [text]
    argv = (*launch.argv[: wrapper.words.start], *words, *launch.argv[wrapper.words.stop :])
    return replace(launch, argv=argv, files=files)
