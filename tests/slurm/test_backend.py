"""The back end by itself: how often it asks, submitting once, and jobs that Slurm has forgotten."""

import os
import secrets
import shutil
from dataclasses import replace

import pytest

from babysit.jobs.backend import Search
from babysit.jobs.registry import make_backends
from babysit.model.errors import Refusal
from babysit.model.job import Host, Launch, SchedulerUnreachable
from tests.support.clock import FakeClock
from tests.support.workspace import wait_until

pytestmark = pytest.mark.slurm


class Login:
    """Slurm's commands behind wrappers that note each call, and that run `before-NAME` and `after-NAME` if present."""

    def __init__(self, site, monkeypatch):
        self.workspace, self.clock = site.workspace, FakeClock()
        root = self.workspace.root
        self.receipt = root / f"launch-{secrets.token_hex(4)}"
        for name in ("squeue", "scontrol", "sbatch", "sacct"):
            lines = [f"echo {name} >> {root}/calls", f"[ ! -e {root}/before-{name} ] || . {root}/before-{name}"]
            lines += [f'{shutil.which(name)} "$@" || exit', f"[ ! -e {root}/after-{name} ] || . {root}/after-{name}"]
            self.workspace.write(f"bin/{name}", "\n".join(["#!/bin/sh", *lines, ""])).chmod(0o755)
        monkeypatch.setenv("PATH", f"{root}/bin:{self.workspace.env['PATH']}")
        monkeypatch.setenv("SLURM_CONF", self.workspace.env["SLURM_CONF"])

    def backend(self, name="slurm"):
        return make_backends(self.workspace.root, self.clock)[name]

    def calls(self, name):
        return self.workspace.read("calls").split().count(name)

    def launch(self, *argv):
        return Launch(argv=("sbatch", *argv), cwd=str(self.workspace.root), env=dict(os.environ), backend="slurm")


@pytest.fixture
def login(site, monkeypatch):
    return Login(site, monkeypatch)


def test_the_controller_is_asked_once_a_poll_for_all_jobs_and_sooner_at_an_ending(site, login, workspace, cluster):
    site.batch_script("while [ ! -e go ]; do sleep 0.1; done", "echo RuntimeError: boom; exit 1")
    jobs = [site.sbatch("job.sh") for _ in range(3)]
    for job_id in jobs:
        cluster.wait_for_state(job_id, "RUNNING")
    backend, search = login.backend(), Search(root=workspace.root)
    handles = [found.handle for found in backend.find(search)]

    for _ in range(100):
        backend.find(search)
        assert [backend.status(handle)[0].state for handle in handles] == ["alive"] * 3
        login.clock.advance(1)
    assert (login.calls("squeue"), login.calls("scontrol")) == (4, 6)

    workspace.write("go", "")
    cluster.wait_for_state(jobs[0], "FAILED")
    job, _ = backend.status(handles[0])
    assert (job.state, job.reason, job.exit_code) == ("gone", "FAILED", 1)


@pytest.mark.parametrize("cut", ["before-sbatch", "after-sbatch", "before-scontrol"])
@pytest.mark.parametrize("options", [(), ("--comment=mine",)])
def test_a_submission_that_is_cut_short_runs_once(site, login, workspace, cluster, cut, options):
    launch, receipt = login.launch(*options, "--wrap", "echo ran >> runs"), login.receipt
    fault = workspace.write(cut, "echo Socket timed out >&2; exit 1")
    with pytest.raises(SchedulerUnreachable, match="timed out"):
        login.backend().start(launch, receipt)
    fault.unlink()

    handle = login.backend().start(launch, receipt)

    assert login.backend().start(launch, receipt) == handle
    cluster.wait_for_state(handle.job_id, "COMPLETED")
    assert site.jobs("RUNNING,COMPLETED") == [handle.job_id] and workspace.read("runs") == "ran\n"
    assert options or site.jobs() == [handle.job_id]


