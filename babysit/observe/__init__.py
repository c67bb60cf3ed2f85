"""Finds the runs of a project and gathers what is known about each into a snapshot."""
