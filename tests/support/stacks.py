import subprocess
import sys

import pytest

from babysit.probes.stacks import StacksUnavailable, take_stacks


def _why_not():
    code = "print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        try:
            take_stacks([child.pid])
        except StacksUnavailable as problem:
            return str(problem) if "not installed" in str(problem) or "not permitted" in str(problem) else None
        finally:
            child.kill()
    return None


_reason = _why_not()
needs_py_spy = pytest.mark.skipif(_reason is not None, reason=_reason or "")
