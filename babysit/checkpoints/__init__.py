"""Finds, validates, keeps and patches checkpoints, without unpickling them."""
