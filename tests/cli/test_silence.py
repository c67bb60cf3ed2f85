import pytest
from click.testing import CliRunner

from babysit.cli.silence import command
from babysit.model.errors import BabysitError
from tests.support.clock import FakeClock
from tests.support.watching import NAN_LOG, configure, monitor_of


@pytest.fixture
def silence(workspace, monkeypatch):
    configure(workspace)
    workspace.write("train.log", NAN_LOG)
    monkeypatch.chdir(workspace.root)
    return lambda *words: CliRunner().invoke(command, words, catch_exceptions=False).output.strip()


def test_check_honours_a_silence_until_it_runs_out(workspace, silence):
    assert silence() == "nothing is silenced"
    assert silence("loss-nan", "--for", "2h") == silence() == "loss-nan is silenced for 2h00m in every run"
    report = workspace.check()
    assert report["findings"] == [] and [finding["rule"] for finding in report["silenced"]] == ["loss-nan"]
    clock = FakeClock()
    clock.advance(7300)
    assert monitor_of(workspace, clock=clock).tick().status == "critical"


def test_one_runs_silence_is_lifted_with_or_without_its_name(workspace, silence):
    for lift in (["--lift"], ["--lift", "--run", "train"]):
        assert silence("loss-nan", "--run", "train").endswith("1h00m in train")
        silence("loss-nan", *lift)
        assert monitor_of(workspace).tick().status == "critical"


@pytest.mark.parametrize(
    "words, why",
    [
        (["los-nan"], "did you mean 'loss-nan'"),
        (["loss-nan", "--run", "trian"], "no run called"),
        (["loss-nan", "--lift"], "is not silenced"),
    ],
)
def test_mistakes_are_named(silence, words, why):
    with pytest.raises(BabysitError, match=why):
        silence(*words)
