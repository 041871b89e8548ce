"""Hyper- and hypomethylated states of each sample."""
