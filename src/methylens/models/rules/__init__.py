"""Rule learning with RIPPER."""
