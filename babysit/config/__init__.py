"""Reads babysit.yaml, rule files and playbook files."""
