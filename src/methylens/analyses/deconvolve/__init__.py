"""`deconvolve`: cell-type fractions from a reference panel."""
