"""The operator base, keys, and mapping over a batch."""
