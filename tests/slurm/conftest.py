import shutil
import tempfile
from pathlib import Path

import pytest

from tests.slurm.cluster import PATH, Cluster, missing_programs


@pytest.fixture(scope="session")
def cluster():
    if missing := missing_programs():
        pytest.fail(f"{', '.join(missing)} not found; install Debian's slurmctld, slurmd, slurm-client and munge")
    # munged needs a short path for its socket, in folders that anybody may enter.
    folder = Path(tempfile.mkdtemp(prefix="slurm-"))
    folder.chmod(0o755)
    private = Cluster(folder)
    try:
        private.start()
        yield private
    finally:
        private.stop()
        shutil.rmtree(folder, ignore_errors=True)


class Site:
    """A project on the cluster's login node."""

    def __init__(self, workspace, cluster):
        self.workspace, self.cluster = workspace, cluster
        workspace.env = {name: value for name, value in workspace.env.items() if not name.startswith("SLURM")}
        workspace.env |= {"SLURM_CONF": cluster.env["SLURM_CONF"], "PATH": f"{workspace.env['PATH']}:{PATH}"}
        workspace.script("toy.py")
        self.configure()

    def configure(self, more="", slurm="", rules=""):
        self.workspace.write(
            "babysit.yaml", f"rules: {{disk-high: off, {rules}}}\nslurm: {{poll: 2s, {slurm}}}\n{more}"
        )

    def batch_script(self, *lines):
        return self.workspace.write("job.sh", "\n".join(["#!/bin/bash", *lines, ""]))

    def sbatch(self, *arguments):
        return self.cluster.run("sbatch", "--parsable", *arguments, cwd=self.workspace.root, env=self.workspace.env)

    def follow(self, *command):
        return self.workspace.start("babysit", "run", "--", *command, log=".followed")

    def jobs(self, states="all"):
        return self.cluster.jobs_in(self.workspace.root, states)

    def hold(self, step):
        return self.workspace.write(f"hold-{step}", "")

    def run_requeued_job_now(self, job_id):
        self.cluster.wait_for_state(job_id, "PENDING")
        # The nodes refuse a job in the second in which they ended it.
        self.cluster.run("scontrol", "update", f"JobId={job_id}", "StartTime=now+3")


@pytest.fixture
def site(workspace, cluster):
    place = Site(workspace, cluster)
    yield place
    if jobs := place.jobs("PENDING,RUNNING,SUSPENDED"):
        cluster.run("scancel", *jobs, check=False)
