"""Differentially methylated regions."""
