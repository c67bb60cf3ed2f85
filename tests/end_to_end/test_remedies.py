"""Each cause gets its own remedy. The assertions are on what the relaunched job really used."""

import pytest

from tests.support.workspace import BIN, wait_until

OOM = (
    "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 23.65 GiB of which 1.10 GiB is "
    "free. Including non-PyTorch memory, this process has 22.50 GiB memory in use. Of the allocated memory {} GiB "
    "is allocated by PyTorch, and {} is reserved by PyTorch but unallocated. If reserved but unallocated memory is "
    "large try setting PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid fragmentation."
)
CAPACITY, FRAGMENTED = OOM.format("21.90", "120.00 MiB"), OOM.format("12.00", "10.00 GiB")
FRAGMENTED_ON_OLD_TORCH = (
    "CUDA out of memory. Tried to allocate 4.95 GiB (GPU 0; 39.59 GiB total capacity; 15.00 GiB already allocated; "
    "2.00 GiB free; 36.00 GiB reserved in total by PyTorch) If reserved memory is >> allocated memory try setting "
    "max_split_size_mb to avoid fragmentation."
)


@pytest.fixture
def run(workspace):
    workspace.script("toy.py")

    def run(*arguments, options=(), env=None):
        done = workspace.babysit("run", *options, "--", "python", "train.py", *arguments, env=env)
        print(done.stdout, done.stderr)
        return done.returncode, workspace.launches()

    return run


def outcomes(workspace):
    return [(a["playbook"], a["outcome"]) for a in workspace.check()["runs"][0]["history"] if a["playbook"] != "report"]


def test_a_killed_job_resumes_unchanged(run, workspace):
    status, (first, second) = run("--fault", "kill", "--lr=0.5")
    assert (status, second["from"], second["lr"], second["python"]) == (0, 10, 0.5, first["python"])
    assert second["env"]["PYTHONUNBUFFERED"] == "1"
    assert outcomes(workspace) == [("restart-with-resume", "verified")]


@pytest.mark.parametrize(("at", "batches"), [(4, [32, 16]), (14, [32])])
def test_oom_before_any_save_starts_over_only_from_the_first_steps(run, workspace, at, batches):
    script = workspace.root / "train.py"
    saves = "\nif step > 99:\n    import torch\n    torch.save({}, 'out/last.pt')\n"
    script.write_text(script.read_text().replace("step % 5 == 0", "step % 25 == 0") + saves)
    _, launches = run("--fault", "raise", "--say", CAPACITY, "--at", str(at))
    assert [used["batch_size"] for used in launches] == batches


def test_a_kill_after_training_has_finished_is_not_restarted(run, workspace):
    workspace.write("train.py", workspace.read("train.py") + 'print("Training complete", flush=True)\nstrike()\n')
    status, launches = run("--fault", "kill", "--at", "99")
    assert (status, len(launches)) == (137, 1)
    assert outcomes(workspace) == [("restart-with-resume", "refused")]


def test_oom_halves_the_batch_and_doubles_accumulation_until_it_fits(run, workspace):
    status, launches = run("--fault", "raise", "--say", CAPACITY, "--times", "2")
    assert status == 0
    assert [(used["batch_size"], used["grad_accum"], used["from"]) for used in launches] == [
        (32, 1, 0),
        (16, 2, 10),
        (8, 4, 10),
    ]
    assert outcomes(workspace) == [("smaller-batch", "failed"), ("smaller-batch", "unverified")]
    assert "status: resolved" in workspace.issues()["gpu-oom-in-train.md"]
    assert "batch_size 32 -> 8" in workspace.babysit("check").stdout


def test_oom_before_the_first_step_starts_again_smaller(run):
    status, launches = run("--fault", "raise", "--say", CAPACITY, "--at", "1")
    assert (status, [used["batch_size"] for used in launches]) == (0, [32, 16])


def test_fragmentation_changes_the_allocator_and_only_then_the_batch(run):
    env = {"PYTORCH_CUDA_ALLOC_CONF": "garbage_collection_threshold:0.8"}
    status, (_, second, third) = run("--fault", "raise", "--say", FRAGMENTED, "--times", "2", env=env)
    wanted = "garbage_collection_threshold:0.8,expandable_segments:True"
    assert (second["env"]["PYTORCH_CUDA_ALLOC_CONF"], second["env"]["PYTORCH_ALLOC_CONF"]) == (wanted, wanted)
    assert (status, second["batch_size"], third["batch_size"]) == (0, 32, 16)


def test_fragmentation_on_old_torch_sizes_the_split_from_the_request(run):
    _, (_, second) = run("--fault", "raise", "--say", FRAGMENTED_ON_OLD_TORCH)
    assert second["env"]["PYTORCH_CUDA_ALLOC_CONF"] == "max_split_size_mb:4096"


