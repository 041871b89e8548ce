"""The report of `differential`."""
