"""What keeps a large project cheap must not hide trouble. The cost itself is in benchmarks/scale.py."""

import os
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from babysit.checkpoints.catalog import update_catalog
from babysit.checkpoints.find import find_checkpoints
from babysit.checkpoints.ownership import OwnedCheckpoints
from babysit.clock import Clock
from babysit.discovery.scope import Scope
from babysit.metrics.find import search as find_metric_files
from babysit.model.job import Job
from babysit.model.log import Attempt
from babysit.observe.many_checkpoints import LastSearch
from babysit.probes.folders import names_in
from babysit.probes.memory import read_memory
from babysit.probes.timeout import sharing_probes
from babysit.supervisor.loop import Monitor
from babysit.supervisor.once import check_projects
from babysit.trends import stillness, stuck
from tests.support.stacks import needs_py_spy
from tests.support.workspace import wait_until


def save(folder, step, written):
    (place := folder / f"checkpoint-{step}").mkdir(exist_ok=True)
    (place / "model.safetensors").write_text("weights")
    for path in (place / "model.safetensors", place):
        os.utime(path, (written, written))


def test_the_newest_of_thousands_of_checkpoint_folders_are_found(tmp_path):
    for step in range(1, 2101):
        save(tmp_path, step, written=step)
    assert [Path(entry.path).name for entry in find_checkpoints([str(tmp_path)])[-2:]] == [
        "checkpoint-2099",
        "checkpoint-2100",
    ]
    save(tmp_path, 7, written=3000)  # the run went back
    assert find_checkpoints([str(tmp_path)])[-1].path.endswith("checkpoint-7")


def test_many_checkpoints_are_searched_again_only_when_something_says_so(tmp_path):
    last, searches = LastSearch(), []

    def search():
        searches.append(True)
        return OwnedCheckpoints(run_dir=None, checkpoints=find_checkpoints([str(tmp_path / "out")]))

    def searched(facts="same", now=0):
        searches.clear()
        last.result(search, facts, now)
        return bool(searches)

    (out := tmp_path / "out").mkdir()
    for step in range(30):
        save(out, step, written=step)
    os.utime(out, (0, 0))
    assert [searched() for _ in range(4)] == [True, True, False, False]
    save(out, 29, written=50)
    assert [searched(), searched()] == [True, False]
    save(out, 30, written=51)
    assert [searched(), searched()] == [True, False]
    assert [searched(now=31), searched("other", 31), searched(None, 31), searched(None, 31)] == [True] * 4


def test_the_catalog_is_kept_only_while_no_checkpoint_changes_or_is_being_written(tmp_path):
    def updated(known, state, now):
        return update_catalog(find_checkpoints([str(tmp_path)]), known, Attempt(), Job(state=state), now)

    save(tmp_path, 1, written=10)
    writing = updated((), "alive", now=11)
    ended = updated(writing, "gone", now=12)
    assert [catalog[0].contents.health for catalog in (writing, ended)] == ["writing", "corrupt"]
    assert updated(ended, "gone", now=13) is ended
    save(tmp_path, 1, written=20)
    assert updated(ended, "gone", now=21)[0].modified == 20


class StandingClock(Clock):
    time = Clock().now()

    def now(self):
        return self.time


@pytest.fixture
def crowd(tmp_path):
    """A monitor of twelve logs, and a function that appends to the first and returns its report."""
    logs = [tmp_path / f"run{number}.log" for number in range(12)]
    for log in logs:
        log.write_text("".join(f"step {step}/99 loss {1 / step:.3f}\n" for step in range(1, 9)))
    monitor = Monitor(Scope(root=tmp_path, logs=tuple(logs)), clock=StandingClock())

    def after(text):
        with logs[0].open("a") as file:
            file.write(text)
        return monitor.tick().runs[0]

    for _ in range(3):
        after("")
    return monitor, after


def test_among_many_runs_more_of_the_same_waits_for_the_runs_turn(crowd):
    monitor, after = crowd
    assert after("step 9/99 loss 0.1\n").run.progress.step == 8
    monitor.clock.time += monitor.rest_s
    entry = after("")
    assert entry.run.progress.step == 9
    assert after("step 10/99 loss 0.1\n").run.progress.step == 9
    monitor.on_screen = entry.run.id
    assert after("").run.progress.step == 10


@pytest.mark.parametrize("line", ["step 10/99 loss nan", "step 10/99 loss inf", "RuntimeError: CUDA out of memory"])
def test_among_many_runs_an_unusual_line_is_read_at_once(crowd, line):
    _, after = crowd
    after("step 9/99 loss 0.1\n")
    assert after(f"{line}\n").run.attempt.last_words.text == line


def test_memory_is_read_once_a_tick_for_each_cgroup(tmp_path):
    def limit(pid, used):
        (group := tmp_path / f"sys/fs/cgroup/job{pid}").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"proc/{pid}").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"proc/{pid}/cgroup").write_text(f"0::/job{pid}\n")
        for name, text in (("max", "1000"), ("current", str(used)), ("stat", "")):
            (group / f"memory.{name}").write_text(text)
        return read_memory(pid, used, tmp_path)

    with sharing_probes():
        assert [(read.used, read.job) for read in (limit(7, 1), limit(8, 2), limit(7, 3))] == [(1, 1), (2, 2), (1, 3)]
    with sharing_probes():
        assert limit(7, 4).used == 4