def test_contention_waits_and_leaves_the_batch_alone(run, workspace):
    workspace.write("babysit.yaml", "playbooks: {wait-for-gpu: {params: {blind_wait: 1s}}}")
    message = (
        "CUDA out of memory. Tried to allocate 20.00 MiB. GPU 0 has a total capacity of 79.15 GiB of which 3.25 MiB "
        "is free. Process 4242 has 77.00 GiB memory in use. Including non-PyTorch memory, this process has 2.10 GiB "
        "memory in use. Of the allocated memory 1.60 GiB is allocated by PyTorch, and 9.00 MiB is reserved by "
        "PyTorch but unallocated."
    )
    status, (_, second) = run("--fault", "raise", "--say", message)
    assert (status, second["batch_size"], outcomes(workspace)) == (0, 32, [("wait-for-gpu", "verified")])


def test_a_full_disk_is_waited_out(workspace):
    workspace.script("toy.py")
    config = workspace.write("babysit.yaml", "playbooks: {wait-for-space: {params: {spare_mb: 1e12}}}")
    fault = ["--fault", "raise", "--say", "[Errno 28] No space left on device"]
    supervisor = workspace.start(BIN / "babysit", "run", "--", "python", "train.py", *fault, log="screen.txt")
    wait_until(lambda: "waiting for free disk space" in workspace.babysit("check").stdout)
    assert len(workspace.launches()) == 1
    config.write_text("")
    assert (supervisor.wait(), len(workspace.launches())) == (0, 2)


def test_exhausted_shared_memory_halves_the_workers(run):
    message = (
        "DataLoader worker (pid 7) is killed by signal: Bus error. "
        "It is possible that dataloader's workers are out of shared memory."
    )
    status, (_, second) = run("--fault", "raise", "--say", message)
    assert (status, second["num_workers"]) == (0, 2)


def test_a_port_in_use_gets_another(run):
    message = (
        "The server socket has failed to listen on any local network address. "
        "port: 29500, code: -98, name: EADDRINUSE, message: address already in use"
    )
    status, (_, second) = run("--fault", "raise", "--say", message, "--at", "1", env={"MASTER_PORT": "29500"})
    assert status == 0
    assert second["env"]["MASTER_PORT"] != "29500"


def test_a_hang_is_stopped_and_resumed(run, workspace):
    status, (_, second) = run("--fault", "hang", options=["--stall-after", "6s"])
    assert (status, second["from"]) == (0, 10)
    assert workspace.processes() == []


def test_nan_that_keeps_coming_back_is_lowered_three_times_and_then_reported(run, workspace):
    status, launches = run("--fault", "nan", "--times", "9", "--max-steps", "16", options=["--max-restarts", "9"])
    assert status == 2
    assert [used["lr"] for used in launches] == pytest.approx([0.1, 0.03, 0.009, 0.0027])
    assert launches[2]["from"] < launches[1]["from"]
    assert len(list(workspace.root.glob(".babysit/runs/*/repairs/*/step_*.json"))) == 1
    (issue,) = workspace.issues().values()
    assert "status: open" in issue
    assert "did not help" in issue


@pytest.mark.parametrize("option", [["--max-steps", "10"], ["--max-time", "2s"]])
def test_a_limit_ends_the_job_as_a_success(run, workspace, option):
    status, launches = run("--max-steps", "100000", options=option)
    assert (status, len(launches), workspace.processes()) == (0, 1, [])
    assert workspace.check()["runs"][0]["state"] == "finished"


def test_after_a_bug_restart_resumes_with_the_new_code_and_a_new_rate(run, workspace):
    status, launches = run("--fault", "bug", "--times", "9")
    assert (status, len(launches)) == (1, 1)
    (issue,) = workspace.issues().values()
    assert "KeyError" in issue
    assert '        return {}["label"]' in issue
    workspace.write("train.py", workspace.read("train.py").replace('{}["label"]', "None"))
    (workspace.root / "issues/traceback-in-train.md").write_text(issue + "\nMy own note.\n")

    assert workspace.babysit("restart", "--set", "lr=0.01").returncode in (0, 1)
    assert [(used["lr"], used["from"]) for used in workspace.launches()] == [(0.1, 0), (0.01, 10)]
    (issue,) = workspace.issues().values()
    assert "status: resolved" in issue
    assert "My own note." in issue


def test_a_users_playbook_runs_a_command_with_log_text_as_one_word(run, workspace):
    workspace.write("babysit.yaml", "rule_dirs: [ops]\nplaybook_dirs: [books]")
    workspace.write(
        "ops/shard.yaml",
        """
        id: bad-shard
        severity: critical
        match: '^RuntimeError: shard (?P<shard>.+) is bad'
        message: Shard {{ shard }} is bad.
        playbook: skip
        """,
    )
    workspace.write(
        "books/skip.yaml",
        """
        id: skip
        steps:
          - run_command: {argv: [touch, "{{ finding.facts.shard }}"]}
          - set_env: {name: SKIP, value: "{{ finding.facts.shard }}"}
          - stop
          - launch
          - verify
        """,
    )
    status, (_, second) = run("--fault", "raise", "--say", "shard $(id); {{ 7*7 }} is bad")
    assert (status, second["env"]["SKIP"]) == (0, "$(id); {{ 7*7 }}")
    assert (workspace.root / "$(id); {{ 7*7 }}").exists()


