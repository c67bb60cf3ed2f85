"""Reads a pickle into inert data. Nothing that it names is imported, built or called."""

import pickletools
from dataclasses import dataclass, field
from typing import Any


class Float(float):
    """A float that knows where its eight bytes lie in the pickle."""

    offset: int


@dataclass(eq=False)
class Call:
    """An object that the pickle would build."""

    name: str
    arguments: Any = ()
    items: dict[Any, Any] = field(default_factory=dict)
    state: Any = None


@dataclass(frozen=True)
class Storage:
    key: str
    kind: str  # such as FloatStorage


_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


def read_pickle(data: bytes) -> tuple[Any, list[Storage]]:
    """The pickled value, and the tensor storages that it refers to. Raises ValueError if it is damaged."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    storages: list[Storage] = []

    def take(count: int) -> list[Any]:
        taken, stack[len(stack) - count :] = stack[len(stack) - count :], []
        return taken

    try:
        for opcode, argument, position in pickletools.genops(data):
            name = opcode.name
            marked = take(len(stack) - marks.pop()) if pickletools.markobject in opcode.stack_before else []
            if name == "MARK":
                marks.append(len(stack))
            elif name in ("BINPUT", "LONG_BINPUT", "PUT", "MEMOIZE"):
                memo[len(memo) if name == "MEMOIZE" else argument] = stack[-1]
            elif name in ("BINGET", "LONG_BINGET", "GET"):
                stack.append(memo[argument])
            elif name == "BINFLOAT":
                stack.append(number := Float(argument or 0.0))
                number.offset = (position or 0) + 1
            elif name in ("GLOBAL", "STACK_GLOBAL"):
                stack.append(Call(str(argument or " ".join(take(2)))))
            elif name in ("REDUCE", "NEWOBJ", "NEWOBJ_EX"):
                callee, arguments, *_ = take(len(opcode.stack_before))
                stack.append({} if callee.name == "collections OrderedDict" else Call(callee.name, arguments))
            elif name == "BINPERSID":
                reference = stack.pop()
                storages.append(Storage(str(reference[2]), reference[1].name.rpartition(" ")[2]))
                stack.append(storages[-1])
            elif name in ("SETITEM", "SETITEMS"):
                pairs = marked if name == "SETITEMS" else take(2)
                target = stack[-1].items if isinstance(stack[-1], Call) else stack[-1]
                target.update(zip(pairs[::2], pairs[1::2], strict=True))
            elif name in ("APPEND", "APPENDS", "ADDITEMS"):
                items = take(1) if name == "APPEND" else marked
                if isinstance(stack[-1], list):
                    stack[-1] += items
            elif name == "BUILD":
                state = stack.pop()
                if isinstance(stack[-1], Call):
                    stack[-1].state = state
            elif name.startswith("TUPLE") or name == "FROZENSET":
                stack.append(tuple(take(int(name[-1])) if name[-1].isdigit() else marked))
            elif name in ("EMPTY_DICT", "EMPTY_LIST", "EMPTY_SET"):
                stack.append({} if name == "EMPTY_DICT" else [])
            elif name == "STOP":
                return stack.pop(), storages
            elif name == "POP":
                stack.pop()
            elif opcode.stack_after:
                stack.append(_CONSTANTS.get(name, argument))
    except (LookupError, TypeError, AttributeError) as problem:
        raise ValueError(f"damaged pickle: {problem!r}") from None
    raise ValueError("the pickle has no end")
