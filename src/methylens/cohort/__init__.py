"""The samples and probes that an analysis works on: loading, patients and designs."""
