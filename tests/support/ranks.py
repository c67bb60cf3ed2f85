"""Runs a script on two ranks under `babysit run`."""

import subprocess
import sys

import pytest

from tests.support.workspace import BIN

BRING_UP_LOOPBACK = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))
os.execvp(sys.argv[1], sys.argv[1:])
"""


def isolated():
    """What to put before a command. torchrun's store listens on every interface, so it gets a network of its own."""
    isolate = ["unshare", "--net", sys.executable, "-c", BRING_UP_LOOPBACK]
    if sys.platform != "linux" or subprocess.run([*isolate, "/bin/true"], capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    return isolate


def run_two_ranks(workspace, *arguments, script="gloo_ranks.py", launcher="--master-addr 127.0.0.1"):
    """The step that each rank of each launch began from, with the rank."""
    workspace.script(script)
    command = ["torchrun", "--nproc-per-node", "2", *launcher.split(), "train.py", *arguments]
    env = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    supervisor = workspace.start(*isolated(), BIN / "babysit", "run", "--", *command, log="screen.md", env=env)
    assert supervisor.wait() == 0, workspace.read("screen.md")[-3000:]
    assert workspace.processes() == []
    return sorted((used["from"], used["rank"]) for used in workspace.launches())
