"""A scratch project in which tests run the real `babysit` command against real processes."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import psutil

SCRIPTS = Path(__file__).parent / "scripts"
BIN = Path(sys.executable).parent
OWNER_VARIABLE = "BABYSIT_TEST_WORKSPACE"

# The test machine's own disks and memory are none of the tests' business.
QUIET_MACHINE = "rules: {disk-high: off, disk-filling: off, files-in-temp: off, host-memory-high: off}\n"


def wait_until(condition, timeout=180, what=None):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(0.02)
    return value


def is_alive(pid):
    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class Workspace:
    def __init__(self, root):
        self.root = root
        self.env = {
            **{name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"},
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "OMP_NUM_THREADS": "1",
            OWNER_VARIABLE: str(root),
        }
        self._started = []

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def read(self, name):
        path = self.root / name
        return path.read_text(errors="replace") if path.exists() else ""

    def script(self, name, as_name="train.py"):
        """Copies one of tests/support/scripts into the project."""
        return shutil.copyfile(SCRIPTS / name, self.root / as_name)

    def babysit(self, *arguments, input=None, env=None, timeout=280):
        command = [BIN / "babysit", *map(str, arguments)]
        done = subprocess.run(
            command,
            cwd=self.root,
            env=self.env | (env or {}),
            input=input or "",
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert "internal error" not in done.stderr, done.stderr
        return done

    def check(self, *arguments, **options):
        """The JSON report, with the exit status under `exit`."""
        done = self.babysit("check", "--format", "json", *arguments, **options)
        return json.loads(done.stdout) | {"exit": done.returncode}

    def start(self, *command, log, env=None):
        """Like `nohup COMMAND > log 2>&1 &`."""
        path = self.root / log
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w") as output:
            process = subprocess.Popen(
                ["nohup", *map(str, command)],
                cwd=self.root,
                env=self.env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self._started.append(process)
        return process

    def wait_for_text(self, name, text, count=1):
        wait_until(lambda: self.read(name).count(text) >= count, what=f"{text!r} in {name}")

    def issues(self):
        return {path.name: path.read_text() for path in sorted(self.root.glob("issues/*.md"))}

    def launches(self):
        """What each launch of tests/support/scripts/toy.py really used."""
        return [json.loads(line) for line in self.read("launches.jsonl").splitlines()]

    def processes(self):
        """Every live process that descends from this workspace's commands, by the environment that it inherited."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(OWNER_VARIABLE) == str(self.root) and process.pid != os.getpid():
                    found.append(process)
        return found

    def close(self):
        while processes := self.processes():
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
        for process in self._started:
            process.wait()


def rules_in(report, severity=None):
    """The ids that fired, without those about the test machine itself."""
    about_machine = {"disk-high", "disk-filling", "files-in-temp", "host-memory-high", "probe-timeout"}
    findings = [f for f in report["findings"] if severity in (None, f["severity"])]
    return [finding["rule"] for finding in findings if finding["rule"] not in about_machine]
