from dataclasses import replace

from babysit.jobs.backend import Search
from babysit.jobs.local import adopt


def test_a_settled_job_is_not_read_again_and_goes_when_it_ends(workspace, monkeypatch):
    monkeypatch.setattr(adopt, "_SETTLED_S", -60)
    job = workspace.start("python", "-c", "import time; print('up', flush=True); time.sleep(3600)", log="train.log")
    workspace.wait_for_text("train.log", "up")
    search, settled = Search(root=workspace.root), {}
    (first,), (second,) = adopt.find_jobs(search, settled), adopt.find_jobs(search, settled)
    assert (second is first, first.handle.root.pid) == (True, job.pid)
    job.kill()
    job.wait()
    assert adopt.find_jobs(search, settled) == []


def test_a_recorded_job_is_not_described_again_while_that_very_process_runs(workspace):
    job = workspace.start("python", "-c", "import time; print('up', flush=True); time.sleep(3600)", log="train.log")
    workspace.wait_for_text("train.log", "up")
    (first,) = adopt.find_jobs(Search(root=workspace.root), {})
    (again,) = adopt.find_jobs(Search(root=workspace.root, recorded=(first,)), {})
    assert again is first
    earlier = replace(first, handle=replace(first.handle, root=replace(first.handle.root, started=1)))
    (newcomer,) = adopt.find_jobs(Search(root=workspace.root, recorded=(earlier,)), {})
    assert newcomer.handle.root == first.handle.root
    job.kill()
    job.wait()
    assert adopt.find_jobs(Search(root=workspace.root, recorded=(first,)), {}) == []
