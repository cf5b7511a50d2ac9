"""torchvision's private module of this name, from which users' code imports base classes."""

from datarax_compat.transforms._core.transform import RandomApplyBaseV2 as _RandomApplyTransform
from datarax_compat.transforms._core.transform import Transform

__all__ = ["Transform", "_RandomApplyTransform"]
