"""Keeps the hook's own errors, and its own calls, away from the job."""

import sys

from . import record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _call(function: "Callable[..., object]", *arguments: object) -> None:
    if not record.current.off:
        try:
            function(*arguments)
        except Exception as problem:
            if _is_from_a_signal_handler(problem):
                raise
            record.current.switch_off(problem)
            record.current.write()


# Calls a function of the hook. The torch adapter replaces these two, so that `torch.compile` never traces the hook.
call: "Callable[..., None]" = _call
is_traced: "Callable[[], bool]" = bool


def is_nested() -> bool:
    """Whether the present `call` has interrupted another."""
    calls, frame = 0, sys._getframe()
    while frame.f_back:
        frame = frame.f_back
        calls += frame.f_code is _call.__code__
    return calls > 1


def _is_from_a_signal_handler(problem: Exception) -> bool:
    """The job's handlers run wherever the main thread is, and may raise to end a loop or to time a step out."""
    signals, traceback = sys.modules["_signal"], problem.__traceback__
    handlers = [getattr(signals.getsignal(number), "__code__", None) for number in signals.valid_signals()]
    while traceback:
        if traceback.tb_frame.f_code in handlers:
            return True
        traceback = traceback.tb_next
    return False


def wrapped(original: "Callable[..., Any]", after: "Callable[..., None]") -> "Callable[..., Any]":
    """`original`, which now also calls `after(result, args, kwargs)` when it has returned."""
    import functools  # any library that is adapted has imported it

    @functools.wraps(original)
    def babysit_hook(*args: "Any", **kwargs: "Any") -> "Any":
        result = original(*args, **kwargs)
        if not is_traced():
            call(after, result, args, kwargs)
        return result

    return babysit_hook


def wrap(owner: object, name: str, after: "Callable[..., None]") -> None:
    """Replaces a function of a module or a class with its `wrapped` self. A version that lacks it is left alone."""
    if hasattr(owner, name):
        setattr(owner, name, wrapped(getattr(owner, name), after))


def argument(args: "tuple[Any, ...]", kwargs: "dict[str, Any]", position: int, name: str) -> "Any":
    """One argument of a call, whether it was given by position or by name."""
    return args[position] if len(args) > position else kwargs.get(name)
