"""A run as one log or metric file alone shows it."""

import io
import sys
from pathlib import Path

from babysit.config.project import Project
from babysit.discovery.runs import config_for
from babysit.frozen import replace
from babysit.logs.read.reader import LogReader
from babysit.model.log import Digest
from babysit.model.snapshot import Run
from babysit.observe.filedigest import digest_of_file, digest_of_stream
from babysit.observe.patterns import patterns_for
from babysit.trends.history import trends_of_log


def run_from_file(project: Project, log: str) -> Run:
    """The run that one file shows. `-` is standard input."""
    name = "stdin" if log == "-" else Path(log).stem
    _, config = config_for(project.config, project.root, name, Path(log).absolute())
    reading = config.read or project.config.read
    reader = LogReader(patterns_for(project.enabled_rules), reading)
    digest = (
        digest_of_stream(reader, reading, name, sys.stdin.buffer)
        if log == "-"
        else digest_of_file(reader, reading, log)
    )
    return run_of_digest(name, log, digest)


def run_from_text(project: Project, text: str) -> Run:
    """The run that a log with this text would show."""
    reader = LogReader(patterns_for(list(project.rules.values())), project.config.read)
    return run_of_digest("run", "train.log", reader.read_stream("train.log", io.BytesIO(text.encode())))


def run_of_digest(name: str, log: str, digest: Digest) -> Run:
    """A run of which nothing is known but this digest."""
    attempt = digest.attempt
    run = Run(
        id=name,
        name=name,
        log=log,
        log_only=True,
        progress=attempt.progress,
        attempt=attempt,
        earlier=digest.earlier,
        trials=digest.trials,
    )
    return replace(run, trends=trends_of_log(run))
