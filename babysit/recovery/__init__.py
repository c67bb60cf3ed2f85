"""Plans and steps through playbooks. The only caller of anything that signals, launches or moves files."""
