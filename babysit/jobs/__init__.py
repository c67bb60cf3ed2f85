"""One interface to find, inspect, stop and start jobs, and its back ends."""
