"""Metric files (TensorBoard, W&B, CSV, JSON) as plain rows of numbers."""
