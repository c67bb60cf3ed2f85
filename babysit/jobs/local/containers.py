"""Jobs that `docker run` starts. The container is the daemon's child, so signals to the client's processes miss it."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from babysit.frozen import frozen, replace
from babysit.model.job import Container, Job, Launch

_ENGINES = ("docker", "podman", "nerdctl")
_WRAPPERS = ("sudo", "env", "nice", "nohup", "time")
_STARTS = ("run", "exec", "start", "up")
_DAEMON_VARIABLES = ("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "CONTAINER_HOST", "CONTAINERD_NAMESPACE")
_SWITCH = (
    r"-[diPqt]+|--(rm|detach|interactive|tty|init|privileged|read-only|quiet|publish-all|sig-proxy|no-healthcheck"
    r"|oom-kill-disable|disable-content-trust|use-api-socket|replace|rmi|env-host|no-hosts)"
)
_ID = r"[0-9a-f]{12,64}"
_TIMEOUT_S = 10
_DETACHES = r"-[iPqt]*d[iPqt]*|--detach(=true)?"


@frozen
class Client:
    """A command that starts something in a container."""

    engine: str
    options_at: int | None = None  # of a plain `run` on the default daemon; the others' containers cannot be told
    options: tuple[tuple[str, str], ...] = ()
    detaches: bool = False  # it may return while the container runs on


def client_in(argv: Sequence[str]) -> Client | None:
    """Reads a command as a container engine's; None if it is none, or starts nothing."""
    if (at := _engine_at(argv)) is None or not set(_STARTS).intersection(argv[at + 1 :]):
        return None
    engine, start = os.path.basename(argv[at]), at + 2 + (argv[at + 1] == "container")
    if argv[start - 1] != "run" or "sudo" in map(os.path.basename, argv[:at]):
        detaches = argv[at + 1] == "start" or any(re.fullmatch(_DETACHES, word) for word in argv[at:])
        return Client(engine=engine, detaches=detaches)
    options, words = [], iter(argv[start:])
    # They end at the image. What follows is the script's, which may have a --name of its own.
    while (word := next(words, "")).startswith("-"):
        name, equals, value = word.partition("=")
        whole = equals or re.fullmatch(_SWITCH, word) or re.fullmatch(r"-[^-diPqt].+", word)
        options.append((name, value if whole else next(words, "")))
    detaches = any(re.fullmatch(_DETACHES, name) and value != "false" for name, value in options)
    return Client(engine=engine, options_at=start, options=tuple(options), detaches=detaches)


def _engine_at(argv: Sequence[str]) -> int | None:
    """It is the program, or follows `sudo -E` or the like, or the interpreter of a wrapper script."""
    if argv and os.path.basename(argv[0]) in _ENGINES:
        return 0
    at = next((at for at, word in enumerate(argv) if at and not word.startswith("-")), None)
    if at is None or os.path.basename(argv[at]) not in _ENGINES:
        return None
    return at if os.path.isabs(argv[at]) or os.path.basename(argv[0]) in _WRAPPERS else None


def with_id_file(argv: Sequence[str], receipt: Path) -> list[str]:
    """The command, made to write down its container's id if it is a plain `docker run` that does not already."""
    client = client_in(argv)
    if client is None or client.options_at is None or "--cidfile" in dict(client.options):
        return list(argv)
    return [*argv[: client.options_at], "--cidfile", f"{receipt}.cid", *argv[client.options_at :]]


def container_of(argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> Container | None:
    """What a client's command says of its container; None if it is no client."""
    if (client := client_in(argv)) is None:
        return None
    options = dict(client.options)
    id_file = os.path.join(cwd, options["--cidfile"]) if "--cidfile" in options else None
    return Container(
        engine=client.engine,
        daemon=_daemon(env),
        id_file=id_file,
        name=options.get("--name"),
        outlives_client=client.detaches,
    )


def identified(container: Container, *, settled: bool) -> Container:
    """The container with its id, once that is known.

    Its name or id file is believed only of a client that is `settled`: one fails at once if either is another's.
    """
    if container.id:
        return container
    found: str | None = None
    if container.id_file and (settled or container.id_file.endswith(".cid")):
        with suppress(OSError, ValueError):
            found = Path(container.id_file).read_text().strip()
    elif container.name and settled:
        found = _ask(container, "inspect", "--type", "container", "--format", "{{.Id}}", container.name)
    return replace(container, id=found) if found and re.fullmatch(_ID, found) else container


def as_it_is_now(container: Container) -> Container | None:
    """Asks the engine about a container whose client has gone; None if it does not say."""
    answer = _ask(container, "inspect", "--format", "{{.State.Running}} {{.State.ExitCode}}", container.id or "")
    if answer == "":
        return replace(container, ended=True)
    if not (state := re.fullmatch(r"(true|false) (-?\d+)", answer or "")):
        return None
    if state[1] == "true":
        return replace(container, outlives_client=True)
    return replace(container, ended=True, exit_code=int(state[2]))


def send(container: Container, signal_name: str) -> None:
    """Has the engine signal the container."""
    _ask(container, "kill", "--signal", signal_name, container.id or "")


def why_not_again(launch: Launch, container: Container | None, job: Job) -> str | None:
    """Why a job that runs a container cannot be launched again, if so."""
    client = client_in(launch.argv)
    options = dict(client.options) if client else {}
    detached = (client and client.detaches) or (container and container.outlives_client)
    ended_with_it = not (job.live or detached) and job.exit_code is not None and 0 <= job.exit_code < 128
    if (container or client) and not (container and container.id) and not ended_with_it:
        return (
            "its container is not known, so it could be left running beside the new one. Put `babysit run --` before "
            "a plain `docker run`, or run babysit inside the container"
        )
    if "--name" in options and not {"--rm", "--replace"}.intersection(options):
        return f"its old container keeps the name {options['--name']}, which babysit never removes; add --rm"
    if "--cidfile" in options:
        return "Docker does not overwrite its --cidfile; leave that option out"
    return None


def _daemon(env: Mapping[str, str]) -> str:
    return " ".join(f"{name}={env[name]}" for name in _DAEMON_VARIABLES if env.get(name))


def _ask(container: Container, *words: str) -> str | None:
    """The engine's answer, empty if it has no such container. None if it fails, or is not the job's daemon."""
    if container.engine not in _ENGINES or container.daemon != _daemon(os.environ) or words[-1].startswith("-"):
        return None
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            [container.engine, *words], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_TIMEOUT_S
        )
        if done.returncode == 0:
            return done.stdout.strip() or None
        return "" if re.search(r"(?i)no such (container|object)", done.stderr) else None
    return None
