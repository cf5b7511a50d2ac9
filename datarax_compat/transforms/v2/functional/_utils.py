"""torchvision's private module of this name, from which users' code imports `_get_kernel`."""

from datarax_compat.transforms._core.dispatch import get_kernel as _get_kernel
from datarax_compat.transforms._core.dispatch import register_kernel
from datarax_compat.transforms._core.values import is_pure_tensor

__all__ = ["_get_kernel", "is_pure_tensor", "register_kernel"]
