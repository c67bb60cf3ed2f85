"""Watches ML training runs, repairs them, and proves that the repair worked."""

__version__ = "0.1.0"
