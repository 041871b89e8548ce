"""One module a format. `io.sources` holds the table that dispatches to them."""
