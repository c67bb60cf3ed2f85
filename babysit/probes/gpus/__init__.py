"""One module for each maker of GPUs. Each has `read_gpus()`, which is empty where that maker's driver is absent."""


class GpuUnavailable(Exception):
    """Says why GPUs that may be there cannot be read."""
