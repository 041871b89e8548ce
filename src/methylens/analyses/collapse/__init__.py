"""`collapse`: from probes to genes."""
