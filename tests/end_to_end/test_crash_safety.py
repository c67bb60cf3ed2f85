"""babysit is killed at each point of each playbook. Its successors must finish the repair, with exactly one job."""

import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from babysit.discovery.scope import Scope
from babysit.supervisor.loop import Monitor
from tests.support import dying_babysit
from tests.support.dying_babysit import record_in
from tests.support.workspace import QUIET_MACHINE, is_alive, wait_until

BUILT_IN = sorted(path.stem for path in (Path(__file__).parents[2] / "playbooks").glob("*.yaml"))
OOM = (
    "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 23.65 GiB of which 1.10 GiB is "
    "free. {}Including non-PyTorch memory, this process has {} GiB memory in use. Of the allocated memory {} GiB is "
    "allocated by PyTorch, and {} is reserved by PyTorch but unallocated."
)


@dataclass
class Trouble:
    arguments: tuple[str, ...] = ()
    launches: int = 2
    outcome: str = "verified"
    config: str = ""


def error(message, **expected):
    return Trouble(("--fault", "raise", "--at", "20", "--say", message), **expected)


TROUBLES = {
    "another-node": error("CUDA error: uncorrectable ECC error encountered", launches=1, outcome="reported"),
    "another-port": error("The server socket has failed to listen on any local network address. EADDRINUSE"),
    "defragment": error(OOM.format("", 22.5, 12, "10.00 GiB")),
    "fewer-workers": error(
        "DataLoader worker (pid 7) is killed by signal: Bus error. It is possible that dataloader's "
        "workers are out of shared memory.",
        outcome="unverified",
    ),
    "report": error("a bug", launches=1, outcome="reported"),
    "restart-with-resume": Trouble(("--fault", "kill", "--at", "20")),
    "rollback-lower-lr": Trouble(("--fault", "nan", "--at", "20")),
    "smaller-batch": error(OOM.format("", 22.5, 21.9, "120.00 MiB"), outcome="unverified"),
    "stop-crashed": Trouble(
        ("--fault", "bug-then-hang", "--at", "20"),
        launches=1,
        outcome="reported",
        config="runs: {train: {stall_after: 1s}}",
    ),
    "stop-finished": Trouble(("--max-steps", "20"), launches=1, config="runs: {train: {stall_after: 1s}}"),
    "wait-for-gpu": error(
        OOM.format("Process 4242 has 20.00 GiB memory in use. ", 2.1, 1.6, "9.00 MiB"),
        config="playbooks: {wait-for-gpu: {params: {blind_wait: 0s}}}",
    ),
    "wait-for-space": error("[Errno 28] No space left on device"),
    "own": error("shard 7 is bad", config="rule_dirs: [ops]\nplaybook_dirs: [books]"),
}
OWN_RULE = "{id: bad-shard, severity: critical, match: 'Error: shard . is bad', message: Bad., playbook: own}"
OWN_PLAYBOOK = """
id: own
steps: [{run_command: {argv: [sh, -c, echo once >> ran]}}, stop, launch, verify, {notify: {message: Done}}, write_issue]
"""


def prepare(workspace, playbook):
    """The command of a job that waits before step 20 for `hold-20` to go, and then has the playbook's trouble."""
    workspace.script("toy.py")
    # With a switch for resuming, the checkpoint has to be swapped into place: the longest path through a repair.
    script = workspace.read("train.py").replace('help="checkpoint file"', 'action="store_true"')
    script = script.replace("Path(args.resume)", 'Path("out/last.json")')
    script = script.replace('f"step_{step}.json"', 'f"step_{step}.json" if broken else "last.json"')
    workspace.write("train.py", script + 'print("Training complete", flush=True)\ntime.sleep(3600)\n')
    workspace.write("babysit.yaml", QUIET_MACHINE + TROUBLES[playbook].config)
    workspace.write("ops/shard.yaml", OWN_RULE)
    workspace.write("books/own.yaml", OWN_PLAYBOOK)
    workspace.write("hold-20", "")
    workspace.write("hold-25", "")
    workspace.env["MASTER_PORT"] = "29500"
    return [sys.executable, "train.py", "--pace", "0", *TROUBLES[playbook].arguments]


def jobs(workspace):
    return [launch["pid"] for launch in workspace.launches() if is_alive(launch["pid"])]


