"""Imports the frameworks once, and then runs each job that it is sent in a fork, with the hook started late.

A request is a line of JSON: the folder, the hook's folder if any, and each rank's environment. The answer is their
exit statuses.
"""

import gc
import json
import os
import runpy
import sys

import keras  # noqa: F401
import lightning  # noqa: F401
import stable_baselines3  # noqa: F401
from transformers import BertForSequenceClassification, Trainer  # noqa: F401


def serve():
    """Returns only in a fork, so that the job runs in no loop, which the hook would take for a sweep's."""
    for line in sys.stdin:
        request, pids = json.loads(line), []
        for env in request["ranks"]:
            pids.append(os.fork())
            if not pids[-1]:
                return request, env
        print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]), flush=True)
    sys.exit()


def run(request, env):
    os.setsid()
    os.chdir(request["folder"])
    output = os.open("output.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.environ.update(env)
    sys.argv, sys.path[0] = ["train.py"], request["folder"]
    if request["hook"]:
        sys.path.append(request["hook"])
        __import__("_babysit_hook").start(request["hook"])
    runpy.run_path("train.py", run_name="__main__")


gc.freeze()  # or each fork would copy all of it as it exits
run(*serve())
