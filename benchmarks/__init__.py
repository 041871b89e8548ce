"""methylens beside its peers, on the same input in one run: `python -m benchmarks [NAME..]`."""
