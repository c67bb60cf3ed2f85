"""Evaluates rules: (run, timers, now) -> verdict. No I/O."""
