"""A picture of what each step of a chain does to a few samples."""

from datarax_compat.preview._preview import preview

__all__ = ["preview"]
