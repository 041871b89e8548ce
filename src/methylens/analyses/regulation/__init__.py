"""Which genes go up or down between two groups (after Li et al. 2015)."""
