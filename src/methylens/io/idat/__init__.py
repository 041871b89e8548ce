"""IDAT files: finding the pairs, and parsing them."""
