"""Which probes govern each gene's expression (Baur and Bozdag 2016)."""
