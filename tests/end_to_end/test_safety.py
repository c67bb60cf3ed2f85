"""The safety promises of docs/recovery.md, with real processes."""

import json
import os
import signal
import subprocess

import pytest

from tests.support.workspace import BIN, is_alive, rules_in, wait_until

TOY = ("python", "train.py")


@pytest.fixture(autouse=True)
def toy(workspace):
    workspace.script("toy.py")


def held_job(workspace, *arguments, at=13, log="train.log"):
    workspace.write(f"hold-{at}", "")
    job = workspace.start(*TOY, *arguments, log=log)
    workspace.wait_for_text(log, f"step {at - 1}/")
    return job


def seen_then_killed(workspace, *arguments):
    job = held_job(workspace, *arguments)
    workspace.check()
    job.kill()
    job.wait()
    (workspace.root / "hold-13").rename(workspace.root / "hold-25")


def supervised(workspace, *arguments, options=(), at=13):
    workspace.write(f"hold-{at}", "")
    command = [BIN / "babysit", "run", *options, "--log", "train.log", "--", *TOY, *arguments]
    supervisor = workspace.start(*command, log="screen.md")
    workspace.wait_for_text("screen.md", f"step {at - 1}/")
    return supervisor


def refusal(report):
    (action,) = [action for action in report["actions"] if action["playbook"] != "report"]
    assert action["outcome"] == "refused"
    return action["reason"]


def jobs(workspace):
    return [process for process in workspace.processes() if process.cmdline()[1:2] == ["train.py"]]


def test_a_job_that_finished_without_a_word_is_left_alone(workspace):
    job = held_job(workspace)
    workspace.check()
    (workspace.root / "hold-13").unlink()
    job.wait()
    report = workspace.check("--fix")
    assert (report["runs"][0]["state"], rules_in(report), len(workspace.launches())) == ("finished", [], 1)


def test_a_job_that_cannot_be_resumed_is_left_running_and_the_config_line_mends_that(workspace):
    workspace.write("train.py", workspace.read("train.py").replace('"--resume"', '"--" + "emuser"[::-1]'))
    job = held_job(workspace, "--fault", "nan", at=20)
    assert "resume:" in refusal(workspace.check("--fix"))
    assert is_alive(job.pid)

    workspace.write("babysit.yaml", "runs:\n  train:\n    resume: --resume {{ checkpoint }}\n")
    assert workspace.check("--fix")["actions"][0]["outcome"] == "verified"
    assert not is_alive(job.pid)


def test_progress_is_never_thrown_away_unasked(workspace):
    seen_then_killed(workspace)
    for checkpoint in workspace.root.glob("out/*"):
        checkpoint.write_text("")
    assert "would lose progress" in refusal(workspace.check("--fix"))
    workspace.babysit("restart", "--from-scratch")
    assert [used["from"] for used in workspace.launches()] == [0, 0]


def test_a_script_that_ignores_its_resume_flag_is_stopped_before_it_overwrites_more(workspace):
    workspace.write("train.py", workspace.read("train.py").replace('["step"] if', '["step"] * 0 if'))
    seen_then_killed(workspace)
    (action,) = workspace.check("--fix")["actions"]
    assert (action["outcome"], jobs(workspace)) == ("failed", [])
    assert "ignored its resume argument" in action["reason"]


def test_a_crash_loop_ends_with_one_issue_file(workspace):
    done = workspace.babysit("run", "--max-restarts", "2", "--", *TOY, "--fault", "kill", "--times", "99")
    assert (done.returncode, len(workspace.launches())) == (137, 3)
    (issue,) = workspace.issues().values()
    assert "budget is used up" in issue
    assert "status: open" in issue


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_is_passed_on_and_is_final(workspace, number):
    supervisor = supervised(workspace)
    supervisor.send_signal(number)
    assert supervisor.wait() == 128 + number
    assert ("KeyboardInterrupt" in workspace.read("train.log")) == (number == signal.SIGINT)
    report = workspace.check("--fix")
    assert (report["runs"][0]["state"], jobs(workspace), len(workspace.launches())) == ("stopped", [], 1)


def test_the_job_outlives_babysit_and_a_new_run_takes_it_over(workspace):
    supervisor = supervised(workspace)
    supervisor.send_signal(signal.SIGHUP)
    assert "already running" in workspace.babysit("run", "--log", "train.log", "--", *TOY).stderr
    os.killpg(supervisor.pid, signal.SIGKILL)
    assert supervisor.wait() == -signal.SIGKILL
    assert "supervisor" in workspace.babysit("check").stdout

    assert workspace.babysit("run", "--detach", "--log", "train.log", "--", *TOY).returncode == 0
    assert not workspace.check()["runs"][0]["lost_supervisor"]
    (workspace.root / "hold-13").unlink()
    wait_until(lambda: not workspace.processes())
    assert (workspace.check()["runs"][0]["state"], len(workspace.launches())) == ("finished", 1)


