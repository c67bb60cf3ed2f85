"""Read-only readings of the machine and of the files around a run."""
