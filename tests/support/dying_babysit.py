"""Runs babysit, and SIGKILLs it just before its Nth write to the disk or signal to a process.

usage: dying_babysit.py N ARGUMENTS...
"""

import os
import signal
import sys

from babysit.cli.main import main

left = int(sys.argv.pop(1))


def count(event, arguments):
    global left
    if event in ("os.rename", "os.kill", "subprocess.Popen") and not str(arguments[1]).endswith("spare.json"):
        left -= 1
        if left == -1:
            os.kill(os.getpid(), signal.SIGKILL)


sys.addaudithook(count)
main()
