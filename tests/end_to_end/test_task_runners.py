"""`make train` and its like do not show their training, so the hook says which Python it is."""

import textwrap

import pytest

from tests.support.workspace import SCRIPTS

OOM = "CUDA out of memory. Tried to allocate 2.00 GiB"
MAKEFILE = """
export FLAVOUR = mint
train:
\trm -rf out
\tpython -c 'open("prepared", "a").write("x")'
\tSEED=7 python train.py $(ARGS)
"""


def run(workspace, makefile, *command):
    workspace.script("toy.py")
    (workspace.root / "Makefile").write_text(makefile)
    done = workspace.babysit("run", "--", *command)
    print(done.stdout, done.stderr)
    return done, workspace.launches()


@pytest.mark.parametrize("fault", ["kill", "nan", f"raise --say '{OOM}'"], ids=["kill", "nan", "oom"])
def test_only_the_training_is_launched_again_with_what_make_gave_it(workspace, fault):
    done, (_, second) = run(workspace, MAKEFILE, "make", "train", f"ARGS=--fault {fault}")
    assert (done.returncode, second["from"], second["batch_size"]) == (0, 10, 16 if OOM in fault else 32)
    assert (second["env"]["FLAVOUR"], second["env"]["SEED"], workspace.read("prepared")) == ("mint", "7", "x")
    assert "left unrun" not in done.stdout + done.stderr
    assert "mint" not in workspace.babysit("snapshot").stdout


def test_later_commands_are_said_to_be_left_unrun(workspace):
    done, launches = run(workspace, MAKEFILE + "\t@touch evaluated\n", "make", "train", "ARGS=--fault kill")
    assert (done.returncode, len(launches)) == (0, 2)
    assert "left unrun: `touch evaluated`" in done.stdout + done.stderr
    assert "left unrun: `touch evaluated`" in "".join(workspace.issues().values())


@pytest.mark.trainers
def test_later_commands_that_ran_because_a_pipe_hid_the_failure_are_said_to_have_run(workspace):
    workspace.write("with_torch.py", "import torch\ntorch.ones(1, requires_grad=True).backward()\n")
    workspace.write("fit.py", "import with_torch\n" + (SCRIPTS / "toy.py").read_text())
    makefile = "train:\n\tpython fit.py --fault kill | tee train.log\n\t@touch evaluated\n"
    done, launches = run(workspace, makefile, "make", "train")
    assert (len(launches), (workspace.root / "evaluated").exists()) == (2, True)
    assert "run too early, and not again: `touch evaluated`" in done.stdout + done.stderr


def test_a_later_command_that_is_killed_does_not_start_the_training_again(workspace):
    done, launches = run(workspace, MAKEFILE + "\tkill -9 $$$$\n", "make", "train")
    assert (done.returncode != 0, len(launches)) == (True, 1)


def test_one_of_two_trainings_at_once_does_not_stand_for_the_job(workspace):
    makefile = "all: a b\na b:\n\tpython train.py --output-dir $@ --fault kill --times 2\n"
    done, launches = run(workspace, makefile, "make", "-j2")
    assert (done.returncode != 0, len(launches)) == (True, 2)


def test_make_inside_a_shell_command(workspace):
    done, (_, second) = run(workspace, MAKEFILE, "bash", "-c", "make train ARGS='--fault kill' && touch evaluated")
    assert (done.returncode, second["from"]) == (0, 10)
    assert "any commands after it are left unrun" in done.stdout + done.stderr


@pytest.mark.parametrize("target", ["train.py", "python train.py", "fit"])
def test_uv_run(workspace, target):
    workspace.env |= {"UV_OFFLINE": "1", "UV_NO_CONFIG": "1", "UV_CACHE_DIR": str(workspace.root / ".uv")}
    # As an installer writes it for an entry point.
    workspace.write("bin/fit", "#!/usr/bin/env python\nfrom trainer.cli import main\nmain()\n").chmod(0o755)
    workspace.write("src/trainer/cli.py", "def main():\n" + textwrap.indent((SCRIPTS / "toy.py").read_text(), "    "))
    workspace.env |= {"PATH": f"{workspace.root}/bin:{workspace.env['PATH']}", "PYTHONPATH": f"{workspace.root}/src"}
    done, (_, second) = run(workspace, "", "uv", "run", "--no-project", *target.split(), "--fault", "kill")
    assert (done.returncode, second["from"]) == (0, 10)
