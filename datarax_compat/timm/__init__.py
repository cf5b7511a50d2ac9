"""timm's data recipe, with no torch. Its models are out of scope."""

from datarax_compat.timm import data

__all__ = ["data"]