def test_a_resubmission_does_not_wait_for_what_its_script_depended_on(site, login, workspace, cluster):
    blocker = site.sbatch("--hold", "--wrap", "true")
    site.batch_script(f"#SBATCH --dependency=afterok:{blocker} --begin=now+1hour", "true")
    handle = login.backend().start(replace(login.launch("job.sh"), replaces=("99999",)), login.receipt)
    cluster.wait_for_state(handle.job_id, "COMPLETED")


def test_a_job_that_has_been_told_to_stop_is_alive_and_being_ended(site, login, workspace, cluster):
    backend = login.backend()
    handle = backend.start(login.launch("--wrap", "trap '' TERM; touch ready; sleep 60"), login.receipt)
    wait_until((workspace.root / "ready").exists)
    assert not backend.status(handle)[0].being_ended
    cluster.run("scancel", handle.job_id)
    job = login.backend().status(handle)[0]
    assert (job.state, job.being_ended) == ("alive", True)


def test_a_job_that_was_requeued_at_the_last_moment_is_not_submitted_again(site, login, workspace, cluster):
    backend, launch = login.backend(), login.launch("--wrap", "exit 1")
    job_id = site.sbatch(*launch.argv[1:])
    cluster.wait_for_state(job_id, "FAILED")
    (found,) = backend.find(Search(root=workspace.root, job_id=job_id))
    assert backend.status(found.handle)[0].state == "gone"
    cluster.run("scontrol", "requeue", job_id)

    with pytest.raises(Refusal, match="requeued"):
        backend.start(replace(launch, replaces=(job_id,)), login.receipt)
    assert site.jobs() == [job_id]


@pytest.mark.parametrize(
    ("ending", "accounting", "expected"),
    [
        ("fail", True, ("FAILED", 3, None)),
        ("fail", False, (None,) * 3),
        ("cancel", False, ("CANCELLED", None, "scancel")),
    ],
)
def test_a_job_that_the_controller_has_forgotten(site, login, workspace, cluster, ending, accounting, expected):
    launch = login.launch("--wrap", "echo began; while [ ! -e go ]; do sleep 0.1; done; exit 3")
    handle = login.backend().start(launch, login.receipt)
    workspace.wait_for_text(handle.logs[0], "began")
    _, handle = login.backend().status(handle)
    workspace.write("go", "") if ending == "fail" else cluster.run("scancel", handle.job_id)
    cluster.wait_for_state(handle.job_id, "FAILED" if ending == "fail" else "CANCELLED")
    workspace.write("before-squeue", "exit 0")
    workspace.write("before-sacct", "" if accounting else "exit 1")

    job, _ = login.backend().status(handle)

    assert (job.state, job.reason, job.exit_code, job.stopped_by) == ("gone", *expected)


def test_a_forgotten_job_that_was_killed_for_its_memory_was_not_cancelled(site, login, workspace, cluster):
    hog = "python -c 'import time; _ = b\"x\" * (100 << 20); time.sleep(300)'"
    handle = login.backend().start(login.launch("--mem=50", "--wrap", hog), login.receipt)
    cluster.wait_for_state(handle.job_id, "FAILED")
    workspace.write("before-squeue", "exit 0")
    workspace.write("before-sacct", "exit 1")

    job, _ = login.backend().status(handle)

    assert "CANCELLED" in workspace.read(handle.logs[0]) and (job.state, job.stopped_by) == ("gone", None)


def test_a_process_on_a_node_lives_as_long_as_its_job(site, login, workspace, cluster, monkeypatch):
    job_id = site.sbatch("--wrap", "sleep 300")
    cluster.wait_for_state(job_id, "RUNNING")
    with monkeypatch.context() as inside:
        inside.setenv("SLURM_JOB_ID", job_id)
        inside.setenv("SLURMD_NODENAME", "n1")
        launch = Launch(argv=("sleep", "300"), cwd="/", env=workspace.env, log=str(workspace.root / "log"))
        handle = login.backend("local").start(launch, login.receipt)
    elsewhere = replace(handle, host=Host(name="n1", boot="another"))

    assert login.backend("local").status(elsewhere)[0].state == "alive"
    login.backend("local").stop(elsewhere, "terminate")
    wait_until(lambda: login.backend("local").status(elsewhere)[0].state == "gone")
    cluster.wait_for_state(job_id, "CANCELLED")
