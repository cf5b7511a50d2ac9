"""Arithmetic, comparison and logic, element by element, with torch's type promotion."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from datarax_compat._tensor.arguments import array_of, floats_of, in_common, number_as, operand
from datarax_compat._tensor.core import Tensor, wrap
from datarax_compat._tensor.dtypes import finfo, is_float, kind_of, result_dtype, widened
from datarax_compat._tensor.forms import alias, method, pointwise

__all__ = [
    "abs", "acos", "add", "allclose", "asin", "atan", "atan2", "bitwise_and", "bitwise_left_shift",
    "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "ceil", "clamp", "clamp_max",
    "clamp_min", "clip", "cos", "deg2rad", "div", "divide", "eq", "equal", "exp", "expm1", "floor",
    "floor_divide", "fmod", "frac", "ge", "gt", "hypot", "isclose", "isfinite", "isinf", "isnan", "le",
    "lerp", "log", "log1p", "log2", "log10", "logical_and", "logical_not", "logical_or", "logical_xor", "lt",
    "maximum", "minimum", "mul", "multiply", "nan_to_num", "ne", "neg", "pow", "rad2deg", "reciprocal",
    "relu", "remainder", "round", "rsqrt", "sigmoid", "sign", "sin", "sqrt", "square", "sub", "subtract",
    "tan", "tanh", "true_divide", "trunc",
]  # fmt: skip

_Kernel = Callable[..., Any]
_INSTEAD = {
    "b": "Use ~, &, | and ^ on masks, or convert them first, as with .long().",
    "f": "Convert it to integers or booleans first.",
}


def _refuse(name: str, array: np.ndarray, kinds: str) -> None:
    if kinds and (kind := kind_of(array.dtype)) in kinds:
        raise NotImplementedError(f"{name} is not defined for {array.dtype}. {_INSTEAD[kind]}")


def _unary(name: str, kernel: _Kernel, *, floating: bool = False, refuses: str = "") -> Callable[..., Tensor]:
    def body(input: Tensor) -> Tensor:
        array = array_of(input)
        _refuse(name, array, refuses)
        return wrap(kernel(array.astype(np.float32) if floating and not is_float(array.dtype) else array))

    return pointwise(body, name)


def _binary(
    name: str, kernel: _Kernel, *, floating: bool = False, refuses: str = ""
) -> Callable[..., Tensor]:
    def body(input: Any, other: Any) -> Tensor:
        a, b = in_common(input, other, floating=floating)
        _refuse(name, a, refuses)
        return wrap(kernel(a, b))

    return pointwise(body, name)


def _rounding(name: str, kernel: _Kernel) -> Callable[..., Tensor]:
    return _unary(name, lambda x: kernel(x) if is_float(x.dtype) else x.copy("K"), refuses="b")


def _dividing(kernel: _Kernel) -> _Kernel:
    def checked(a: np.ndarray, b: np.ndarray) -> Any:
        if not is_float(b.dtype) and a.size and not b.all():
            raise RuntimeError("An integer tensor was divided by zero.")
        return kernel(a, b)

    return checked


def _divide_towards_zero(a: np.ndarray, b: np.ndarray) -> Any:
    return np.trunc(a / b) if is_float(a.dtype) else (a - np.fmod(a, b)) // b


abs = _unary("abs", np.abs, refuses="b")
neg = _unary("neg", np.negative, refuses="b")
sign = _unary("sign", lambda x: (x > 0).astype(x.dtype) - (x < 0) if x.dtype != bool else x.copy())
square = _unary("square", lambda x: np.square(x.astype(np.int64) if x.dtype == bool else x))
relu = _unary("relu", lambda x: np.maximum(x, 0), refuses="b")
frac = _unary("frac", lambda x: floats_of(x) - np.trunc(x))
floor, ceil, trunc = _rounding("floor", np.floor), _rounding("ceil", np.ceil), _rounding("trunc", np.trunc)

sqrt = _unary("sqrt", np.sqrt, floating=True)
rsqrt = _unary("rsqrt", lambda x: 1 / np.sqrt(x), floating=True)
reciprocal = _unary("reciprocal", np.reciprocal, floating=True)
exp = _unary("exp", np.exp, floating=True)
expm1 = _unary("expm1", np.expm1, floating=True)
log = _unary("log", np.log, floating=True)
log1p = _unary("log1p", np.log1p, floating=True)
log2 = _unary("log2", np.log2, floating=True)
log10 = _unary("log10", np.log10, floating=True)
sigmoid = _unary("sigmoid", lambda x: 1 / (1 + np.exp(-x)), floating=True)
sin = _unary("sin", np.sin, floating=True)
cos = _unary("cos", np.cos, floating=True)
tan = _unary("tan", np.tan, floating=True)
tanh = _unary("tanh", np.tanh, floating=True)
asin = _unary("asin", np.arcsin, floating=True)
acos = _unary("acos", np.arccos, floating=True)
atan = _unary("atan", np.arctan, floating=True)
deg2rad = _unary("deg2rad", np.deg2rad, floating=True)
rad2deg = _unary("rad2deg", np.rad2deg, floating=True)

mul = _binary("mul", np.multiply)
floor_divide = _binary("floor_divide", _dividing(np.floor_divide), refuses="b")
remainder = _binary("remainder", _dividing(np.remainder), refuses="b")
fmod = _binary("fmod", _dividing(np.fmod), refuses="b")
atan2 = _binary("atan2", np.arctan2, floating=True)
hypot = _binary("hypot", np.hypot, floating=True)

eq, ne = _binary("eq", np.equal), _binary("ne", np.not_equal)
lt, le = _binary("lt", np.less), _binary("le", np.less_equal)
gt, ge = _binary("gt", np.greater), _binary("ge", np.greater_equal)

logical_not = _unary("logical_not", np.logical_not)
logical_and = _binary("logical_and", np.logical_and)
logical_or = _binary("logical_or", np.logical_or)
logical_xor = _binary("logical_xor", np.logical_xor)
bitwise_not = _unary("bitwise_not", np.invert, refuses="f")
bitwise_and = _binary("bitwise_and", np.bitwise_and, refuses="f")
bitwise_or = _binary("bitwise_or", np.bitwise_or, refuses="f")
bitwise_xor = _binary("bitwise_xor", np.bitwise_xor, refuses="f")
bitwise_left_shift = _binary("bitwise_left_shift", np.left_shift, refuses="bf")
bitwise_right_shift = _binary("bitwise_right_shift", np.right_shift, refuses="bf")


@method
def maximum(input: Tensor, other: Tensor) -> Tensor:
    return wrap(np.maximum(*in_common(array_of(input), array_of(other))))


@method
def minimum(input: Tensor, other: Tensor) -> Tensor:
    return wrap(np.minimum(*in_common(array_of(input), array_of(other))))


@method
def isnan(input: Tensor) -> Tensor:
    return wrap(np.isnan(array_of(input)))


@method
def isinf(input: Tensor) -> Tensor:
    return wrap(np.isinf(array_of(input)))


@method
def isfinite(input: Tensor) -> Tensor:
    return wrap(np.isfinite(array_of(input)))


def _scaled(array: np.ndarray, alpha: float) -> np.ndarray:
    if isinstance(alpha, float) and not is_float(array.dtype):
        raise RuntimeError(f"alpha={alpha} is a float, but the tensors are {array.dtype}. Call .float().")
    return array if alpha == 1 else array * np.asarray(alpha).astype(array.dtype)


@pointwise
def add(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    a, b = in_common(input, other)
    return wrap(a + _scaled(b, alpha))


@pointwise
def sub(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    for value in (input, other):
        _refuse("sub", np.asarray(operand(value)), "b")
    a, b = in_common(input, other)
    return wrap(a - _scaled(b, alpha))


@pointwise
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    kernels: dict[str | None, _Kernel] = {
        None: np.divide,
        "floor": np.floor_divide,
        "trunc": _divide_towards_zero,
    }
    if rounding_mode not in kernels:
        raise RuntimeError(f"rounding_mode must be one of {list(kernels)}, but got {rounding_mode!r}.")
    return wrap(_dividing(kernels[rounding_mode])(*in_common(input, other, floating=rounding_mode is None)))


@pointwise
def pow(input: Any, exponent: Any) -> Tensor:
    base, power = in_common(input, exponent)
    if not is_float(base.dtype) and isinstance(exponent, int) and exponent < 0:
        raise RuntimeError("An integer tensor can't be raised to a negative power. Call .float() on it.")
    if base.dtype.kind == "i":
        # NumPy refuses negative powers of integers. Truncated, they are 0 unless the base is 1 or -1.
        return wrap(np.power(base, np.abs(power)) * ((power >= 0) | (np.abs(base) == 1)))
    return wrap(np.power(base, power).astype(base.dtype, copy=False))


@pointwise
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Halves go to the even neighbour."""
    array = floats_of(input) if decimals else array_of(input)
    _refuse("round", array, "b")
    return wrap(
        widened(array).round(decimals).astype(array.dtype, copy=False)
        if is_float(array.dtype)
        else array.copy("K")
    )


