"""`methylens convert`: read, preprocess, describe and save a matrix."""