def is_training(workspace):
    return "step 19/" in workspace.read("train.log") and not record_in(workspace.root)["journal"]


def outcomes(workspace, playbook):
    return [action["outcome"] for action in record_in(workspace.root)["actions"] if action["playbook"] == playbook]


def kill_babysits_until(done, workspace, deaths, arguments, anywhere):
    """Starts one after another, each to die a step further on than the last."""
    for _ in range(200):
        babysit = dying_babysit.start(workspace, deaths, arguments(), anywhere=anywhere)
        try:
            wait_until(lambda: babysit.exitcode is not None or done())  # noqa: B023
        finally:
            babysit.kill()
            babysit.join()
        assert babysit.exitcode in (-signal.SIGKILL, 0, 1, 2), deaths.with_name("screen").read_text()
        assert len(jobs(workspace)) <= 1, deaths.read_text()
        if done():
            return
    pytest.fail(deaths.with_name("screen").read_text()[-2000:])


@pytest.mark.parametrize("mode", ["check", "run"])
@pytest.mark.parametrize("playbook", [*BUILT_IN, "own"])
def test_killed_at_every_step(workspace, tmp_path, playbook, mode):
    trouble, command, deaths = TROUBLES[playbook], prepare(workspace, playbook), tmp_path / "deaths"
    deaths.touch()
    run, fix = ["run", "--log", "train.log", "--", *command], ["check", "--fix"]
    anywhere = playbook == "rollback-lower-lr"  # the first launch and the bookkeeping are the same for all
    if mode == "run":
        kill_babysits_until(lambda: is_training(workspace), workspace, deaths, lambda: run, anywhere)
    else:
        workspace.start(*command, log="train.log")
        workspace.wait_for_text("train.log", "step 19/")
    monitor = Monitor(Scope(root=workspace.root))
    monitor.tick()
    (workspace.root / "hold-20").unlink()
    wait_until(lambda: any(finding.playbook == playbook for finding in monitor.tick().runs[0].verdict.findings))
    monitor.close()
    if playbook not in ("rollback-lower-lr", "stop-crashed", "stop-finished"):
        wait_until(lambda: not jobs(workspace))
    saved, log = workspace.read("out/last.json"), workspace.read("train.log")

    def again():
        # With neither a job nor a repair to take over, `run` would start the command anew, as it is asked to.
        return run if mode == "run" and (jobs(workspace) or record_in(workspace.root)["journal"]) else fix

    def repaired():
        record = record_in(workspace.root)
        wrapping_up = finishes and not record.get("wrapped_up")
        return trouble.outcome in outcomes(workspace, playbook) and not (record["journal"] or wrapping_up)

    finishes = playbook == "stop-finished"  # its issue file is written again after the repair, as the run ends
    kill_babysits_until(repaired, workspace, deaths, again, anywhere or finishes)

    assert outcomes(workspace, playbook) == [trouble.outcome]
    assert [launch["from"] for launch in workspace.launches()] == [0, 15][: trouble.launches]
    assert len(jobs(workspace)) == trouble.launches - 1
    (issue,) = workspace.issues().values()
    assert ("status: resolved" in issue) == (trouble.outcome == "verified")
    assert "Seen again" not in issue
    assert workspace.read("train.log").startswith(log)
    assert workspace.read("ran") == "once\n" * (playbook == "own")
    if playbook == "rollback-lower-lr":
        assert saved in [path.read_text() for path in workspace.root.glob(".babysit/runs/*/repairs/*/set-aside/*")]
    assert sum(point.startswith(playbook) for point in deaths.read_text().splitlines()) >= 3 * trouble.launches
    if trouble.outcome == "verified":
        assert list(workspace.root.glob("issues/.*")) == []


def test_a_job_whose_launch_was_never_written_down_is_seen_alive(workspace, tmp_path):
    run, deaths = ["run", "--", *prepare(workspace, "report")], tmp_path / "deaths"
    deaths.touch()
    while not list(workspace.root.glob(".babysit/runs/*/launches/*.start")):
        dying_babysit.start(workspace, deaths, run, anywhere=True).join()
    workspace.wait_for_text(".babysit/logs/train.log", "step 19/")
    assert record_in(workspace.root)["handle"] is None
    (entry,) = Monitor(Scope(root=workspace.root)).tick().runs
    assert (entry.verdict.state, entry.run.job.pid) == ("running", *jobs(workspace))
