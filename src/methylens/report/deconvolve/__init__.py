"""The report of `deconvolve`."""
