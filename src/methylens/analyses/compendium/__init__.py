"""`compendium`: many studies pooled into one store."""
