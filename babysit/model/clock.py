"""Time, injected so that tests can move it."""

import time


class Clock:
    def now(self) -> float:
        """Seconds since the epoch: comparable with file times, and between babysits."""
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
