"""Monte Carlo feature selection."""
