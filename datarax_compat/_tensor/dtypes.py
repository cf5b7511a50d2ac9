"""torch's dtypes, and its rules for mixing them."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from datarax_compat._tensor.bridge import TorchArgument

_BY_NUMPY: dict[np.dtype, dtype] = {}
BFLOAT16 = np.dtype(jnp.bfloat16)


def kind_of(value: np.dtype) -> str:
    """NumPy's letter for the kind of a dtype, with "f" for bfloat16, which NumPy doesn't count as a float."""
    return "f" if is_float(value) else value.kind


def is_float(value: np.dtype) -> bool:
    return value.kind == "f" or value == BFLOAT16


def widened(array: np.ndarray) -> np.ndarray:
    """bfloat16 as float32, for a function of NumPy's that doesn't know it. Other arrays stay as they are."""
    return array.astype(np.float32) if array.dtype == BFLOAT16 else array


class dtype(TorchArgument):
    """An element type with torch's attributes. NumPy and JAX accept it, and it equals their dtype."""

    __slots__ = ("dtype", "is_floating_point", "is_signed", "itemsize", "kind", "name")
    is_complex = False

    def __init__(self, name: str) -> None:
        # NumPy and JAX look for this attribute when they are given a foreign dtype.
        self.dtype = np.dtype(name)
        self.name = name
        self.kind = kind_of(self.dtype)
        self.itemsize = self.dtype.itemsize
        self.is_floating_point = self.kind == "f"
        self.is_signed = self.kind in "fi"
        _BY_NUMPY.setdefault(self.dtype, self)

    def _as_torch(self, torch: Any) -> Any:
        return getattr(torch, self.name)

    def __eq__(self, other: object) -> bool:
        try:
            return self is other or (other is not None and self.dtype == numpy_dtype(other))
        except TypeError:
            return False

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return dtype_of, (self.name,)

    def __setstate__(self, state: Any) -> None:
        # Otherwise a file that `load` reads could change a dtype for the whole process.
        raise TypeError("A dtype can't be changed.")

    def __repr__(self) -> str:
        return f"datarax_compat.{self.name}"


bool_ = dtype("bool")
uint8, uint16, uint32, uint64 = (dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
int8, int16, int32, int64 = (dtype(f"int{bits}") for bits in (8, 16, 32, 64))
float16, float32, float64 = (dtype(f"float{bits}") for bits in (16, 32, 64))
bfloat16 = dtype("bfloat16")


def numpy_dtype(value: Any) -> np.dtype:
    """The NumPy dtype for one of ours, torch's, NumPy's or JAX's."""
    if isinstance(value, dtype):
        return value.dtype
    name = str(value).removeprefix("torch.") if type(value).__module__ == "torch" else value
    try:
        result = None if value is None else np.dtype(name)
    except (TypeError, ValueError):
        result = None
    if result is None or result not in _BY_NUMPY:
        allowed = ", ".join(known.name for known in _BY_NUMPY.values())
        raise TypeError(f"A Tensor can't have the dtype {value!r}. It takes {allowed}.")
    return result


def dtype_of(value: Any) -> dtype:
    """Our dtype for one of ours, torch's, NumPy's or JAX's."""
    known = _BY_NUMPY.get(value) if isinstance(value, np.dtype) else None
    return known or _BY_NUMPY[numpy_dtype(value)]


class finfo:
    """The limits of a floating-point dtype, as Python numbers."""

    def __init__(self, type: Any = float32) -> None:
        if not dtype_of(type).is_floating_point:
            raise TypeError(f"finfo takes a floating-point dtype, but got {type}. Use iinfo.")
        limits = jnp.finfo(numpy_dtype(type))
        self.bits, self.dtype = limits.bits, limits.dtype.name
        self.min, self.max, self.eps = float(limits.min), float(limits.max), float(limits.eps)
        self.tiny = self.smallest_normal = float(limits.tiny)
        self.resolution = 10.0**-limits.precision


class iinfo:
    """The limits of an integer dtype, as Python numbers."""

    def __init__(self, type: Any) -> None:
        if dtype_of(type).kind not in "iu":
            raise TypeError(f"iinfo takes an integer dtype, but got {type}. For floats, use finfo.")
        limits = np.iinfo(numpy_dtype(type))
        self.bits, self.dtype, self.min, self.max = limits.bits, limits.dtype.name, limits.min, limits.max


def get_default_dtype() -> dtype:
    """Always float32."""
    return float32


_CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2, BFLOAT16.kind: 2}
OF_NUMBER: dict[type, np.dtype] = {bool: bool_.dtype, int: int64.dtype, float: float32.dtype}


def can_cast(source: np.dtype, target: np.dtype) -> bool:
    """Whether a result may be written in place: never float to integer, nor a number to bool."""
    return _CATEGORY[source.kind] <= _CATEGORY[target.kind]


def promote(a: np.dtype, b: np.dtype) -> np.dtype:
    """Unlike in NumPy, an integer never widens a float."""
    if a == b:
        return a
    if is_float(a) != is_float(b):
        return a if is_float(a) else b
    if BFLOAT16 in (a, b):
        return float64.dtype if float64.dtype in (a, b) else float32.dtype
    return np.promote_types(a, b)


def result_dtype(*operands: np.ndarray | float) -> np.dtype:
    """The dtype of an operation on arrays and Python numbers.

    Arrays with dimensions decide. Arrays without, and after them numbers, count only where they are of a
    higher category: bool, then integer, then float.
    """
    first = operands[0]
    if isinstance(first, np.ndarray) and first.dtype.kind == "f" and len(operands) == 2:
        second = operands[1]
        if not isinstance(second, np.ndarray) or second.dtype == first.dtype:
            return first.dtype
    tiers: list[np.dtype | None] = [None, None, None]
    for operand in operands:
        if isinstance(operand, np.ndarray):
            tier, own = 0 if operand.ndim else 1, operand.dtype
        else:
            tier, own = 2, OF_NUMBER[type(operand)]
        seen = tiers[tier]
        tiers[tier] = own if seen is None else promote(seen, own)
    return max((tier for tier in tiers if tier is not None), key=lambda tier: _CATEGORY[tier.kind])
