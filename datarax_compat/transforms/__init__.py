"""torchvision's v1 transforms, which take one image: PIL, Tensor or jax.Array. `v2` takes whole samples."""

# ruff: noqa: F403
from datarax_compat.transforms import autoaugment, functional, transforms
from datarax_compat.transforms._families.bridge import from_native
from datarax_compat.transforms.autoaugment import *
from datarax_compat.transforms.transforms import *

__all__ = ["from_native", "functional"]
__all__ += autoaugment.__all__
__all__ += transforms.__all__
