"""Jobs that Slurm runs, seen from a login node or from inside an allocation."""
