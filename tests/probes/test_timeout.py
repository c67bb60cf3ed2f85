import threading

import pytest

from babysit.probes import timeout
from babysit.probes.timeout import Probe, ProbeTimeout, reusing_threads


def test_probes_share_a_thread_but_not_one_that_hangs_and_leave_none_behind(monkeypatch):
    release = threading.Event()
    with reusing_threads():
        first, second = (Probe("a thread", threading.current_thread).result() for _ in range(2))
        with monkeypatch.context() as patch:
            patch.setattr(timeout, "TIMEOUT_S", 0)
            with pytest.raises(ProbeTimeout):
                Probe("something stuck", release.wait).result()
        third = Probe("a thread", threading.current_thread).result()
    assert (first is second, third is first) == (True, False)
    assert (first.is_alive(), third.is_alive(), timeout.is_overdue("something stuck")) == (True, False, True)
    release.set()
    first.join()
    assert not timeout.is_overdue("something stuck")
