"""Finds and changes the port on which a distributed job's processes meet."""

import re

from babysit.frozen import replace
from babysit.launch.script.arguments import Arguments, Given, with_value
from babysit.launch.script.invocation import Invocation, Setting
from babysit.model.job import Launch
from babysit.model.recipe import Knob

_DEFAULT_PORT = 29500
_DEFAULT_C10D_PORT = 29400
# With underscores, which old and new versions of these launchers both accept.
_LAUNCHER_FLAGS = {"torchrun": "--master_port", "deepspeed": "--master_port", "accelerate": "--main_process_port"}
_ENDPOINT = "--rdzv_endpoint"


def launcher_options(invocation: Invocation) -> dict[str, Given]:
    """Returns, by key, the options that the command gives to its launcher, such as torchrun."""
    words = invocation.command.launcher_words
    return {given.key: given for given in Arguments(invocation.launch.argv[: words.stop], words.start, []).given}


def port_knob(invocation: Invocation) -> Knob:
    """Returns where the port is set: by the launcher's flag, else the script's own setting, else `$MASTER_PORT`."""
    if invocation.command.launcher:
        flag, given = _launcher_flag(invocation)
        default = _DEFAULT_C10D_PORT if flag == _ENDPOINT else _DEFAULT_PORT
        if given:
            return Knob(flag=given.flag, value=_port_in(given.text) or default)
        return Knob(flag=flag, value=default, source="default")
    if own := _own_setting(invocation):
        return Knob(flag=own.flag, value=_port_in(own.text or ""), source=own.source)
    port = _port_in(invocation.env.get("MASTER_PORT", ""))
    return Knob(flag="$MASTER_PORT", value=port, source="command" if port else "default")


def with_launcher_port(invocation: Invocation, port: int) -> Launch:
    """Returns the launch with its launcher told to use `port`, adding the flag if there is none."""
    argv, at = invocation.launch.argv, invocation.command.launcher_words.start
    flag, given = _launcher_flag(invocation)
    text = with_port(given.text if given else "localhost" if flag == _ENDPOINT else "", port)
    argv = with_value(argv, given, text) if given else (*argv[:at], f"{flag}={text}", *argv[at:])
    return replace(invocation.launch, argv=argv)


def with_port(address: str, port: int) -> str:
    """Returns an address with its port replaced or added.

    `address` is a port, `host:port`, `tcp://host:port`, a bare host or empty.
    """
    host = re.sub(r"(^|:)\d*$", "", address)
    return f"{host}:{port}" if host else str(port)


def _port_in(address: str) -> int | None:
    return int(port[1]) if (port := re.search(r"(?:^|:)(\d{1,5})$", address)) else None


def _launcher_flag(invocation: Invocation) -> tuple[str, Given | None]:
    options, launcher = launcher_options(invocation), invocation.command.launcher or ""
    backend = options["rdzv_backend"].text if "rdzv_backend" in options else "static"
    by_endpoint = launcher == "torchrun" and ("rdzv_endpoint" in options or backend != "static")
    flag = _ENDPOINT if by_endpoint else _LAUNCHER_FLAGS[launcher]
    return flag, options.get(flag[2:])


def _own_setting(invocation: Invocation) -> Setting | None:
    distributed = invocation.source.called("init_process_group")
    for setting in invocation.settings.values():
        is_port = re.fullmatch(r"(master|main|dist|ddp|distributed)_port", setting.name)
        is_address = setting.name in ("dist_url", "init_method") and _port_in(setting.text or "")
        if (is_port or is_address or (distributed and setting.name == "port")) and not setting.flag.startswith("$"):
            return setting
    return None
