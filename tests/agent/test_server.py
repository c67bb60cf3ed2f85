"""The official client against the server: in this process, and over stdio where the transport matters."""

import json
from contextlib import asynccontextmanager

import pytest

mcp = pytest.importorskip("mcp")

import anyio  # noqa: E402

from babysit.agent.server import make_server  # noqa: E402
from tests.support.workspace import BIN, QUIET_MACHINE, is_alive, wait_until  # noqa: E402

TOKEN = "hf_" + "a1B2" * 8
NAN_LOG = f"token={TOKEN}\n" + "".join(f"Epoch {n}: train loss = {1 / n if n < 4 else 'nan'}\n" for n in range(1, 7))


@pytest.fixture
def connect(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    workspace.write("babysit.yaml", QUIET_MACHINE)

    @asynccontextmanager
    async def connected(allow_fix=False):
        async with mcp.Client(make_server(workspace.root, allow_fix=allow_fix)) as client:
            yield client

    return connected


def text_of(result):
    return "\n".join(block.text for block in result.content)


async def test_tools_that_act_are_offered_only_when_allowed(connect):
    async with connect() as client:
        looking = (await client.list_tools()).tools
        assert (await client.call_tool("stop", {})).is_error
    async with connect(allow_fix=True) as client:
        acting = (await client.list_tools()).tools[len(looking) :]
    assert [tool.name for tool in looking] == ["check", "wait", "explain", "log_excerpt"]
    assert [tool.name for tool in acting] == ["fix", "restart", "stop"]
    assert all(tool.annotations.read_only_hint for tool in looking)
    assert all(tool.annotations.destructive_hint and not tool.annotations.read_only_hint for tool in acting)
    assert all(tool.output_schema["type"] == "object" and tool.description for tool in looking + acting)
    assert not looking[0].input_schema.get("required")


async def test_a_nan_loss_passes_the_clients_validation(workspace, connect):
    workspace.write("train.log", NAN_LOG)
    async with connect() as client:
        result = await client.call_tool("check", {})
        verbose = await client.call_tool("check", {"path": "train.log", "verbose": True})
        explained = await client.call_tool("explain", {"rule": result.structured_content["runs"][0]["cause"]})
    assert not result.is_error
    assert result.structured_content["runs"][0]["train_loss"] == "nan"
    assert text_of(result).startswith("NEEDS ATTENTION | loss-nan")
    assert "skipped" not in result.structured_content
    assert verbose.structured_content["skipped"]
    assert "NaN" in explained.structured_content["explanation"]


async def test_errors_say_what_to_do(workspace, connect):
    async with connect() as client:
        no_run = await client.call_tool("check", {})
        typo = await client.call_tool("explain", {"rule": "loss-nam"})
        timeout = await client.call_tool("wait", {"timeout": "soon"})
    assert no_run.is_error and "babysit run --" in text_of(no_run)
    assert typo.is_error and "did you mean 'loss-nan'" in text_of(typo)
    assert timeout.is_error and "such as 90s" in text_of(timeout)


async def test_the_excerpt_is_numbered_quoted_and_redacted(workspace, connect):
    workspace.write("train.log", NAN_LOG)
    async with connect() as client:
        end = await client.call_tool("log_excerpt", {"lines": 1})
        start = await client.call_tool("log_excerpt", {"file": "train.log", "line": 1, "lines": 2})
    assert end.structured_content["lines"] == [{"line": 7, "text": "Epoch 6: train loss = nan"}]
    assert text_of(start).splitlines()[1:] == ["> 1: token=[redacted]", "> 2: Epoch 1: train loss = 1.0"]
    assert TOKEN not in json.dumps(start.structured_content)


async def test_nothing_outside_the_project_and_its_logs_is_read(workspace, connect):
    workspace.write("train.log", NAN_LOG)
    workspace.write("notes.cfg", "private words\n")
    outside = workspace.root.parent / "other.log"
    outside.write_text("private words\n" + NAN_LOG)
    (workspace.root / "link").symlink_to(outside)
    async with connect(allow_fix=True) as client:
        for path in (str(outside), "../other.log", "link", "a\0b"):
            for tool, key in (("check", "path"), ("wait", "path"), ("fix", "path"), ("log_excerpt", "file")):
                result = await client.call_tool(tool, {key: path})
                assert result.is_error and "private" not in text_of(result), (tool, path)
        for arguments in ({"file": "notes.cfg"}, {"run": "notes.cfg"}, {"run": str(outside)}):
            assert (await client.call_tool("log_excerpt", arguments)).is_error
    assert not (workspace.root.parent / ".babysit").exists()


async def test_a_run_that_logs_outside_the_project_can_be_read(workspace, connect):
    workspace.script("toy.py")
    workspace.write("hold-4", "")
    workspace.start("python", "train.py", log="../scratch.log")
    workspace.wait_for_text("../scratch.log", "step 3/")
    async with connect() as client:
        checked = await client.call_tool("check", {"path": "../scratch.log"})
        read = await client.call_tool("log_excerpt", {})
    assert checked.structured_content["runs"][0]["state"] == "running"
    assert "step 3/30" in read.structured_content["lines"][-1]["text"]


async def test_wait_blocks_no_other_call_and_a_cancelled_one_loses_nothing(workspace, connect):
    workspace.script("toy.py")
    workspace.write("hold-9", "")
    workspace.start("python", "train.py", "--fault", "nan", "--at", "5", log="train.log")
    workspace.wait_for_text("train.log", "step 8/")
    async with connect() as client:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(client.call_tool, "wait", {"until": "end", "timeout": "1h"})
            while not list(workspace.root.glob(".babysit/runs/*/events.jsonl")):
                await anyio.sleep(0.02)
            assert (await client.call_tool("check", {})).structured_content["status"] == "critical"
            tasks.cancel_scope.cancel()
        first, second = [await client.call_tool("wait", {"timeout": 0}) for _ in range(2)]
    assert first.structured_content["wait"]["woke_for"] == "problem"
    assert second.structured_content["wait"]["timed_out"]


def let_the_third_launch_save(workspace):
    """With no new checkpoint, the proof would take a minute."""
    wait_until(lambda: len(workspace.launches()) == 3)
    (workspace.root / "hold-20").rename(workspace.root / "hold-30")


async def test_fix_restart_and_stop_over_stdio(workspace):
    workspace.script("toy.py")
    workspace.write("babysit.yaml", QUIET_MACHINE)
    workspace.write("hold-20", "")
    workspace.start("python", "train.py", "--fault", "nan", "--api-key", "s3cr3t-value", log="train.log")
    workspace.wait_for_text("train.log", "step 19/")
    server = mcp.StdioServerParameters(
        command=str(BIN / "babysit"), args=["mcp", "--allow-fix", str(workspace.root)], env=workspace.env
    )
    async with mcp.Client(server) as client:
        planned = await client.call_tool("fix", {"dry_run": True})
        assert planned.structured_content["actions"][0]["outcome"] == "planned"
        assert len(workspace.launches()) == 1
        fixed = await client.call_tool("fix", {})
        assert fixed.structured_content["actions"][-1]["outcome"] == "verified"
        assert text_of(fixed).startswith("ACTION TAKEN")
        assert "s3cr3t-value" not in json.dumps(fixed.structured_content)

        unknown = await client.call_tool("restart", {"run": "--from-scratch"})
        assert unknown.is_error and "no run called" in text_of(unknown)
        async with anyio.create_task_group() as group:
            group.start_soon(anyio.to_thread.run_sync, let_the_third_launch_save, workspace)
            restarted = await client.call_tool("restart", {"knobs": {"batch_size": 8}})
        assert "batch_size 8 was not seen in force" in restarted.structured_content["actions"][-1]["reason"]
        last = workspace.launches()[-1]
        assert (last["batch_size"], last["from"] > 0, is_alive(last["pid"])) == (8, True, True)

        stopped = await client.call_tool("stop", {})
        assert stopped.structured_content["runs"][0]["state"] == "stopped"
        assert not is_alive(last["pid"])
