"""Works out which files a Slurm job writes to, and reads their ends."""

import getpass
import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from babysit.frozen import replace
from babysit.jobs.backend import append_marker
from babysit.launch.shell.training import ParsedLaunch, parse_launch
from babysit.launch.shell.values import UNKNOWN
from babysit.launch.shell.words import ShellSyntaxError
from babysit.model.job import Launch, Queued

_NUMBER = "<job>"  # a waiting array task has none yet
_NO_TASK = "4294967294"  # what Slurm puts for %a outside an array
_TAIL_BYTES = 2048
# Only a reason to ask the controller sooner. What went wrong is for the rules to say.
_LAST_WORDS = rb"(?i)\b\w*error|cancelled|killed|terminated|abort|finished|complete|\bdone\b|\b(\d+)/\1\b"


def variables_of(job: Queued) -> dict[str, str]:
    """What Slurm sets for a job, as far as a script's paths are likely to use it."""
    variables = {"SLURM_JOB_NAME": job.name}
    if job.task:
        variables |= {"SLURM_ARRAY_JOB_ID": job.array, "SLURM_ARRAY_TASK_ID": job.task}
    # A waiting array task gets a number of its own only when it starts.
    if not job.task or job.state != "PENDING":
        variables |= {"SLURM_JOB_ID": job.number, "SLURM_JOBID": job.number}
    return variables


def slurm_patterns(job: Queued) -> tuple[str, ...]:
    """The job's --output, then its --error if that is another file.

    scontrol's names will not do: for a job that waits, it fills in a host, task or number that the job will not have.
    """
    output = job.output or ("slurm-%A_%a.out" if job.task else "slurm-%j.out")
    return tuple(dict.fromkeys(os.path.join(job.folder, name) for name in (output, job.error or output)))


def log_patterns(launch: Launch, job: Queued) -> tuple[str, ...]:
    """Where the script sends the training's output, then Slurm's own files."""
    variables = variables_of(job) | dict.fromkeys(("SLURM_JOB_ID", "SLURM_JOBID"), _NUMBER)
    parsed = parse_launch(replace(launch, log="", error_log=None, job_variables=variables))
    inner = parsed.inner
    own = [log.replace("%", "%%").replace(_NUMBER, "%j") for log in (inner.log, inner.error_log) if log]
    own += [pattern.replace(_NUMBER, "%j") for pattern in _step_patterns(parsed)]
    paths = [os.path.realpath(path) for path in (*own, *slurm_patterns(job)) if not path.startswith("/dev/")]
    return tuple(dict.fromkeys(path for path in paths if not os.path.isdir(path)))


def _step_patterns(parsed: ParsedLaunch) -> Iterator[str]:
    """The --output and --error of the training's srun, unless only the step itself knows their names."""
    wrapper, training = parsed.wrapper, parsed.inner.argv
    with suppress(ShellSyntaxError):
        for command in wrapper.read(wrapper.text) if wrapper else ():
            start = len(command.argv) - len(training)
            if start > 0 and os.path.basename(command.argv[0]) == "srun" and command.argv[start:] == training:
                for flag in ("-o|--output", "-e|--error"):
                    for name in re.findall(rf"\0(?:{flag})[=\0]?([^\0]+)", "\0".join(command.argv[:start]))[:1]:
                        if not re.search(rf"%\d*[NsJ]|{UNKNOWN}|^(all|none|\d+)$", name):
                            yield os.path.join(command.cwd, name)


def resolve(pattern: str, job: Queued) -> str:
    """Returns the path that a Slurm file name pattern, such as `slurm-%j.out`, stands for in this job.

    A name with the job's host in it is known only once the file exists.
    """
    values = {"A": job.array, "a": job.task or _NO_TASK, "j": job.number, "J": job.number, "x": job.name, "%": "%"}
    values |= {"b": job.task[-1:], "n": "0", "t": "0", "s": "batch", "r": str(job.restarts)}

    def fill(match: re.Match[str]) -> str:
        value = getpass.getuser() if match[2] == "u" else values.get(match[2], match[0])
        return value.zfill(min(int(match[1] or 0), 10)) if value.isdigit() else value

    path = re.sub(r"%(\d*)(.)", fill, pattern)
    written = glob.glob(glob.escape(path).replace("%N", "*")) if "%N" in path else []
    return max(written, key=os.path.getmtime, default=path)


def mark_new_attempt(logs: Iterable[str], launch_id: str) -> None:
    """Appends the launch's marker to each of these logs that already holds something.

    A file that Slurm has yet to make needs no marker.
    """
    for log in filter(tail, logs):
        append_marker(log, launch_id)


def sizes(logs: Iterable[str]) -> tuple[int, ...]:
    """Returns each log's size in bytes, or -1 where there is no such file."""

    def size(log: str) -> int:
        with suppress(OSError):
            return os.path.getsize(log)
        return -1

    return tuple(map(size, logs))


def last_words(logs: Iterable[str]) -> set[bytes]:
    """The words in the last lines that often come before a job's end."""
    lines = b"\n".join(line for log in logs for line in tail(log).splitlines()[-3:])
    return {match[0].lower() for match in re.finditer(_LAST_WORDS, lines)}


def tail(log: str, size: int = _TAIL_BYTES) -> bytes:
    """Returns the last `size` bytes of a log; nothing if it is not a regular file that can be read."""
    with suppress(OSError):
        if os.path.isfile(log):
            with open(log, "rb") as file:
                file.seek(max(os.fstat(file.fileno()).st_size - size, 0))
                return file.read(size)
    return b""
