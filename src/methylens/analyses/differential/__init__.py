"""Differential methylation (Ritchie et al. 2015, Nucleic Acids Res 43:e47)."""
