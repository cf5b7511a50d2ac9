"""The matrix products that colour and coordinate transforms use."""

from __future__ import annotations

from typing import Any

import numpy as np

from datarax_compat._tensor.arguments import array_of, in_common
from datarax_compat._tensor.core import Tensor, wrap
from datarax_compat._tensor.dtypes import widened
from datarax_compat._tensor.forms import function, method

__all__ = ["bmm", "dot", "einsum", "inverse", "matmul", "mm", "mv", "outer"]


def _check_ranks(name: str, operands: tuple[Tensor, Tensor], ranks: tuple[int, int]) -> None:
    found = tuple(array_of(operand).ndim for operand in operands)
    if found != ranks:
        raise RuntimeError(f"{name} takes tensors of {ranks} dimensions, but got {found}. See matmul.")


@method
def matmul(input: Tensor, other: Tensor) -> Tensor:
    a, b = array_of(input), array_of(other)
    if a.dtype != b.dtype:
        raise RuntimeError(f"Can't multiply {a.dtype} by {b.dtype}. Convert one with .to(other.dtype).")
    return wrap(np.asarray(a @ b, a.dtype, order="C"))


@method
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    _check_ranks("mm", (input, mat2), (2, 2))
    return matmul(input, mat2)


@method
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    _check_ranks("bmm", (input, mat2), (3, 3))
    return matmul(input, mat2)


@method
def mv(input: Tensor, vec: Tensor) -> Tensor:
    _check_ranks("mv", (input, vec), (2, 1))
    return matmul(input, vec)


@method
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    _check_ranks("dot", (input, tensor), (1, 1))
    return matmul(input, tensor)


@method
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    _check_ranks("outer", (input, vec2), (1, 1))
    return wrap(np.outer(*in_common(input, vec2)))


@method
def inverse(input: Tensor) -> Tensor:
    array = array_of(input)
    if array.dtype not in (np.float32, np.float64):
        raise RuntimeError(f"inverse takes float32 or float64, but got {array.dtype}. Call .float() on it.")
    return wrap(np.linalg.inv(array))


@function
def einsum(equation: str, *operands: Any) -> Tensor:
    if len(operands) == 1 and isinstance(operands[0], list | tuple):
        operands = tuple(operands[0])
    arrays = in_common(*map(array_of, operands))
    return wrap(np.asarray(np.einsum(equation, *map(widened, arrays)), arrays[0].dtype))
