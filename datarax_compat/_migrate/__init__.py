"""Rewrites data code from torch and torchvision to this package. All but `names` and `files` need LibCST."""
