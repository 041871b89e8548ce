"""Raw IDAT files to betas, with sample quality control."""
