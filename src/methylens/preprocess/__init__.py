"""Batch removal, normalisation, imputation and probe filters."""
