"""Frozen data. Imports nothing else of ours."""
