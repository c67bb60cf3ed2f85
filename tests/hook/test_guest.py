"""With the hook, a healthy job prints the same and saves the same bytes, and the hook sees what it really did."""

import os
import subprocess
import sys

import pytest

from tests.support.hooked import run_both, run_job
from tests.support.ranks import isolated
from tests.support.workspace import BIN

pytestmark = pytest.mark.trainers


def numbers(hook):
    return hook.steps, hook.passes_per_step, hook.batch_size, pytest.approx(hook.lr), hook.weights_finite


USUAL = (12, 2, 8, 0.01, True)


@pytest.mark.parametrize(
    "style",
    ["plain", "slices", "subclass closure", "recompute", "compile-model", "compile-step", "compile-step closure"],
)
def test_a_plain_loop(workspace, style):
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(workspace.root / "cache")}
    hook = run_both(workspace, "loop.py", *style.split(), env=cache)
    assert numbers(hook) == USUAL
    assert (hook.returned, hook.uncaught, hook.saved[-1].path) == (True, None, f"{workspace.root}/hooked/out/last0.pt")


def test_a_step_that_gradscaler_skips_is_neither_counted_nor_trouble(workspace):
    hook = run_both(workspace, "loop.py", "scaler")
    assert (hook.passes, hook.steps, hook.weights_finite, hook.longest_recovery_s) == (24, 11, True, 0)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_loader_workers_leave_no_record(workspace, start):
    hook = run_both(workspace, "loop.py", start)
    assert (numbers(hook), hook.workers) == (USUAL, 2)
    assert len(list(workspace.root.glob(".babysit/launches/*/records/*"))) == 2


@pytest.mark.parametrize("style", ["ddp", "fsdp1", "fsdp2"])
def test_two_ranks(workspace, style):
    hook = run_both(workspace, *isolated(), sys.executable, "loop.py", style)
    assert [(rank.rank, *numbers(rank)) for rank in hook.ranks] == [(0, *USUAL), (1, *USUAL)]


@pytest.mark.parametrize("framework", ["transformers", "lightning", "accelerate", "keras"])
def test_a_framework_and_its_resume(workspace, framework):
    hook = run_both(workspace, "frameworks.py", framework)
    assert (numbers(hook), hook.model_restored) == (USUAL, None)
    resumed = run_job(workspace, "frameworks.py", framework, "resume").hook
    assert (resumed.model_restored, resumed.optimizer_restored) == (True, None if framework == "keras" else True)
    assert resumed.restored_from in [save.path for save in hook.saved]
    assert (resumed.batch_size, resumed.passes_per_step) == (8, 2)


def test_a_start_through_make_and_uv(workspace):
    makefile = workspace.write("Makefile", f"train:\n\t@uv run -q --no-project --python {sys.executable} loop.py\n")
    env = {"UV_CACHE_DIR": str(workspace.root / "cache")}
    assert numbers(run_both(workspace, "make", "-s", "-f", makefile, env=env)) == USUAL


def test_a_start_through_torchrun(workspace):
    launcher = [BIN / "torchrun", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    hook = run_both(workspace, *isolated(), *launcher, "loop.py", "ddp")
    assert ([rank.steps for rank in hook.ranks], hook.returned) == ([12, 12], True)


def test_a_python_that_has_no_babysit(workspace):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", workspace.root / "env"], check=True)
    (site,) = workspace.root.glob("env/lib/*/site-packages")
    (site / "torch.pth").write_text(next(path for path in sys.path if os.path.isdir(f"{path}/torch")))
    python = workspace.root / "env/bin/python"
    assert run_job(workspace, python, "-c", "import babysit.cli").status == 1
    assert numbers(run_both(workspace, python, "loop.py")) == USUAL


def before_the_loop(workspace, code):
    return workspace.write(
        "before.py", f"import os, runpy, shutil, sys\n{code}\nrunpy.run_path('loop.py', None, '__main__')"
    )


@pytest.mark.parametrize("when", ["", "import torch\n"], ids=["before torch is imported", "after"])
def test_its_folder_is_deleted(workspace, when):
    hook = run_both(workspace, before_the_loop(workspace, f"{when}shutil.rmtree('../.babysit', ignore_errors=True)"))
    assert "deleted" in hook.outside
    assert not (workspace.root / ".babysit").exists()


def test_its_disk_is_full(workspace):
    fill = """for records in ../.babysit/launches/*/records; do [ -d $records ] || continue
        mount -t tmpfs -o size=4k none $records && head -c 4096 /dev/zero > $records/filler || exit 1
        ! echo more 2>/dev/null > $records/more || exit 1
    done; exec "$@" """
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("no mount namespace can be made here")
    assert not run_both(workspace, "unshare", "--mount", "sh", "-c", fill, "sh", sys.executable, "loop.py").trains


def test_an_exception_inside_the_hook_switches_it_off(workspace):
    job = before_the_loop(workspace, "import torch\ndel torch._foreach_norm")
    alone, hooked = (run_job(workspace, job, hook=hook) for hook in (False, True))
    assert (hooked.status, hooked.output, hooked.errors, hooked.saved) == (0, alone.output, "", alone.saved)
    assert "switched itself off (AttributeError" in hooked.hook.outside
    assert not hooked.hook.trains
