"""The .babysit/ folder."""
