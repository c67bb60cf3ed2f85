"""The parts of a run's history. Times in them are on the run's own clock: see awake.py."""
