"""The report of `regions`."""
