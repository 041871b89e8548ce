"""Sample quality control of a beta matrix."""
