"""Which probes tell subtypes apart (Pan et al. 2019)."""
