"""Feature selection over plain arrays."""
