"""Probes, genes, gene models and gene sets."""
