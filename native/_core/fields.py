"""A sample's fields, in two forms: users see plain arrays, and operators pass along the inner form.

In the inner form an array may be wrapped as `Planes` or `Views`, which say what its axes are, or as
`Blend`, which says what its range is.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from PIL import Image

from native._core.gradients import refusing_gradient
from native.functional import Planes, Size, as_picture, size_of
from native.kernels import Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Views:
    """`(N, k, ...)` values that a merge on axis 0 made. N stays first until the final output."""

    array: Array
    joined: bool = dataclasses.field(metadata={"static": True})
    """Whether the final output is `(k * N, ...)`, and not `(k, N, ...)`."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> Any:
        return self.array.dtype


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Blend:
    """Floats from 0 to 255 that a merge made of uint8 images. Image operators still take them for uint8."""

    image: Any
    """An array, `Planes` or `Views`."""
    pillow: bool = dataclasses.field(metadata={"static": True})
    """Whether those images followed Pillow."""

    @property
    def array(self) -> Array:
        return expose(self.image)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.image.shape

    @property
    def dtype(self) -> Any:
        return self.image.dtype

    def scaled(self) -> Any:
        """The image as floats in [0, 1]."""
        return jax.tree.map(lambda levels: levels / np.float32(255), self.image)

    def rounded(self, label: str) -> Any:
        """The image as uint8, for the operator `label`."""
        message = (
            f"{label} rounds a blend of uint8 images, so no gradient would reach the blend's weights. Put "
            "ToTensor() before it."
        )
        image = jax.tree.map(
            lambda levels: refusing_gradient(levels, message).round().clip(0, 255).astype(np.uint8),
            self.image,
        )
        return Planes(image.data, self.pillow, image.layout) if isinstance(image, Planes) else image


_WRAPPERS = (Planes, Views, Blend)


def is_wrapped(value: Any) -> bool:
    return isinstance(value, _WRAPPERS)


def has_levels(value: Any) -> bool:
    """Whether it is uint8, or a blend of that."""
    return isinstance(value, Blend) or getattr(value, "dtype", None) == np.uint8


def structure_of(tree: Any, is_leaf: Any = None) -> Any:
    """`jax.tree.structure`, whose own result type mypy can't resolve."""
    return jax.tree.structure(tree, is_leaf)


def expose(tree: Any) -> Any:
    """The sample or batch with plain arrays."""
    return _map_wrapped(lambda value: value.array, tree)


def finish(batch: Any) -> Any:
    """The batch with plain arrays, and each merged axis in its final place."""

    def final(value: Planes | Views | Blend) -> Array:
        if isinstance(value, Blend):
            return finish(value.image)
        if isinstance(value, Planes):
            return value.array
        array = value.array.swapaxes(0, 1)
        return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:]) if value.joined else array

    return _map_wrapped(final, batch)


def _map_wrapped(fn: Any, tree: Any) -> Any:
    if is_wrapped(tree):
        return fn(tree)
    if type(tree) is dict:
        return {name: _map_wrapped(fn, value) for name, value in tree.items()}
    if isinstance(tree, Mapping | tuple | list):
        return jax.tree.map(lambda value: fn(value) if is_wrapped(value) else value, tree, is_leaf=is_wrapped)
    return tree


def restore(result: Any, exposed: Any, inner: Any) -> Any:
    """Put the wrappers of `inner` back on what users' code made of `exposed = expose(inner)`."""
    if is_wrapped(inner):
        return inner if result is exposed else wrap_like(inner, result)
    if isinstance(inner, Mapping) and type(result) is dict:
        return {
            name: restore(value, exposed[name], inner[name]) if name in inner else value
            for name, value in result.items()
        }
    return result


def wrap_like(wrapped: Planes | Views | Blend, array: Any) -> Any:
    """`array` in the wrapper that `wrapped` has, unless its axes no longer fit that. Its range is unknown."""
    if isinstance(wrapped, Blend):
        return wrap_like(wrapped.image, array) if is_wrapped(wrapped.image) else array
    if getattr(array, "ndim", None) != len(wrapped.shape):
        return array
    if isinstance(wrapped, Views):
        return Views(array, wrapped.joined)
    return Planes.of(array, wrapped.layout, wrapped.pillow)


def image_size(sample: Any, field: str = "image") -> Size | None:
    """The (height, width) of one sample's image, or None if it has none."""
    value = sample.get(field) if isinstance(sample, Mapping) else None
    if isinstance(value, Blend):
        value = value.image
    if isinstance(value, Views):
        value = value.array
    if isinstance(value, Planes | Image.Image) or getattr(value, "ndim", 0) >= 2:
        return size_of(as_picture(value))
    return None


def has_palette(value: Any) -> bool:
    return isinstance(value, Image.Image) and value.mode in ("P", "PA")


def with_colours(image: Any, is_image: bool = True) -> Any:
    """A PIL image in a mode whose bare array shows its colours, which a palette's indices or CMYK don't.

    Without `is_image` it may be a mask, so a palette's indices and single bits stay. Other values stay too.
    """
    if not isinstance(image, Image.Image) or (not is_image and image.mode in ("1", "P", "PA")):
        return image
    if image.mode == "1":
        return image.convert("L")
    if image.mode in ("P", "PA", "CMYK", "YCbCr", "HSV", "LAB"):
        return image.convert("RGBA" if image.mode == "PA" else "RGB")
    return image


def is_numeric(value: Any) -> bool:
    """Whether JAX can hold every leaf of `value`."""
    if type(value) is np.ndarray:
        return value.dtype.kind not in "OUSMm"
    return all(
        isinstance(leaf, jax.Array | int | float)
        or (hasattr(leaf, "dtype") and leaf.dtype.kind not in "OUSMm")
        for leaf in jax.tree.leaves(value)
    )


def set_aside(batch: Any) -> tuple[Any, dict[Any, Any]]:
    """Split off the fields that JAX can't hold, such as file names, so that they can go around a program."""
    if not isinstance(batch, dict):
        return batch, {}
    aside = {name: value for name, value in batch.items() if not is_numeric(value)}
    return ({name: value for name, value in batch.items() if name not in aside} if aside else batch), aside


def put_back(batch: Any, aside: dict[Any, Any]) -> Any:
    if aside and not isinstance(batch, dict):
        raise TypeError(
            f"The fields {list(aside)} aren't numeric, and can only pass through a result that is a dict, "
            f"but the result is a {type(batch).__name__}. Return a dict, or leave those fields out."
        )
    return {**aside, **batch} if aside else batch


def batch_length(batch: Any) -> int:
    """The length of the leading axis, which every leaf must share."""
    lengths = {}
    for path, leaf in jax.tree.leaves_with_path(batch, is_leaf=is_wrapped):
        name = f"batch{jax.tree_util.keystr(path)}"
        if not getattr(leaf, "shape", ()):
            raise ValueError(f"{name} has no batch axis. Every leaf must be an array of shape (N, ...).")
        lengths[name] = leaf.shape[0]
    if not lengths:
        raise ValueError("The batch has no arrays. It needs at least one numeric leaf of shape (N, ...).")
    if len(set(lengths.values())) != 1:
        raise ValueError(
            f"The leaves of a batch must share one leading axis, but their lengths are {lengths}. "
            "For a single sample, add that axis with x[None]."
        )
    return next(iter(lengths.values()))
