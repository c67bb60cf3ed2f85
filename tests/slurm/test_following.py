"""`babysit run -- sbatch job.sh`."""

import shlex
import signal
import time

import pytest

from tests.support.workspace import wait_until

pytestmark = pytest.mark.slurm

OOM = (
    "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 79.15 GiB of which 1.1 GiB is free."
)
ECC = "CUDA error: uncorrectable ECC error encountered"


def test_an_oom_is_resubmitted_with_half_the_batch_from_its_checkpoint(site, workspace):
    training = f"srun python train.py \\\n  --batch-size $BATCH --fault raise --say {shlex.quote(OOM)}"
    script = site.batch_script("#SBATCH --output=train.log", "BATCH=32", training)
    before = script.read_bytes()

    done = workspace.babysit("run", "--", "sbatch", "job.sh")

    assert done.returncode == 0, done.stdout + done.stderr
    used = [(launch["batch_size"], launch["grad_accum"], launch["from"]) for launch in workspace.launches()]
    assert used == [(32, 1, 0), (16, 2, 10)]
    assert script.read_bytes() == before
    assert "training advances, but batch_size 16 was not seen" in done.stderr and "step 30/30" in done.stdout
    assert "out of memory" in workspace.read("train.log") and "step 30/30" in workspace.read("train.log")
    first, second = site.jobs()
    (run,) = workspace.check("--job", first)["runs"]
    assert (run["job"], run["state"]) == (second, "finished")


def test_the_last_lines_of_a_job_are_shown_though_its_successor_has_another_log(site, workspace, cluster):
    site.batch_script(f"python train.py --batch-size 32 --fault raise --say {shlex.quote(OOM)}")
    hold = site.hold(8)
    babysit = site.follow("sbatch", "job.sh")
    workspace.wait_for_text(".followed", "step 7/30")
    babysit.send_signal(signal.SIGSTOP)  # so that one look finds both the last lines and the end
    hold.unlink()
    cluster.wait_for_state(site.jobs()[0], "FAILED")
    wait_until(lambda: time.time() > (workspace.root / ".followed").stat().st_mtime + 3, what="the next poll")
    babysit.send_signal(signal.SIGCONT)

    assert babysit.wait(120) == 0, workspace.read(".followed")
    assert workspace.read(".followed").count(OOM) == 1


def test_time_limits_use_no_budget_while_training_advances(site, workspace, cluster):
    site.configure("runs: {train: {max_restarts: 1}}")
    site.batch_script("#SBATCH --time=10", "python train.py")
    holds = {step: site.hold(step) for step in (8, 18)}
    babysit = site.follow("sbatch", "job.sh")

    for count, (step, hold) in enumerate(holds.items(), 1):
        wait_until(lambda count=count: len(site.jobs()) == count)
        job_id = site.jobs()[-1]
        workspace.wait_for_text(f"slurm-{job_id}.out", f"step {step - 1}/30")
        cluster.run("scontrol", "update", f"JobId={job_id}", "EndTime=now+2")
        cluster.wait_for_state(job_id, "TIMEOUT")
        hold.unlink()

    assert babysit.wait(120) == 0, workspace.read(".followed")
    assert [launch["from"] for launch in workspace.launches()] == [0, 5, 15]
    assert "time-limit" in workspace.read(".followed")


def test_a_failing_rank_of_a_two_node_gloo_job_is_the_cause_and_both_ranks_resume(site, workspace):
    workspace.script("gloo_ranks.py")
    site.batch_script("#SBATCH -N 2", f"srun --label python train.py --say {shlex.quote(OOM)}")

    done = workspace.babysit("run", "--", "sbatch", "job.sh")

    assert done.returncode == 0, done.stdout + done.stderr
    used = sorted((launch["from"], launch["batch_size"], launch["node"]) for launch in workspace.launches())
    assert used == [(0, 32, "n1"), (0, 32, "n2"), (10, 16, "n1"), (10, 16, "n2")]
    assert "gpu-oom" in done.stderr and "collective-error" not in done.stderr
    (run,) = workspace.check("--job", site.jobs()[-1])["runs"]
    assert [(rank["rank"], rank["steps"]) for rank in run["hook"]["ranks"]] == [(0, 10), (1, 10)]
    assert "it restored the weights" in run["history"][-1]["reason"]


def test_a_node_with_a_hardware_fault_is_avoided(site, workspace, cluster):
    training = f"python train.py --fault raise --say {shlex.quote(ECC)} 2>&1 | tee train.log"
    site.batch_script("set -eo pipefail", training, "sleep 1; echo bye")

    done = workspace.babysit("run", "--", "sbatch", "job.sh")

    assert done.returncode == 0, done.stdout + done.stderr
    first, second = (launch["env"]["SLURMD_NODENAME"] for launch in workspace.launches())
    assert first != second
    assert f"ExcNodeList={first}" in cluster.run("scontrol", "show", "job", site.jobs()[-1])
    assert [run["log"] for run in workspace.check()["runs"]] == ["train.log"]


