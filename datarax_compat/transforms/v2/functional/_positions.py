"""What the kernels for boxes and those for keypoints share."""

from collections.abc import Callable
from typing import Any

import jax

from datarax_compat.transforms._ops import geometry, warps
from datarax_compat.transforms._ops.values import Value, array_of, plain, tensor_like, unwrapped
from datarax_compat.transforms.v2.functional._utils import is_pure_tensor
from datarax_compat.tv_tensors import TVTensor
from datarax_compat.tv_tensors._foreign import adopt
from native import coordinates, functional, kernels
from native.functional import Size
from native.kernels import Array


def on_positions(function: Callable[..., Array], value: Value, *args: Any, **kwargs: Any) -> Value:
    """`function(array, *args)`, as a plain tensor of `value`'s kind and in new memory."""
    return tensor_like(function(array_of(value), *args, **kwargs), unwrapped(value))


def described(
    inpt: Value, cls: type[TVTensor], refusal: type[Exception], **given: Any
) -> tuple[Value, list[Any]]:
    """The input and its attributes, which are a tv_tensor's own and are given for a plain tensor."""
    inpt, names = adopt(inpt), " and ".join(given)
    if is_pure_tensor(inpt):
        if any(value is None for value in given.values()):
            raise ValueError(f"A plain tensor needs {names}. Pass them, or a tv_tensors.{cls.__name__}.")
        return inpt, list(given.values())
    if not isinstance(inpt, cls):
        raise refusal(f"The input must be a plain tensor or {cls.__name__}, but got {type(inpt).__name__}.")
    if any(value is not None for value in given.values()):
        raise ValueError(f"{cls.__name__} has its own {names}. Leave that out, or pass a plain tensor.")
    return inpt, [getattr(inpt, name.removeprefix("old_")) for name in given]


def kept(inpt: Value, valid: Array) -> tuple[Value, Value]:
    """The rows that are valid, and the flags as a tensor."""
    return tensor_like(array_of(inpt)[valid], inpt), tensor_like(valid, unwrapped(inpt))


def padded(size: Size, padding: Any, mode: str) -> tuple[int, int, Size]:
    """The left and top of a padding, and the size that it gives."""
    if mode != "constant":
        raise ValueError(f"Boxes and keypoints take only padding_mode='constant', but got {mode!r}.")
    left, top, right, bottom = functional.padding_sides(plain(padding))
    return left, top, (top + size[0] + bottom, left + size[1] + right)


def centred(size: Size, output_size: Any) -> tuple[int, int, int, int]:
    """A centred window. Unlike an image's, one that overhangs rounds its halves to even too."""
    height, width = geometry.crop_size(output_size)
    return round((size[0] - height) / 2), round((size[1] - width) / 2), height, width


def affine_map(size: Size, angle: Any, translate: Any, scale: Any, shear: Any, center: Any) -> Array:
    motion = warps.affine_arguments(angle, translate, scale, shear)
    return coordinates.affine_map(kernels.affine_matrix(size, *motion, warps.checked_center(center)), size)


def rotation_map(size: Size, angle: Any, expand: bool, center: Any) -> tuple[Array, Size]:
    """The map, and the size of the canvas after it."""
    angle, center = warps.checked_angle(angle), warps.checked_center(center)
    forward = coordinates.affine_map(kernels.rotation_matrix(size, angle, center), size, expand)
    if not expand:
        return forward, size
    # torchvision measures this canvas about a pivot that is half an image further out than the true one.
    x, y = (size[1] / 2, size[0] / 2) if center is None else center
    matrix = kernels.rotation_matrix(size, angle, (x + size[1] / 2, y + size[0] / 2))
    return forward, kernels.expanded_size(size, matrix)


def perspective_map(startpoints: Any, endpoints: Any, coefficients: Any) -> Array:
    return coordinates.perspective_map(warps.perspective_coefficients(startpoints, endpoints, coefficients))


def same_size(size: Size, other: Size) -> bool:
    """False for a size that is traced."""
    return not any(isinstance(side, jax.Array) for side in size) and tuple(size) == other
