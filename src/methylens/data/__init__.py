"""The data model: matrices, scales, platforms and sample matching. Reads no files."""
