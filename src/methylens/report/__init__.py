"""Results as figures and one offline HTML page. Nothing here computes a result."""
