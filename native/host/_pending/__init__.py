"""Pending images: a source and the steps that were asked of it, computed when something needs the pixels."""
