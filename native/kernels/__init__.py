"""Pure image functions on planar `(..., C, H, W)` arrays, for NumPy and JAX alike."""

# Each module lists its own public names, so adding one to a family changes nothing here.
# ruff: noqa: F403
from native.kernels._box_formats import *
from native.kernels._box_measures import *
from native.kernels._color import *
from native.kernels._filter import *
from native.kernels._geometry import *
from native.kernels._levels import *
from native.kernels._matrices import *
from native.kernels._namespace import *
from native.kernels._pixels import *
from native.kernels._promotion import *
from native.kernels._resize import *
from native.kernels._suppression import *
from native.kernels._taps import *
from native.kernels._tone import *
from native.kernels._warp import *

__all__ = [name for name in dir() if not name.startswith("_")]
