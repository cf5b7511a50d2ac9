"""Samples read in place from shards: large files that each hold many samples."""
