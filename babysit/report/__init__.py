"""Text, JSON, Markdown and issue files, all redacted."""
