"""Rules about the loss on simulated curves, which are judged after every reading as a live run is."""

import math
import random

import pytest

from babysit.engine.judge import judge
from babysit.engine.leaps import has_lasting_leap, regression
from babysit.model.hook import Hook, Point
from babysit.model.log import Series
from babysit.observe.text import run_from_text

EPOCHS, CURVES = 24, 10


def falling(epoch):
    return 1 + math.exp(-epoch / 3)


def turning(epoch):
    return falling(epoch) + 0.05 * max(epoch - 8, 0)


def ever_fires(project, rule, train, dev):
    lines = [f"Epoch {at + 1}: train loss = {train[at]:.4f}, dev loss = {dev[at]:.4f}\n" for at in range(EPOCHS)]
    watched = dev if rule == "overfitting" else train
    looks = [at for at in range(3, EPOCHS) if watched[at] > watched[at - 1] > watched[at - 2]]
    return any(
        judge(run_from_text(project, "".join(lines[: at + 1])), [project.rules[rule]], {}, 0).findings for at in looks
    )


@pytest.mark.parametrize(
    ("rule", "course", "noise", "expected"),
    [
        ("overfitting", falling, 0.15, 0),
        ("overfitting", turning, 0.05, CURVES),
        ("loss-rising", lambda epoch: 0.693 + epoch / 30_000, 0.00001, 0),
        ("loss-rising", turning, 0.01, CURVES),
    ],
    ids=["noise alone", "overfitting under noise", "a creep of 0.1%", "a rise under noise"],
)
def test_a_rise_counts_only_beyond_the_noise(project, rule, course, noise, expected):
    draw, smooth = random.Random(0), [2 * 0.93**epoch for epoch in range(EPOCHS)]
    curves = [[draw.gauss(course(epoch), noise) for epoch in range(EPOCHS)] for _ in range(CURVES)]
    pairs = [(smooth, curve) if rule == "overfitting" else (curve, curve) for curve in curves]
    assert sum(ever_fires(project, rule, *pair) for pair in pairs) == expected


@pytest.mark.parametrize(
    ("level", "spread", "expected"),
    [(lambda at: 1, 0.3, 0), (lambda at: 1, 1.5, 0), (lambda at: 1 if at < 40 else 700, 0.4, CURVES)],
    ids=["noise alone", "losses of single examples", "a leap under noise"],
)
def test_a_leap_counts_only_beyond_the_noise(level, spread, expected):
    draw = random.Random(0)
    curves = [tuple(level(at) * draw.lognormvariate(0, spread) for at in range(60)) for _ in range(CURVES)]
    seen = [[has_lasting_leap(Series(name="loss", values=curve[:end]), 4) for end in range(61)] for curve in curves]
    assert sum(map(any, seen)) == expected


def learned(step):
    return 0.1 + 2.2 * math.exp(-step / 100)


@pytest.mark.parametrize(
    ("later", "rate", "norm", "spread", "expected"),
    [
        (lambda step: 2.3, 1, 1, 0.03, CURVES),
        (lambda step: 1.8, 30, 1, 0.1, CURVES),
        (lambda step: 5 + 50 * math.exp(6 - step / 100), 1, 9, 0.2, CURVES),
        (lambda step: 1.4, 1, 1, 0.1, 0),
        (lambda step: 2 * learned(step - 600), 1, 1, 0.1, 0),
        (lambda step: 0.1 * 1.006 ** (step - 600), 1, 1, 0.1, 0),
        (learned, 30, 1, 1.5, 0),
    ],
    ids=[
        "guessing",
        "under a higher rate",
        "sinking, with huge weights",
        "mixup",
        "a new task",
        "a slow rise",
        "noise",
    ],
)
def test_a_collapse_is_told_from_harder_data(later, rate, norm, spread, expected):
    draw, found = random.Random(0), 0
    for _ in range(CURVES):
        points = [
            Point(
                step=step,
                time=step,
                loss=(learned if step < 600 else later)(step) * draw.lognormvariate(0, spread),
                lr=0.001 * (1 if step < 600 else rate),
                weight_norm=7,
            )
            for step in [*range(1, 1168, 64), *range(1168, 1200)]
        ]
        found += bool(regression(Hook(history=tuple(points), newest_optimizer_at=1, weight_norm=7 * norm), 2, 30))
    assert found == expected
