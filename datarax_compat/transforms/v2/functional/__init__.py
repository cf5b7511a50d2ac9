"""The deterministic functions behind the v2 transforms.

A function such as `resize` takes a PIL image, a tv_tensor or a plain tensor, which counts as an image, and
gives the same kind back. A plain tensor is a Tensor, a torch tensor, which gives a Tensor, or a `jax.Array`,
traced or not. A kernel such as `resize_bounding_boxes` takes a plain tensor and what is needed to read it.
"""

# Each module lists its public names once, in its own `__all__`.
# ruff: noqa: F403
from datarax_compat.transforms._ops.interpolation import InterpolationMode
from datarax_compat.transforms.v2.functional import _boxes, _keypoints, _misc, _pixels
from datarax_compat.transforms.v2.functional._boxes import *
from datarax_compat.transforms.v2.functional._keypoints import *
from datarax_compat.transforms.v2.functional._misc import *
from datarax_compat.transforms.v2.functional._pixels import *
from datarax_compat.transforms.v2.functional._utils import is_pure_tensor, register_kernel

__all__ = ["InterpolationMode", "is_pure_tensor", "register_kernel"]
__all__ += _boxes.__all__
__all__ += _keypoints.__all__
__all__ += _misc.__all__
__all__ += _pixels.__all__
