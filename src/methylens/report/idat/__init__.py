"""The report of `idat`."""
