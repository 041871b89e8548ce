"""From the raw intensities of one array to betas, detection p-values and quality metrics."""
