"""A small real training run that diverges and is repaired."""