def test_a_hung_job_is_seen_to_stand_still_on_its_node_and_is_resubmitted(site, workspace):
    site.configure(slurm="probe: 3s", rules="run-stalled: {params: {after: 6s}}")
    site.batch_script("srun python train.py --fault hang")

    done = workspace.babysit("run", "--", "sbatch", "job.sh")

    assert done.returncode == 0, done.stdout + done.stderr
    assert "run-stalled" in done.stderr and [launch["from"] for launch in workspace.launches()] == [0, 10]


def test_a_cancelled_job_is_left_alone(site, workspace, cluster):
    site.batch_script("python train.py")
    site.hold(8)
    babysit = site.follow("sbatch", "job.sh")
    wait_until(lambda: (workspace.root / "out/step_5.json").exists())

    cluster.run("scancel", *site.jobs())

    assert babysit.wait(120) != 0
    assert workspace.check("--fix")["runs"][0]["state"] == "stopped"
    assert len(site.jobs()) == len(workspace.launches()) == 1


def test_a_job_that_slurm_requeued_is_not_resubmitted(site, workspace, cluster):
    site.batch_script("#SBATCH --exclusive -N 2", "python train.py")
    hold = site.hold(8)
    babysit = site.follow("sbatch", "job.sh")
    wait_until(lambda: (workspace.root / "out/step_5.json").exists())
    (job_id,) = site.jobs()

    cluster.run("sbatch", "-p", "high", "--exclusive", "-N", "2", "-o", "/dev/null", "--wrap", "true", cwd="/")
    cluster.wait_for_state(job_id, "PENDING")
    assert "DUE TO PREEMPTION" in workspace.read(f"slurm-{job_id}.out")
    assert workspace.check("--fix")["runs"][0]["state"] in ("starting", "running")
    assert "next: babysit wait" in workspace.babysit("check").stdout
    hold.unlink()
    site.run_requeued_job_now(job_id)

    assert babysit.wait(120) == 0, workspace.read(".followed")
    assert site.jobs() == [job_id]
    (events,) = (path.read_text() for path in workspace.root.glob(".babysit/runs/*/events.jsonl"))
    assert (events.count('"run_started"'), events.count('"run_ended"')) == (2, 1)


def test_a_preempted_job_that_slurm_does_not_requeue_is_resubmitted(site, workspace, cluster):
    site.batch_script("#SBATCH --exclusive -N 2 --no-requeue --array=3 -o %x-%a-%j-%N.log", "python train.py")
    hold = site.hold(8)
    babysit = site.follow("sbatch", "job.sh")
    workspace.wait_for_text(".followed", "step 7/30")

    cluster.run("sbatch", "-p", "high", "--exclusive", "-N", "2", "-o", "/dev/null", "--wrap", "true", cwd="/")
    wait_until(lambda: len(site.jobs()) == 2)
    hold.unlink()

    assert babysit.wait(120) == 0, workspace.read(".followed")
    assert "preempted" in workspace.read(".followed")
    assert [launch["from"] for launch in workspace.launches()] == [0, 5]


def test_a_job_that_slurm_kills_for_its_memory_is_resubmitted_with_half_the_batch(site, workspace):
    script = workspace.read("train.py")
    workspace.write("train.py", script.replace("time.sleep(3600)", "_ = b'x' * (300 << 20); time.sleep(3600)"))
    site.batch_script("#SBATCH --mem=200", "python train.py --fault hang")

    done = workspace.babysit("run", "--", "sbatch", "job.sh")

    assert done.returncode == 0 and "host-oom" in done.stderr, done.stdout + done.stderr
    assert [(launch["batch_size"], launch["from"]) for launch in workspace.launches()] == [(32, 0), (16, 10)]


def test_a_node_failure_is_resubmitted(site, workspace, cluster):
    site.batch_script("#SBATCH --no-requeue", "python train.py")
    hold = site.hold(8)
    babysit = site.follow("sbatch", "job.sh")
    wait_until(lambda: (workspace.root / "out/step_5.json").exists())
    node = workspace.launches()[0]["env"]["SLURMD_NODENAME"]

    cluster.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
    try:
        wait_until(lambda: len(site.jobs()) == 2)
        hold.unlink()
        assert babysit.wait(120) == 0, workspace.read(".followed")
    finally:
        cluster.run("scontrol", "update", f"NodeName={node}", "State=RESUME", check=False)
    assert [launch["from"] for launch in workspace.launches()] == [0, 5]


def test_the_job_outlives_babysit_and_the_same_command_takes_it_over(site, workspace):
    site.batch_script("python train.py")
    hold = site.hold(8)
    first = site.follow("sbatch", "job.sh")
    workspace.wait_for_text(".followed", "step 7/30")
    first.send_signal(signal.SIGTERM)
    first.wait(60)

    second = site.follow("sbatch", "job.sh")
    workspace.wait_for_text(".followed", "took over")
    hold.unlink()

    assert second.wait(120) == 0
    assert len(site.jobs()) == len(workspace.launches()) == 1


def test_a_submission_that_slurm_rejects_is_an_error_with_its_reason(site, workspace):
    site.batch_script("python train.py")
    done = workspace.babysit("run", "--", "sbatch", "--partition=none", "job.sh")
    assert done.returncode == 3 and "nvalid partition" in done.stderr
    done = workspace.babysit("run", "--", "sbatch", "--array=0-3", "job.sh")
    assert done.returncode == 3 and "watch --fix" in done.stderr
    assert site.jobs() == []
