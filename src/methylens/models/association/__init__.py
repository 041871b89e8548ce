"""Partial correlations between expression and methylation, tested against distant probes."""
