"""Compilation, workers, seeds, errors, progress, provenance."""
