from dataclasses import FrozenInstanceError, field

import pytest

from babysit.frozen import frozen, mutable, replace


@frozen
class Point:
    x: int
    y: int = 2
    tags: tuple[str, ...] = field(default_factory=tuple)


def test_it_behaves_as_a_frozen_dataclass():
    point = Point(x=1)
    assert repr(point) == "Point(x=1, y=2, tags=())"
    assert {point, Point(tags=(), y=2, x=1)} == {point}
    assert replace(point, y=3) == Point(x=1, y=3) != point
    with pytest.raises(FrozenInstanceError):
        point.x = 5
    with pytest.raises(TypeError, match="no field z"):
        replace(point, z=1)


@pytest.mark.parametrize(("given", "message"), [({}, "needs x"), ({"x": 1, "z": 1}, "no field z")])
def test_wrong_fields_are_errors(given, message):
    with pytest.raises(TypeError, match=message):
        Point(**given)


@mutable
class Counter:
    name: str
    count: int = 0
    seen: list[int] = field(default_factory=list)


def test_a_mutable_one_takes_its_fields_in_order_and_shares_no_default():
    counter = Counter("a", 1)
    counter.seen.append(5)
    counter.count += 1
    assert counter == Counter("a", 2, seen=[5])
    assert Counter("b").seen == []
