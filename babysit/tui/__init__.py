"""The dashboard of `babysit watch`."""
