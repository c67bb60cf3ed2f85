"""`check` gives the same report whether one process looks at many runs or several do."""

import json
import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="workers need Linux and two cores"
)


def mapped(work, before=""):
    """Maps 41 numbers in a process of its own, which has no threads of other tests. Gives how many took part."""
    code = f"""
import json, os, signal, threading
from babysit.supervisor.workers import map_in_workers
main = os.getpid()
{before}
print(json.dumps(map_in_workers(lambda share: [[{work}, n, os.getpid()][1:] for n in share], range(41))))
"""
    results = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert [number for number, _ in results] == list(range(41))
    return len({pid for _, pid in results})


def test_results_come_back_in_order_from_several_processes():
    assert mapped("None") > 1


@pytest.mark.parametrize("failure", [f"os.kill(os.getpid(), {int(signal.SIGKILL)})", "1 / 0"])
def test_the_share_of_a_worker_that_fails_is_done_all_the_same(failure):
    assert mapped(f"os.getpid() != main and n > 30 and {failure}") == 1


@pytest.mark.parametrize(
    "before",
    [
        "def refuse(): raise BlockingIOError\nos.fork = refuse",
        "threading.Thread(target=signal.pause, daemon=True).start()",
    ],
    ids=["no more processes", "beside a thread"],
)
def test_where_there_can_be_no_fork_one_process_does_it_all(before):
    assert mapped("None", before) == 1


def test_a_fault_and_a_secret_that_a_worker_meets_are_treated_as_ever(workspace):
    script = workspace.write(
        "train.py",
        """
        import os, time
        for step in range(1, 9):
            print(f"step {step}/99 loss {1 / step:.3f}", flush=True)
        print("RuntimeError: CUDA out of memory. near", os.environ["HOUSE_PASSWORD"], flush=True)
        time.sleep(600)
        """,
    )
    logs = [f"run{number:02}.log" for number in range(23)]
    for log in logs:
        workspace.write(log, "step 1/99 loss 0.5\nstep 2/99 loss 0.4\n")
    workspace.start(sys.executable, "-S", script, log=logs[2], env={"HOUSE_PASSWORD": "marmalade-otter"})
    workspace.wait_for_text(logs[2], "RuntimeError")
    report = workspace.check(*logs)
    assert [run["log"] for run in report["runs"]] == logs
    (finding,) = [finding for finding in report["findings"] if finding["rule"] == "gpu-oom"]
    assert finding["run"] == "run02" and finding["evidence"][0]["text"].endswith("near [redacted]")
    assert "gpu-oom" in next(workspace.root.glob(".babysit/runs/run02*/events.jsonl")).read_text()
