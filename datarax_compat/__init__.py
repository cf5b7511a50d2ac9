"""torchvision's data pipeline on JAX.

In data code, import this package in place of torch and torchvision.
"""

# Each module of functions lists its public names once, in its own `__all__`.
# ruff: noqa: F403
import typing as _typing
from math import inf, nan, pi

# This comes before anything that imports `native`.
from datarax_compat import _shadowing  # noqa: F401

# isort: split
import native
from datarax_compat import (
    _libraries,
    _random,
    _tensor,
    _top_level,
    datasets,
    distributed,
    io,
    jit,
    nn,
    ops,
    transforms,
    tv_tensors,
    utils,
)
from datarax_compat._random import (
    Generator,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)
from datarax_compat._random.functions import *
from datarax_compat._serialization import load, save
from datarax_compat._tensor import Size, Tensor
from datarax_compat._tensor.conversion import *
from datarax_compat._tensor.creation import *
from datarax_compat._tensor.devices import device
from datarax_compat._tensor.distances import *
from datarax_compat._tensor.dtypes import (
    bfloat16,
    dtype,
    finfo,
    float16,
    float32,
    float64,
    get_default_dtype,
    iinfo,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from datarax_compat._tensor.dtypes import bool_ as bool
from datarax_compat._tensor.elementwise import *
from datarax_compat._tensor.indexing import *
from datarax_compat._tensor.joining import *
from datarax_compat._tensor.memory_formats import (
    channels_last,
    channels_last_3d,
    contiguous_format,
    memory_format,
    preserve_format,
)
from datarax_compat._tensor.missing import missing as _missing
from datarax_compat._tensor.ordering import *
from datarax_compat._tensor.products import *
from datarax_compat._tensor.reductions import *
from datarax_compat._tensor.shapes import *
from datarax_compat._top_level import *
from datarax_compat._top_level import _assert as _assert
from datarax_compat.transforms import Compose, RandomApply, RandomChoice
from datarax_compat.utils.data import DataLoader
from native.host import warm_up

_libraries.install()

__version__ = native.__version__

half, float, double = float16, float32, float64
short, int, long = int16, int32, int64

__all__ = [
    "Generator", "Size", "Tensor", "bool", "default_generator", "device", "double", "dtype", "finfo", "float",
    "float16", "float32", "float64", "get_default_dtype", "get_rng_state", "half", "iinfo", "inf",
    "initial_seed", "int", "int8", "int16", "int32", "int64", "long", "manual_seed", "nan", "nn", "pi",
    "seed", "set_rng_state", "short", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip
__all__ += ["channels_last", "channels_last_3d", "contiguous_format", "memory_format", "preserve_format"]
__all__ += ["bfloat16", "jit", "load", "native", "save", "warm_up"]
__all__ += _top_level.__all__
__all__ += ["Compose", "DataLoader", "RandomApply", "RandomChoice"]
__all__ += ["datasets", "distributed", "io", "ops", "transforms", "tv_tensors", "utils"]
__all__ += _random.functions.__all__
__all__ += _tensor.conversion.__all__
__all__ += _tensor.creation.__all__
__all__ += _tensor.distances.__all__
__all__ += _tensor.elementwise.__all__
__all__ += _tensor.indexing.__all__
__all__ += _tensor.joining.__all__
__all__ += _tensor.ordering.__all__
__all__ += _tensor.products.__all__
__all__ += _tensor.reductions.__all__
__all__ += _tensor.shapes.__all__


# A type checker that saw this would accept any name.
if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any:
        raise _missing(__name__, name)
