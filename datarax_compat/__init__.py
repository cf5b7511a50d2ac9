"""torchvision's data pipeline on JAX. In data code, import this package in place of torch and torchvision."""

from datarax_compat._random import Generator, get_rng_state, initial_seed, manual_seed, seed, set_rng_state
from datarax_compat._tensor import Size, Tensor
from datarax_compat._tensor.dtypes import float16, float32, float64, int8, int16, int32, int64, uint8, uint16

__all__ = [
    "Generator",
    "Size",
    "Tensor",
    "float16",
    "float32",
    "float64",
    "get_rng_state",
    "initial_seed",
    "int8",
    "int16",
    "int32",
    "int64",
    "manual_seed",
    "seed",
    "set_rng_state",
    "uint8",
    "uint16",
]
