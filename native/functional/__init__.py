"""Deterministic image operations, on a PIL image or on an array wrapped in `Planes`.

Each returns the kind of image that it was given. Operators and the facade both call these.
"""

# Each module lists its own public names, so adding one to a family changes nothing here.
# ruff: noqa: F403
from native.functional._augment import *
from native.functional._color import *
from native.functional._convert import *
from native.functional._geometry import *
from native.functional._pixels import *
from native.functional._planes import *
from native.functional._policies import *
from native.functional._tone import *
from native.functional._warp import *

__all__ = [name for name in dir() if not name.startswith("_")]
