"""A trainer with no resume flag loses no step to a time limit."""

import pytest

from tests.support.hooked import OFFLINE
from tests.support.workspace import wait_until
from tests.trainers.harness import Truth, install

pytestmark = [pytest.mark.slurm, pytest.mark.timeout(600)]


def prepare(site, workspace, job, *lines):
    install(workspace.root, job)
    workspace.env |= OFFLINE | {"FAULT": "wait@11"}
    site.batch_script("#SBATCH --time=30 --mem=4000 --requeue --open-mode=append", *lines)


def assert_no_step_was_lost(workspace):
    (_, stopped_at), second = Truth.of(workspace.root).spans
    assert second == (stopped_at + 1, 59)


def test_transformers_saves_as_slurm_ends_the_job(site, workspace, cluster):
    prepare(site, workspace, "transformers_trainer", "srun python train.py")
    babysit = site.follow("sbatch", "job.sh")
    wait_until((workspace.root / "struck-wait-0").exists)
    cluster.run("scontrol", "update", f"JobId={site.jobs()[0]}", "EndTime=now+2")

    assert babysit.wait() == 0, workspace.read(".followed")
    shown = workspace.read(".followed")
    assert [words in shown for words in ("time-limit", "has saved first")] == [True, True], shown
    assert_no_step_was_lost(workspace)


def test_lightning_saves_as_babysit_hands_over_to_a_requeue(site, workspace, cluster):
    prepare(site, workspace, "lightning_module", "babysit run -- srun python train.py")
    job_id = site.sbatch("job.sh")
    wait_until(lambda: (workspace.root / "struck-wait-0").exists() and cluster.field(job_id, "TimeUsed") >= "0:25")
    cluster.run("scontrol", "update", f"JobId={job_id}", "EndTime=now+20")
    cluster.wait_for_state(job_id, "PENDING")
    cluster.run("scontrol", "update", f"JobId={job_id}", "TimeLimit=30")
    site.run_requeued_job_now(job_id)
    cluster.wait_for_state(job_id, "COMPLETED")

    assert "has saved first" in workspace.read(f"slurm-{job_id}.out")
    assert_no_step_was_lost(workspace)
