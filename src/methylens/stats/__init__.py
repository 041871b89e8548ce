"""Metrics and statistical tests over plain arrays."""
