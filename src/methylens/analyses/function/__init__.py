"""What a gene does, from co-methylation."""
