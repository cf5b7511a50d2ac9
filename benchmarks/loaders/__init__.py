"""Our DataLoader against torch's and other peers'. Run `python -m benchmarks.loaders --help`."""