@pointwise
def clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor:
    if min is None and max is None:
        raise RuntimeError("clamp needs min, max or both.")
    result = array_of(input)
    dtype = result_dtype(result, *(operand(bound) for bound in (min, max) if bound is not None))
    result = result.astype(dtype, copy=False)
    for kernel, bound in ((np.maximum, min), (np.minimum, max)):
        if isinstance(bound, int):
            result = kernel(result, number_as(bound, dtype))
        elif bound is not None:
            result = kernel(result, np.asarray(operand(bound)).astype(dtype, copy=False))
    return wrap(result)


@pointwise
def clamp_min(input: Tensor, min: Any) -> Tensor:
    return clamp(input, min=min)


@pointwise
def clamp_max(input: Tensor, max: Any) -> Tensor:
    return clamp(input, max=max)


@pointwise
def lerp(input: Tensor, end: Tensor, weight: Any) -> Tensor:
    start, stop, share = in_common(floats_of(input), floats_of(end), weight)
    # Measured from the nearer end, so that weights of 0 and 1 give the ends exactly.
    return wrap(np.where(share < 0.5, start + share * (stop - start), stop - (stop - start) * (1 - share)))


@pointwise
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    array = array_of(input)
    if not is_float(array.dtype):
        return wrap(array.copy("K"))
    most = finfo(array.dtype).max
    posinf, neginf = most if posinf is None else posinf, -most if neginf is None else neginf
    return wrap(
        np.nan_to_num(widened(array), True, nan or 0.0, posinf, neginf).astype(array.dtype, copy=False)
    )


@method
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    a, b = array_of(input), array_of(other)
    if a.dtype != b.dtype:
        raise RuntimeError(f"Can't compare {a.dtype} with {b.dtype}. Convert one with .to(other.dtype).")
    return wrap(np.isclose(widened(a), widened(b), rtol, atol, equal_nan))


@method
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(isclose(input, other, rtol, atol, equal_nan)._array.all())


@method
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes and all the values are the same."""
    return np.array_equal(array_of(input), array_of(other))


clip, multiply, subtract = alias("clip", clamp), alias("multiply", mul), alias("subtract", sub)
divide, true_divide = alias("divide", div), alias("true_divide", div)
