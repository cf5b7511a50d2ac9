"""`load` and `save`, in the format of torch's files."""

from datarax_compat._serialization.loading import load
from datarax_compat._serialization.saving import save

__all__ = ["load", "save"]
