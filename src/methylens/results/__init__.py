"""What analyses return and store: results, models and probe selections."""