def test_a_name_means_something_new_once_a_framework_says_so(tmp_path):
    (metrics := tmp_path / "curve.house").write_text("step,loss\n1,0.5\n")
    assert not find_metric_files([str(tmp_path)], 0)
    (tmp_path / "babysit.yaml").write_text("framework_dirs: [own]")
    (tmp_path / "own").mkdir()
    (tmp_path / "own/house.yaml").write_text("id: house\nfiles: {metric_files: ['*.house']}")
    Monitor(Scope(root=tmp_path))
    assert list(find_metric_files([str(tmp_path)], 0)) == [str(metrics)]
    (tmp_path / "babysit.yaml").unlink()
    Monitor(Scope(root=tmp_path))
    assert not find_metric_files([str(tmp_path)], 0)


@pytest.fixture
def silent_crowd(workspace, monkeypatch):
    """A job that sleeps and one that spins, among ten logs. Gives a first look after so long, and whom py-spy read."""
    steps = "for step in range(1, 9): print(f'step {step}/99 loss {1 / step:.3f}', flush=True)"
    jobs = {}
    for name, rest in (("sleeps", "signal.pause()\nsignal.pause()"), ("spins", "while True: pass")):
        script = workspace.write(
            f"{name}.py", f"import signal; signal.signal(signal.SIGUSR1, lambda *_: 0)\n{steps}\n{rest}"
        )
        jobs[workspace.start(sys.executable, "-S", script, log=f"{name}.log").pid] = name
        workspace.wait_for_text(f"{name}.log", "step 8/")
    wait_until(lambda: psutil.Process(next(iter(jobs))).status() == psutil.STATUS_SLEEPING)
    for number in range(10):
        workspace.write(f"run{number}.log", "step 1/99 loss 0.5\n")
    read, take_stacks = [], stuck.take_stacks
    monkeypatch.setattr(stuck, "take_stacks", lambda pids: read.append(jobs[pids[0]]) or take_stacks(pids))

    def look_after(seconds):
        clock = StandingClock()
        clock.time = Clock().now() + seconds
        report = Monitor(Scope(root=workspace.root, logs=tuple(workspace.root.glob("*.log"))), clock=clock).tick()
        findings = next(entry.verdict.findings for entry in report.runs if entry.run.name == "sleeps")
        return {finding.rule: finding.message for finding in findings}, sorted(read)

    return look_after


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which threads run")
def test_among_many_runs_only_a_job_that_may_spin_has_its_stacks_taken_before_a_finding(silent_crowd):
    findings, read = silent_crowd(120)
    assert read == ["spins"] and "run-stalled" not in findings


@needs_py_spy
def test_among_many_runs_a_stall_says_where_the_job_is_from_the_first_report_on(workspace, silent_crowd, monkeypatch):
    monkeypatch.setattr(stillness, "WINDOW_S", 0)
    assert "It is at sleeps.py:3" in silent_crowd(3600)[0]["run-stalled"]
    taken = [silent_crowd(3600)[1].count("sleeps") for _ in range(2)]
    assert taken[0] == taken[1], "it has not run since"
    (job,) = [process for process in workspace.processes() if "sleeps" in process.cmdline()[-1]]
    job.send_signal(signal.SIGUSR1)
    wait_until(lambda: "It is at sleeps.py:4" in silent_crowd(3600)[0]["run-stalled"], timeout=60)


@needs_py_spy
def test_among_many_runs_a_users_rule_can_judge_by_the_stacks(workspace, silent_crowd):
    workspace.write("babysit.yaml", "rule_dirs: [rules]")
    workspace.write("rules/own.yaml", "{id: own, severity: warning, message: there, when: run.trends.stuck_at}")
    assert "own" in silent_crowd(120)[0]


def test_many_runs_that_are_silent_in_start_up_share_one_wait(workspace, monkeypatch):
    script = workspace.write("train.py", "import signal; print('loading the data', flush=True); signal.pause()")
    logs = [f"run{number}.log" for number in range(12)]
    for log in logs:
        workspace.start(sys.executable, "-S", script, log=log)
        workspace.wait_for_text(log, "loading")
    clock, waits, sleep = StandingClock(), [], time.sleep
    clock.time = Clock().now() + 3600
    monkeypatch.setattr(time, "sleep", lambda seconds: waits.append(seconds) or sleep(seconds))
    report = Monitor(Scope(root=workspace.root, logs=tuple(workspace.root / log for log in logs)), clock=clock).tick()
    assert [entry.verdict.state for entry in report.runs] == ["stalled"] * 12
    assert waits.count(stillness.WINDOW_S) == 1


def test_runs_share_a_folders_listing_only_until_it_changes(tmp_path):
    with sharing_probes():
        first = names_in(str(tmp_path), 9)
        assert names_in(str(tmp_path), 9) is first
        changed = tmp_path.stat().st_ctime_ns
        wait_until(
            lambda: (tmp_path / "last.pt").touch() or os.utime(tmp_path) or tmp_path.stat().st_ctime_ns > changed
        )
        assert names_in(str(tmp_path), 9) == {"last.pt"}


def test_how_far_a_log_was_read_is_written_again_only_once_that_has_changed(tmp_path):
    def written_after(text):
        if text:
            with (tmp_path / "train.log").open("a") as file:
                file.write(text)
        check_projects([Scope(root=tmp_path)])
        return next(tmp_path.glob(".babysit/runs/*/cursor.json")).read_text()

    first = written_after("step 1/99 loss 0.5\nstep 2/99 loss 0.4\n")
    assert written_after("") == first
    assert "0.375" in written_after("step 3/99 loss 0.375\n")