def test_a_corrupt_checkpoint_is_set_aside_for_the_one_before(workspace):
    workspace.script("toy.py")
    loading = "json.loads(Path(args.resume).read_text())"
    failing = "load(args.resume)"
    load = (
        "def load(path):\n    if Path(path).read_text() == 'junk':\n"
        "        raise RuntimeError('PytorchStreamReader failed reading zip archive: no central directory')\n"
        f"    return {loading}\n\n\nstep = "
    )
    script = workspace.read("train.py").replace(loading, failing).replace("\nstep = ", f"\n{load}", 1)
    saving = "write_text(json.dumps(state)"
    workspace.write("train.py", script.replace(saving, f"{saving} if step != 10 or not faulty else 'junk'"))
    assert workspace.babysit("run", "--", "python", "train.py", "--fault", "kill").returncode == 0
    assert [used["from"] for used in workspace.launches()] == [0, 5]
    assert [path.read_text() for path in workspace.root.glob(".babysit/runs/*/repairs/*/set-aside/*")] == ["junk"]


def test_wandb_resumes_the_same_run(run, workspace):
    folder = "wandb/offline-run-20260101_120000-ab12cd34"
    making = f"os.makedirs('{folder}', exist_ok=True)\nopen('{folder}/run-ab12cd34.wandb', 'a').close()\n"
    workspace.write("train.py", workspace.read("train.py").replace("def strike", making + "def strike"))
    _, (_, second) = run("--fault", "kill")
    assert (second["env"]["WANDB_RUN_ID"], second["env"]["WANDB_RESUME"]) == ("ab12cd34", "allow")


def test_a_tracker_from_a_users_framework_file_resumes_the_same_run(run, workspace):
    workspace.write("babysit.yaml", "framework_dirs: [ops]")
    workspace.write(
        "ops/tally.yaml",
        "id: tally\ntrackers:\n  - {name: tally, folders: [tally], run_folder: '^sheet-(?P<id>.+)',"
        " id_variable: TALLY_SHEET, resume_env: {TALLY_APPEND: always}}",
    )
    making = "os.makedirs('tally/sheet-k7', exist_ok=True)\n"
    workspace.write("train.py", workspace.read("train.py").replace("def strike", making + "def strike"))
    _, (_, second) = run("--fault", "kill")
    assert (second["env"]["TALLY_SHEET"], second["env"]["TALLY_APPEND"]) == ("k7", "always")
    assert "WANDB_RUN_ID" not in second["env"]


@pytest.mark.parametrize("found", [True, False])
def test_ranks_that_timed_out_on_a_batch_size_search_do_not_loop(run, workspace, found):
    search = (
        'parser.add_argument("--auto-batch-size", action="store_true")\nargs = parser.parse_args()\n'
        "if args.auto_batch_size:\n"
        "    print('[rank0] Searching for the largest batch size that fits')\n"
        f"    print('[rank0] Found batch size: 48' * {found})\n"
        "    raise RuntimeError('Timed out waiting 600000ms for recv operation to complete')\n"
    )
    workspace.write("train.py", workspace.read("train.py").replace("args = parser.parse_args()\n", search))
    status, launches = run("--auto-batch-size")
    assert [(used["batch_size"], used["auto_batch_size"]) for used in launches] == [(48, False)] * found
    assert (status, workspace.read(".babysit/logs/train.log").count("Searching")) == (0 if found else 1, 1)


SWEEP = """
import os, signal, sys, optuna

def objective(trial):
    if trial.number == 4 and not os.path.exists("died"):
        open("died", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    return trial.suggest_float("x", 0, 1)

optuna.create_study({}).optimize(objective, n_trials=6)
"""


@pytest.mark.parametrize("storage", ["study_name='s', storage='sqlite:///s.db', load_if_exists=True", ""])
def test_a_sweep_is_restarted_only_if_its_trials_are_stored(workspace, storage):
    workspace.write("sweep.py", SWEEP.format(storage))
    done = workspace.babysit("run", "--", "python", "sweep.py")
    assert (done.returncode, "Trial 10 finished" in done.stdout) == ((0, True) if storage else (137, False))
    assert ("time budget starts anew" if storage else "not known to be stored") in done.stderr


@pytest.mark.parametrize(
    ("file", "function", "refused"),
    [("models.py", "from_pretrained", True), ("vllm/engine.py", "generate", True), ("models.py", "forward", False)],
    ids=["while loading", "in a generation engine", "in a batch"],
)
def test_host_memory_that_did_not_go_to_the_batch_leaves_the_batch_alone(workspace, file, function, refused):
    workspace.write(file, f"def {function}(size):\n    if size > 8:\n        raise MemoryError\n")
    script = f"""import argparse
from {file.removesuffix(".py").replace("/", ".")} import {function}
parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int)
{function}(parser.parse_args().batch_size)
print("step 1/2 loss 0.9\\nstep 2/2 loss 0.8")
"""
    workspace.write("train.py", script)
    done = workspace.babysit("run", "--", "python", "train.py", "--batch-size", "16")
    assert (bool(done.returncode), "a smaller one would not help" in done.stdout + done.stderr) == (refused, refused)
