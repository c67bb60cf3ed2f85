"""Telling people and programs what changed: events, notifications and Prometheus metrics."""
