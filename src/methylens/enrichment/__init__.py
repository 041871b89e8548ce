"""Gene-set enrichment and functional clusters."""
