"""The real command, on a pipe and on a terminal."""

import fcntl
import json
import os
import pty
import re
import signal
import struct
import subprocess
import sys
import termios

import pytest

from tests.support.watching import NAN_LOG, OOM, configure, release, start_toy
from tests.support.workspace import BIN, is_alive


def start_watch(workspace, *arguments):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([BIN / "babysit", "watch", *arguments], cwd=workspace.root, env=workspace.env, **pipes)


def read_up_to(watch, event):
    lines = [json.loads(watch.stdout.readline())]
    while lines[-1]["event"] != event:
        lines.append(json.loads(watch.stdout.readline()))
    return lines


def test_headless_repairs_reports_and_ends_on_sigterm(workspace):
    configure(workspace)
    start_toy(workspace, *OOM, "--api-key", "hunter2hunter2")
    watch = start_watch(workspace, "--fix", "--metrics-file", "m.prom")
    [first] = read_up_to(watch, "watching")
    assert (first["run"], first["state"], first["progress"]["step"]) == ("train", "running", 9)
    release(workspace)
    lines = read_up_to(watch, "run_ended")
    watch.terminate()
    assert watch.communicate() == ("", "") and watch.returncode == 0
    assert [line["rule"] for line in lines if line["event"] == "finding_raised"] == ["gpu-oom"]
    assert [line["outcome"] for line in lines if line["event"] == "action"] == ["pending", "unverified"]
    assert lines[-1]["state"] == "finished" and "hunter2" not in json.dumps(lines)
    assert 'outcome="unverified"} 1' in workspace.read("m.prom")


def test_several_projects_are_watched_and_a_long_interval_delays_no_exit(workspace):
    for name in ("one", "two"):
        workspace.write(f"{name}/train.py", "")
        workspace.write(f"{name}/train.log", NAN_LOG)
    watch = start_watch(workspace, "one", "two", "--interval", "1h")
    ends = [read_up_to(watch, "run_ended")[-1] for _ in range(2)]
    watch.send_signal(signal.SIGINT)
    assert watch.wait() == 0
    assert [end["project"] for end in ends] == [str(workspace.root / name) for name in ("one", "two")]


def test_a_signal_that_does_not_interrupt_the_wait_still_ends_it():
    """One that another thread takes stands for one that comes just before the wait begins."""
    script = """
import signal, sys, threading
from babysit.alerts.watch_loop import WatchLoop

def signal_once_it_waits(main=threading.get_ident()):
    while sys._current_frames()[main].f_code.co_name != "pause":
        threading.Event().wait(0.01)
    signal.pthread_kill(threading.get_ident(), signal.SIGINT)

sys.setswitchinterval(1000)  # the thread runs only while the main one waits
loop = WatchLoop([], interval_s=3600)
signal.signal(signal.SIGINT, lambda *_: loop.stop())
threading.Thread(target=signal_once_it_waits).start()
loop.pause()
print(loop.stopped)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "True\n"


@pytest.mark.parametrize("arguments, why", [(["gone"], "no such file"), (["--interval", "0"], "more than 0")])
def test_bad_arguments_exit_3(workspace, arguments, why):
    done = workspace.babysit("watch", *arguments)
    assert done.returncode == 3 and why in done.stderr


@pytest.mark.parametrize("ending", ["q", "sigterm", "hang-up"])
def test_on_a_terminal_it_draws_and_leaves_the_job_alone(workspace, ending):
    configure(workspace)
    job = start_toy(workspace)
    ours, its = pty.openpty()
    fcntl.ioctl(its, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    take_terminal = (
        "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY); os.execv(sys.argv[1], sys.argv[1:])"
    )
    watch = subprocess.Popen(
        [sys.executable, "-c", take_terminal, BIN / "babysit", "watch"],
        cwd=workspace.root,
        env=workspace.env | {"TERM": "xterm-256color", "NO_COLOR": "1"},
        stdin=its,
        stdout=its,
        stderr=its,
        start_new_session=True,
    )
    os.close(its)
    drawn = b""
    while b"loss 0.2222" not in drawn:
        drawn += os.read(ours, 1 << 16)
    codes = {code for sequence in re.findall(rb"\x1b\[([\d;]*)m", drawn) for code in sequence.split(b";")}
    assert codes <= {b"", b"0", b"1", b"2", b"4", b"7", b"39", b"49"}
    if ending != "hang-up":
        os.write(ours, b"q") if ending == "q" else watch.terminate()
        while b"\x1b[?1049l" not in drawn:  # the user's own screen is back
            drawn += os.read(ours, 1 << 16)
        assert watch.wait() == 0
    os.close(ours)
    assert watch.wait() == (129 if ending == "hang-up" else 0)
    assert is_alive(job.pid)
