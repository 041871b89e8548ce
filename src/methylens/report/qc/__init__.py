"""The report of `qc`."""
