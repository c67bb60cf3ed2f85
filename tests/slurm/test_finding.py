"""Jobs that babysit did not submit."""

import json
import shlex
import shutil

import pytest

from tests.slurm.test_following import OOM
from tests.support.workspace import rules_in, wait_until

pytestmark = pytest.mark.slurm


def snapshot_of(workspace, *arguments):
    (run,) = json.loads(workspace.babysit("snapshot", *arguments).stdout)["runs"]
    return run


def test_a_waiting_job_is_not_stalled(site, workspace):
    site.batch_script("python train.py")
    job_id = site.sbatch("--hold", "job.sh")
    site.configure("runs: {train: {stall_after: 0.1s}}")

    report = workspace.check("--fix")

    assert (report["exit"], rules_in(report), report["actions"]) == (0, [], [])
    assert (report["runs"][0]["job"], report["runs"][0]["state"]) == (job_id, "starting")
    assert "JobHeldUser" in report["summary"]


def test_a_running_job_is_found_and_read_on_its_own_nodes(site, workspace, cluster):
    site.batch_script("#SBATCH -N 2 --time=30 -J tune -o %x-%4j-%N.log", "srun python train.py")
    hold = site.hold(8)
    job_id = site.sbatch("job.sh")
    wait_until(lambda: (workspace.root / "out/step_5.json").exists() and len(workspace.launches()) == 2)

    run = snapshot_of(workspace)

    assert run["log"] == next(workspace.root.glob("tune-*.log")).name
    job = run["job"]
    assert (job["state"], job["job_id"], job["nodes"]) == ("alive", job_id, ["n1", "n2"])
    assert job["deadline"] - job["started_at"] == 1800
    assert run["machine"]["disks"] and run["machine"]["memory"]
    ranks = {f"{launch['env']['SLURMD_NODENAME']}:{launch['pid']}" for launch in workspace.launches()}
    assert len(ranks) == 2 and ranks <= set(run["machine"]["activity"]["cpu"])

    # A probe that cannot even start leaves no mark on the job.
    broken = workspace.write("broken/sitecustomize.py", "import os\nif 'BABYSIT_PROBE' in os.environ: os._exit(7)\n")
    blind = json.loads(workspace.babysit("snapshot", env={"PYTHONPATH": str(broken.parent)}).stdout)["runs"][0]
    assert blind["machine"]["disks"] is None and "no readings" in blind["machine"]["unknown"]["disks"]
    wait_until(lambda: "babysit-probe" not in cluster.run("squeue", "-h", "-s", "-j", job_id, "-o", "%j"))
    assert cluster.field(job_id, "DerivedEC") in ("0", "0:0")  # now, as the job's end may overtake a later probe
    hold.unlink()
    assert workspace.babysit("wait", "--until", "end").stdout.startswith("RUN COMPLETE")
    assert cluster.field(job_id, "State") == "COMPLETED"


def test_a_failed_array_task_is_rebuilt_from_slurms_record(site, workspace, cluster):
    site.batch_script(
        "#SBATCH --time=5",
        "FAULTS=(none raise)",
        "mkdir -p task$SLURM_ARRAY_TASK_ID && cd task$SLURM_ARRAY_TASK_ID",
        f'python ../train.py --fault ${{FAULTS[$SLURM_ARRAY_TASK_ID]}} --say {shlex.quote(OOM)} "$@" > train.log 2>&1',
    )
    array = site.sbatch("--array=0-1", "--time=7", "--mem=900", "-c", "2", "job.sh", "--batch-size", "8")
    cluster.wait_for_state(f"{array}_0", "COMPLETED")
    cluster.wait_for_state(f"{array}_1", "FAILED")
    site.batch_script("echo edited since")

    assert [run["job"] for run in workspace.check("--job", array)["runs"]] == [f"{array}_0", f"{array}_1"]
    (action,) = workspace.check("--fix", "--job", f"{array}_1")["actions"]
    if cluster.release >= "23.02" and "SubmitLine" not in cluster.run("scontrol", "show", "job", array):
        assert action["outcome"] == "refused" and len(site.jobs()) == 2
        (setting,) = (quoted for quoted in action["reason"].split("`") if quoted.startswith("runs:"))
        site.configure(setting.replace("ARGUMENTS", "--batch-size 8"))
        (action,) = workspace.check("--fix", "--job", f"{array}_1")["actions"]

    # The toy has no torch, so the hook cannot see its batch.
    assert action["outcome"] == "unverified" and "training advances, but batch_size 4 was not" in action["reason"]
    assert "rebuilt from Slurm's record" in " ".join(action["notes"])
    again = json.loads(workspace.read("task1/launches.jsonl").splitlines()[1])
    assert (again["batch_size"], again["from"], again["env"]["SLURM_ARRAY_TASK_ID"]) == (4, 10, "1")
    assert (again["env"]["SLURM_MEM_PER_NODE"], again["env"]["SLURM_CPUS_PER_TASK"]) == ("900", "2")
    assert cluster.field(site.jobs()[-1], "TimeLimit") == "7:00"
    assert "out of memory" in workspace.read("task1/train.log")
    assert len(workspace.read("task0/launches.jsonl").splitlines()) == 1


