"""A command as data: its script, its knobs and how it resumes."""
