"""`@frozen` is `@dataclass(frozen=True, kw_only=True)` at a tenth of the start-up time.

`dataclass` compiles six methods for each class, which for all of babysit's took longer than the rest of a `check`.
These are shared instead. `fields` and `replace` work as usual.
"""

from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

T = TypeVar("T")

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**options):
        return lambda decorator: decorator


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    made: Any = cls
    made.__doc__ = cls.__doc__ or cls.__name__  # else `dataclass` takes its time to write one
    dataclass(made, init=False, repr=False, eq=False, kw_only=True)
    made.__init__ = _initialiser(made)
    made.__eq__, made.__hash__, made.__repr__ = _equal, _hash, _describe
    made.__setattr__ = made.__delattr__ = _refuse
    return cls


def _initialiser(cls: Any) -> Callable[..., None]:
    defaults = {entry.name: entry.default for entry in fields(cls)}
    unset = [(entry.name, entry.default_factory) for entry in fields(cls) if entry.default is MISSING]

    def initialise(self: object, /, **given: Any) -> None:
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