def test_a_script_with_two_trainings_is_refused_until_the_config_names_one(site, workspace, cluster):
    shutil.copyfile(workspace.root / "train.py", workspace.root / "warmup.py")
    site.batch_script(
        "python warmup.py --max-steps 1 --output-dir warm > /dev/null",
        f"python train.py --fault raise --times 2 --say {shlex.quote(OOM)}",
    )
    cluster.wait_for_state(site.sbatch("job.sh"), "FAILED")

    (refused,) = workspace.check("--fix")["actions"]
    assert refused["outcome"] == "refused" and len(site.jobs()) == 1
    (setting,) = (quoted for quoted in refused["reason"].split("`") if quoted.startswith("runs:"))
    site.configure(setting.replace("WORDS", "train.py"))

    assert [action["outcome"] for action in workspace.check("--fix")["actions"]] == ["unverified"]
    used = [(launch["output_dir"], launch["batch_size"], launch["from"]) for launch in workspace.launches()]
    assert used == [("warm", 32, 0), ("out", 32, 0), ("warm", 32, 0), ("out", 16, 10)]


def test_a_job_whose_successor_is_queued_is_not_resubmitted(site, workspace, cluster):
    site.batch_script("python train.py --fault kill")
    hold = site.hold(8)
    first = site.sbatch("job.sh")
    second = site.sbatch(f"--dependency=afterany:{first}", "--begin=now+1hour", "job.sh")
    wait_until(lambda: (workspace.root / "out/step_5.json").exists())
    workspace.check("--job", first)
    hold.unlink()
    cluster.wait_for_state(first, "FAILED")

    (action,) = workspace.check("--fix", "--job", first)["actions"]

    assert action["outcome"] == "refused" and f"job {second}" in action["reason"]
    assert site.jobs() == [first, second]


def test_a_job_that_is_resubmitted_by_hand_during_its_repair_is_not_submitted_again(site, workspace, cluster):
    # Slurm counts whole seconds, and a job submitted in the one in which another began is not its successor.
    by_hand = "sleep 1; sbatch --begin=now+1hour job.sh"
    workspace.write(
        "playbooks/late.yaml",
        f"""
        id: late
        description: Launches only once the user has resubmitted the job.
        steps:
          - run_command: {{argv: [sh, -c, {by_hand}]}}
          - wait_for: {{what: the user's job, timeout: 1m, condition: run.job.successor and waited > 1}}
          - launch
        """,
    )
    site.configure("playbook_dirs: [playbooks]", rules="collective-timeout: {playbook: late}")
    site.batch_script("python train.py --fault raise --say 'Watchdog caught collective operation timeout'")
    first = site.sbatch("job.sh")
    cluster.wait_for_state(first, "FAILED")

    action = workspace.check("--fix", "--job", first)["actions"][0]

    assert (action["playbook"], action["outcome"], len(site.jobs())) == ("late", "refused", 2)
    assert "queued to carry on" in action["reason"]


def test_a_live_job_is_cancelled_and_resubmitted_for_a_repair(site, workspace, cluster):
    site.batch_script("python train.py --fault nan")
    hold = site.hold(20)
    job_id = site.sbatch("job.sh")
    evaluation = site.sbatch(f"--dependency=afterok:{job_id}", "--chdir=/", "--wrap", "true")
    workspace.wait_for_text(f"slurm-{job_id}.out", "step 19/30")

    (action,) = workspace.check("--fix")["actions"]

    assert action["outcome"] == "verified", action
    assert f"job {evaluation} depended on job {job_id}" in " ".join(action["notes"])
    assert [launch["lr"] for launch in workspace.launches()] == [0.1, 0.03]
    assert cluster.field(job_id, "State") == "CANCELLED" and hold.exists()
    assert workspace.babysit("stop").returncode in (0, 1)
    assert site.jobs("RUNNING,PENDING") == []


def test_with_the_controller_down_nothing_is_known_and_nothing_is_done(site, workspace, cluster):
    site.batch_script("python train.py")
    hold = site.hold(8)
    job_id = site.sbatch("job.sh")
    wait_until(lambda: (workspace.root / "out/step_5.json").exists())
    assert workspace.check()["exit"] == 0

    cluster.stop_controller()
    try:
        remembered = workspace.check("--fix")
        shutil.rmtree(workspace.root / ".babysit")
        never_seen = workspace.check("--fix")
    finally:
        cluster.start_controller()

    for report in (remembered, never_seen):
        assert (report["exit"], report["runs"][0]["state"], report["actions"]) == (3, "unknown", [])
        assert "Unable to contact slurm controller" in report["summary"]
    assert workspace.check()["runs"][0]["state"] == "running"
    hold.unlink()
    cluster.wait_for_state(job_id, "COMPLETED")
    assert site.jobs() == [job_id]


def test_wait_and_watch_see_a_missed_deadline_and_then_the_end(site, workspace):
    site.batch_script("#SBATCH --time=5", "python train.py --max-steps 100000 --pace 0.1")
    job_id = site.sbatch("job.sh")
    workspace.start("babysit", "watch", "--headless", log=".events")

    waited = workspace.babysit("wait", "--job", job_id, "--timeout", "2m")

    assert waited.returncode == 1 and "deadline-miss" in waited.stdout
    workspace.wait_for_text(".events", "deadline-miss")
    site.cluster.run("scancel", job_id)
    workspace.wait_for_text(".events", '"run_ended"')
    assert "The job was cancelled." in workspace.read(".events")


def test_an_unknown_job_is_a_clear_error(site, workspace):
    done = workspace.babysit("check", "--job", "99999")
    assert done.returncode == 3 and "no job 99999" in done.stdout + done.stderr