def test_four_fixers_at_once_start_one_job(workspace):
    seen_then_killed(workspace)
    fixers = [workspace.start(BIN / "babysit", "check", "--fix", log=f"fixer{number}.md") for number in range(4)]
    assert all(fixer.wait() in (0, 1, 2) for fixer in fixers)
    assert (len(workspace.launches()), len(jobs(workspace)), len(workspace.issues())) == (2, 1, 1)


def test_stop_is_final_even_under_a_supervisor(workspace):
    supervisor = supervised(workspace)
    assert workspace.babysit("stop").returncode == 0
    assert supervisor.wait() == 143
    assert (workspace.check("--fix")["runs"][0]["state"], len(workspace.launches())) == ("stopped", 1)


def test_stopping_a_stopped_run_keeps_the_first_cause(workspace):
    supervisor = supervised(workspace)
    supervisor.terminate()
    supervisor.wait()
    assert "SIGTERM" in workspace.babysit("stop").stdout


def test_stop_asks_through_the_stop_file_first_and_removes_it(workspace):
    polite = '    if Path("STOP").exists():\n        print("Stop file detected")\n        break\n    step += 1\n'
    workspace.write("train.py", workspace.read("train.py").replace("    step += 1\n", polite))
    job = workspace.start(*TOY, "--max-steps", "100000", log="train.log")
    workspace.wait_for_text("train.log", "step 3/")
    assert workspace.babysit("stop").returncode == 0
    assert (job.wait(), (workspace.root / "STOP").exists()) == (0, False)


def test_a_stop_file_forbids_a_restart(workspace):
    job = held_job(workspace, "--fault", "nan", at=20)
    workspace.write("STOP", "")
    assert "STOP file" in refusal(workspace.check("--fix"))
    assert is_alive(job.pid)


def test_a_job_that_ignores_sigterm_is_killed_with_its_children(workspace):
    stubborn = (
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)\nif not os.fork():\n    os.setsid()\n    time.sleep(3600)\n"
    )
    workspace.write("train.py", workspace.read("train.py").replace("def strike", stubborn + "def strike"))
    held_job(workspace)
    bystander = workspace.start("sleep", "3600", log="other.md")
    assert workspace.babysit("stop", "--grace", "1s").returncode == 0
    assert [process.pid for process in workspace.processes()] == [bystander.pid]


@pytest.mark.parametrize(
    "shell", ["python train.py 2>&1 | tee train.log", "exec > train.log 2>&1; python train.py; touch next"]
)
def test_a_job_behind_tee_or_a_wrapper_is_adopted(workspace, shell):
    workspace.write("hold-20", "")
    workspace.start("bash", "-c", shell.replace("train.py", "train.py --fault nan"), log="/dev/null")
    workspace.wait_for_text("train.log", "step 19/")
    assert workspace.check("--fix")["actions"][0]["outcome"] == "verified"
    assert [used["lr"] for used in workspace.launches()] == [0.1, 0.03]
    assert (len(jobs(workspace)), (workspace.root / "next").exists()) == (1, False)
    assert "step 19/30 loss nan" in workspace.read("train.log")


def test_changed_code_is_not_restarted_unless_allowed(workspace):
    seen_then_killed(workspace)
    workspace.write("train.py", workspace.read("train.py") + "# edited\n")
    assert "train.py changed" in refusal(workspace.check("--fix"))
    workspace.write("babysit.yaml", "runs: {train: {allow: [restart, changed-code]}}")
    assert workspace.check("--fix")["actions"][0]["outcome"] == "verified"


def test_allow_is_honoured(workspace):
    workspace.write("babysit.yaml", "runs: {train: {allow: [restart]}}")
    job = held_job(workspace, "--fault", "nan", at=20)
    assert "`lr` is not in" in refusal(workspace.check("--fix"))
    assert is_alive(job.pid)


def test_no_fix_only_watches(workspace):
    done = workspace.babysit("run", "--no-fix", "--", *TOY, "--fault", "nan")
    assert (done.returncode, len(workspace.launches()), workspace.issues()) == (2, 1, {})


def test_a_job_that_vanished_long_ago_is_only_reported(workspace):
    seen_then_killed(workspace)
    long_ago = (workspace.root / "train.log").stat().st_mtime - 7200
    os.utime(workspace.root / "train.log", (long_ago, long_ago))
    assert "2h00m ago" in refusal(workspace.check("--fix"))


