"""Bytes -> lines -> progress, metrics and matches. Is handed the patterns to look for."""
