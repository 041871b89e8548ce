"""Parsing tables in text: layout, header, column roles and numbers."""
