"""Sample quality control, shared by `idat` and `qc`."""
