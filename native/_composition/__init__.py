"""The composition strategies and their merges."""
