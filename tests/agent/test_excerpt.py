import pytest

from babysit.agent.excerpt import MOST_CHARACTERS, MOST_LINES, excerpt
from babysit.model.errors import BabysitError


@pytest.fixture
def log(tmp_path):
    return tmp_path / "train.log"


@pytest.mark.parametrize(("around", "first"), [(1, 1), (104_858, 104_856), (300_000, 299_996), (None, 299_996)])
def test_numbers_are_right_anywhere_in_a_long_log(log, around, first):
    log.write_text("".join(f"n {number:07}\n" for number in range(1, 300_001)))
    assert excerpt(log, around, 5) == ({number: f"n {number:07}" for number in range(first, first + 5)}, 300_000)


def test_a_progress_bar_shows_its_last_frame(log):
    bar = "".join(f"\r{step}/300000 loss 0.5" for step in range(300_001))
    log.write_bytes(f"start\r\n{bar}\n\x1b[31m\xe9nd\x1b[0m\r".encode())
    assert excerpt(log, None, 9) == ({1: "start", 2: "300000/300000 loss 0.5", 3: "\xe9nd"}, 3)


def test_it_is_bounded_and_keeps_the_line_that_was_asked_for(log):
    log.write_text("short\n" * 1000 + ("x" * 5000 + "\n") * 500)
    assert len(excerpt(log, 500, 10**6)[0]) == MOST_LINES
    lines, _ = excerpt(log, 1250, 200)
    assert 1250 in lines
    assert sum(map(len, lines.values())) <= MOST_CHARACTERS


def test_an_empty_log_and_a_line_past_the_end(log):
    log.touch()
    assert excerpt(log, None, 5) == ({}, 0)
    with pytest.raises(BabysitError, match="only 0 lines"):
        excerpt(log, 3, 5)
