"""What the stacks of a silent job say: where it is, which rank differs, and whether it only spins."""

import os
import re
import time
import zlib
from collections import Counter
from dataclasses import field

from babysit.frozen import added_later, frozen, replace
from babysit.model.log import Frame
from babysit.model.snapshot import Run
from babysit.probes.stacks import Stack, StacksUnavailable, source_lines, take_stacks

_SAMPLES = 5
_LONGEST_INTERVAL_S = 30
_COLLECTIVES = r"barrier|all_?reduce|all_?gather|all_to_all|broadcast|reduce_scatter|(init|destroy)_process_group"
# A long computation also keeps to one line. Only where a thread waits, on a peer or the GPU, is that being stuck.
_WAITS = rf"{_COLLECTIVES}|synchronize|_run_backward|\b(backward|wait|recv|send|acquire|item|cpu|tolist)\("
_HIDDEN_COLLECTIVES = r"_run_backward|_sync_|_distributed_|_rebuild_buckets|\b(synchronize|backward|item|cpu|tolist)\("
_EMPTY_LOOP = r"while (True|1|not [\w.]+(\(\))?): ?(pass|continue)\b"


@frozen
class StackSamples:
    """What the stacks taken during one silence have shown."""

    count: int = 0
    first_at: float = 0  # these times are by the monotonic clock
    last_at: float = 0
    # For each process at a place where it can wait: a digest of its stack, how often in a row it was seen, since when.
    unchanged: dict[str, tuple[int, int, float]] = field(default_factory=dict)
    lines: tuple[str, ...] = ()
    gist: str | None = None
    ran: str | None = added_later(None)  # `main_threads_ran` just before the last were taken


def sample_stacks(before: StackSamples, run: Run, first_interval_s: float, ran: str | None) -> StackSamples:
    """Takes the job's stacks again if that is due: a few in quick succession, then ever more seldom."""
    now = time.monotonic()
    interval = first_interval_s * (1 if before.count < _SAMPLES else min(before.count, _LONGEST_INTERVAL_S))
    if before.count and 0 <= now - before.last_at < interval:
        return before
    samples = replace(
        before, count=before.count + 1, first_at=before.first_at or now, last_at=now, unchanged={}, ran=None
    )
    try:
        stacks = take_stacks(run.job.pids)
    except StacksUnavailable as problem:
        return replace(samples, lines=before.lines or (f"No stacks were taken: {problem}.",))
    unchanged = {}
    for stack in stacks:
        if (digest := _waiting_digest(stack)) is not None:
            seen, count, since = before.unchanged.get(str(stack.pid), (None, 0, now))
            unchanged[str(stack.pid)] = (digest, count + 1, since) if seen == digest else (digest, 1, now)
    lines, gist = describe(stacks, run.cwd)
    return replace(samples, unchanged=unchanged, lines=lines, gist=gist, ran=ran)


def are_stuck(samples: StackSamples, pids: list[str]) -> bool | None:
    """Whether these processes have waited at one place for most of the time sampled; None if it is too early."""
    streaks = [samples.unchanged.get(pid, (0, 0, samples.last_at)) for pid in pids]
    if samples.count < _SAMPLES:
        return None if all(count == samples.count for _, count, _ in streaks) else False
    halfway = (samples.first_at + samples.last_at) / 2
    return all(count >= _SAMPLES and since <= halfway for _, count, since in streaks)


def describe(stacks: list[Stack], cwd: str | None) -> tuple[tuple[str, ...], str]:
    """Returns a line for each rank saying where it is, and a sentence that sums them up."""
    peers = [stack for stack in stacks if not _is_bystander(stack)] or stacks
    peers.sort(key=lambda stack: (stack.rank or 0, stack.pid))
    places = {stack.pid: _place(_own_frame(stack), cwd) for stack in peers}
    lines = [_line(stack, places[stack.pid]) for stack in peers]
    commonest, count = Counter(places.values()).most_common(1)[0]
    outside = [stack for stack in peers if not _collective(stack)]
    # DDP and FSDP hide their collectives in the backward pass, and NCCL's show only where the GPU is next waited for.
    elsewhere = [stack for stack in peers if not re.search(_HIDDEN_COLLECTIVES, _code(stack.frames[-1]))]
    if 0 < len(outside) < len(peers):
        odd, others = outside, "the others wait in a collective"
    elif len(peers) / 2 < count < len(peers):
        odd, others = [stack for stack in peers if places[stack.pid] != commonest], f"the others are at {commonest}"
    elif 0 < len(elsewhere) < len(peers) and all(stack.rank is not None for stack in peers):
        odd, others = elsewhere, "the others seem to wait for it in the backward pass or on the GPU"
    else:
        return tuple(lines), f"It is at {', '.join(dict.fromkeys(places.values()))}."
    who = ", ".join(f"{_name(stack)} at {places[stack.pid]}" for stack in odd)
    gist = f"The odd {'one out is' if len(odd) == 1 else 'ones out are'} {who}; {others}."
    return (*lines, gist), gist


def _line(stack: Stack, place: str) -> str:
    own, innermost = _own_frame(stack), stack.frames[-1]
    inside = "" if own is innermost else f", inside {innermost.function} ({_place(innermost, None)})"
    pid = "" if stack.rank is None else f" (pid {stack.pid})"
    return f"{_name(stack)}{pid}: {place} in {own.function}{inside}"


def _name(stack: Stack) -> str:
    return f"pid {stack.pid}" if stack.rank is None else f"rank {stack.rank}"


def _own_frame(stack: Stack) -> Frame:
    return next((frame for frame in reversed(stack.frames) if frame.is_users), stack.frames[-1])


def _place(frame: Frame, cwd: str | None) -> str:
    inside = cwd and frame.file.startswith(cwd + os.sep)
    return f"{os.path.relpath(frame.file, cwd) if inside else os.path.basename(frame.file)}:{frame.line}"


def _is_bystander(stack: Stack) -> bool:
    """The parent of spawned ranks, and multiprocessing's own helper."""
    return any(
        frame.file.endswith("/multiprocessing/resource_tracker.py")
        or (frame.file.endswith("/multiprocessing/spawn.py") and frame.function.endswith("join"))
        for frame in stack.frames
    )


def _code(frame: Frame) -> str:
    return f"{frame.function}( {' '.join(source_lines(frame)).partition('#')[0]}"


def _collective(stack: Stack) -> bool:
    innermost = stack.frames[-1]
    return innermost.file.endswith("distributed_c10d.py") or bool(re.search(_COLLECTIVES, _code(innermost)))


def _waiting_digest(stack: Stack) -> int | None:
    """Changes whenever the process gets anywhere; None unless each of its running threads is where it can wait."""
    places: list[object] = [stack.state, stack.frames[:-1]]
    for frame in stack.running or stack.frames[-1:]:
        if re.search(_EMPTY_LOOP, " ".join(source_lines(frame, before=1, after=1))):
            places.append(frame.function)  # it is caught now on the loop's one line, now on the other
        elif re.search(_WAITS, _code(frame)):
            places.append(frame)
        else:
            return None
    return zlib.crc32(ascii(places).encode())
