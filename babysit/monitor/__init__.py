"""The one loop (look, judge, act) behind every command."""
