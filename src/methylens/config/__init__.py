"""Options, declared once for the command, the Python functions and `run.json`."""