def test_a_job_started_again_by_hand_is_not_doubled(workspace):
    seen_then_killed(workspace)
    workspace.start(*TOY, "--resume", "out/step_10.json", log="again.log")
    workspace.wait_for_text("again.log", "step 24/")
    workspace.check("--fix", "train.log")
    assert len(workspace.launches()) == 2


def test_state_open_to_others_is_not_trusted_for_launching(workspace):
    seen_then_killed(workspace)
    (workspace.root / ".babysit").chmod(0o777)
    assert "not trusted" in refusal(workspace.check("--fix"))


def edit_record(workspace, change):
    (path,) = workspace.root.glob(".babysit/runs/*/record.json")
    stored = json.loads(path.read_text())
    change(stored["data"]["handle"])
    path.write_text(json.dumps(stored))


def test_a_job_on_another_host_is_unknown_and_not_dead(workspace):
    seen_then_killed(workspace)
    edit_record(workspace, lambda handle: handle["host"].update(name="elsewhere", boot="another"))
    report = workspace.check("--fix")
    assert (report["exit"], report["runs"][0]["state"], len(workspace.launches())) == (3, "unknown", 1)


def test_a_reused_pid_is_not_the_job(workspace):
    seen_then_killed(workspace)
    stranger = subprocess.Popen(["sleep", "3600"], env=workspace.env)
    edit_record(workspace, lambda handle: handle["root"].update(pid=stranger.pid))
    assert workspace.check("--fix")["actions"][0]["outcome"] == "verified"
    assert stranger.poll() is None
    stranger.kill()
    stranger.wait()


def test_secrets_are_in_nothing_that_is_shown_or_written(workspace):
    secrets = ["flagsecret123", "envsecret456", "urlsecret789"]
    said = "login envsecret456 failed at https://me:urlsecret789@example.com/x"
    script = workspace.read("train.py").replace("RuntimeError(args.say)", "RuntimeError(os.environ['SAY'])")
    workspace.write("train.py", script)
    env = {"HF_TOKEN": "envsecret456", "SAY": said}
    done = workspace.babysit("run", "--", *TOY, "--api-key", "flagsecret123", "--fault", "raise", env=env)
    commands = (["check", "-v"], ["check", "--format", "json"], ["check", "--format", "markdown"], ["snapshot"])
    outputs = [
        done.stdout,
        done.stderr,
        *workspace.issues().values(),
        *(workspace.babysit(*c).stdout for c in commands),
    ]
    assert all("example.com" in output for output in outputs)
    assert [secret for secret in secrets for output in outputs if secret in output] == []


def test_a_job_whose_patience_ran_out_is_not_taken_for_a_crash(workspace):
    script = workspace.read("train.py").replace(
        "args = parser", 'parser.add_argument("--patience", type=int)\nargs = parser'
    )
    stopping = "    print(f'eval step {step}: val_acc = 0.5', flush=True)\n"
    stopping += "    if step == 14:\n        break\n    time.sleep(args.pace)"
    workspace.write("train.py", script.replace("    time.sleep(args.pace)", stopping))
    job = held_job(workspace, "--patience", "13")
    workspace.check()
    (workspace.root / "hold-13").unlink()
    assert job.wait() == 0
    assert (rules_in(workspace.check("--fix"), "critical"), len(workspace.launches())) == ([], 1)


def test_a_stop_file_left_from_an_earlier_run_does_not_forbid_repairs(workspace):
    os.utime(workspace.write("STOP", ""), (1e9, 1e9))
    assert workspace.babysit("run", "--", *TOY, "--fault", "kill").returncode == 0


@pytest.mark.parametrize(
    ("command", "lr", "noted"), [("python train.py", 0.5, False), ("python train.py --lr 0.2", 0.2, True)]
)
def test_a_configured_command_never_silently_drops_the_arguments_that_were_seen(workspace, command, lr, noted):
    workspace.write("babysit.yaml", f"runs: {{train: {{command: {command}}}}}")
    seen_then_killed(workspace, "--lr", "0.5")
    (action,) = workspace.check("--fix")["actions"]
    assert (workspace.launches()[1]["lr"], "--lr 0.5" in " ".join(action["notes"])) == (lr, noted)


def test_a_first_launch_moves_nothing(workspace):
    workspace.write("hello.py", "print('hello')")
    assert workspace.start(BIN / "babysit", "run", "--", "python", "hello.py", log="out").wait() == 0
    assert "hello" in workspace.read("out")
