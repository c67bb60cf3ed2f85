"""Makes dataclasses that are cheap to define.

`@frozen` is `@dataclass(frozen=True, kw_only=True)` and `@mutable` is `@dataclass`, at a tenth of the cost.

`dataclass` compiles six methods for each class, which for all of babysit's took longer than the rest of a `check`.
These are shared instead. `fields` works as usual, and `replace` here is that of `dataclasses`, six times as fast.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

T = TypeVar("T")

if TYPE_CHECKING:
    from dataclasses import replace as replace  # which mypy checks field by field

    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**options):
        return lambda decorator: decorator

    def replace(original, /, **changes):
        """Returns a copy of a dataclass, with these fields changed."""
        cls = type(original)
        if cls.__eq__ is _equal:
            vars(copy := object.__new__(cls)).update(vars(original), **changes)
            if len(vars(copy)) == len(cls.__dataclass_fields__):
                return copy
        return dataclasses.replace(original, **changes)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    """Makes a class an immutable, hashable dataclass whose fields are given by keyword."""
    made = _with_shared_methods(cls, kw_only=True)
    made.__hash__, made.__setattr__, made.__delattr__ = _hash, _refuse, _refuse
    return cls


@dataclass_transform(field_specifiers=(field,))
def mutable(cls: type[T]) -> type[T]:
    """Makes a class a dataclass whose fields can be changed, and which cannot be hashed."""
    _with_shared_methods(cls, kw_only=False).__hash__ = None
    return cls


def added_later(default: T) -> T:
    """Declares a field that `codec.encode` writes only where it differs from its default.

    A released babysit that still runs can then read the rest.
    """
    return field(default=default, metadata={"added_later": True})


def _with_shared_methods(cls: Any, kw_only: bool) -> Any:
    cls.__doc__ = cls.__doc__ or cls.__name__  # else `dataclass` takes its time to write one
    dataclass(cls, init=False, repr=False, eq=False, kw_only=kw_only)
    cls.__init__, cls.__eq__, cls.__repr__ = _initialiser(cls), _equal, _describe
    return cls


def _initialiser(cls: Any) -> Callable[..., None]:
    defaults = {entry.name: entry.default for entry in fields(cls)}
    unset = [(entry.name, entry.default_factory) for entry in fields(cls) if entry.default is MISSING]

    def initialise(self: object, /, *in_order: Any, **given: Any) -> None:
        if in_order:
            given = dict(zip(cls.__match_args__[: len(in_order)], in_order, strict=True), **given)
        values = vars(self)
        values.update(defaults)
        values.update(given)
        if len(values) != len(defaults):
            raise TypeError(f"{cls.__name__} has no field {min(given.keys() - defaults)}")
        for name, factory in unset:
            if name not in given:
                if factory is MISSING:
                    raise TypeError(f"{cls.__name__} needs {name}")
                values[name] = factory()

    return initialise


def _equal(self: object, other: object) -> bool:
    return type(self) is type(other) and vars(self) == vars(other)


def _hash(self: object) -> int:
    return hash(tuple(vars(self).values()))


def _describe(self: object) -> str:
    return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def _refuse(self: object, name: str, value: object = None) -> NoReturn:
    raise FrozenInstanceError(f"cannot change {name}")
