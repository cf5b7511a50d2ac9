"""`make_grid` and `save_image`."""

from pathlib import Path
from typing import IO, Any

import jax
import jax.numpy as jnp
import numpy as np

from datarax_compat._tensor import as_numpy
from datarax_compat.utils._arrays import rewrap, unwrap
from native.host import save_float_image, stretch_to_unit, tile_images


def make_grid(
    tensor: Any,
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Any:
    """Lays images out as one `(C, H, W)` image: a Tensor for Tensors, and a jax.Array for jax.Arrays.

    Grey images become three channels. A single image comes back without padding.

    Args:
        tensor: `(N, C, H, W)`, a list of `(C, H, W)` images of one size, or one image.
        nrow: how many images go in each row.
        padding: how many pixels go around each image.
        normalize: whether to stretch the values, which must be floats, to [0, 1].
        value_range: with `normalize`, the values that become 0 and 1. By default, the extremes.
        scale_each: with `normalize`, whether each image uses its own extremes.
        pad_value: the value of the padding.

    >>> make_grid(jnp.ones((4, 1, 8, 8)), nrow=2).shape
    (3, 22, 22)
    """
    images = _stack(tensor) if isinstance(tensor, list) else unwrap(tensor, "tensor")
    if not 2 <= images.ndim <= 4:
        raise RuntimeError(f"tensor must be (N, C, H, W), (C, H, W) or (H, W), but is {images.shape}.")
    images = images.reshape((1,) * (4 - images.ndim) + images.shape)
    if images.shape[1] == 1:
        images = images.repeat(3, axis=1)
    if normalize:
        if value_range is not None and not (isinstance(value_range, tuple) and len(value_range) == 2):
            raise TypeError(f"value_range must be a tuple (min, max), but is {value_range!r}.")
        if not jnp.issubdtype(images.dtype, jnp.floating):
            raise RuntimeError(
                f"normalize=True needs floats, but tensor is {images.dtype}. Convert it first."
            )
        images = stretch_to_unit(images, value_range, each=scale_each)
    if len(images) == 1:
        return rewrap(images[0])
    if len(images) == 0 or nrow < 1 or padding < 0:
        raise ValueError(
            f"A grid needs an image, nrow >= 1 and padding >= 0, but got {len(images)} images, "
            f"nrow={nrow} and padding={padding}."
        )
    return rewrap(tile_images(images, nrow, padding, pad_value))


def save_image(tensor: Any, fp: str | Path | IO[bytes], format: str | None = None, **kwargs: Any) -> None:
    """Saves float images in [0, 1] as one file, laid out by `make_grid(tensor, **kwargs)`.

    `format` is Pillow's name for one. It is needed when `fp` is a file object without a name.
    """
    save_float_image(as_numpy(make_grid(tensor, **kwargs)), fp, format)


def _stack(tensors: list[Any]) -> Any:
    images = [unwrap(image, f"tensor[{index}]") for index, image in enumerate(tensors)]
    if not images:
        raise RuntimeError("tensor is an empty list. A grid needs at least one image.")
    for index, image in enumerate(images):
        if image.shape != images[0].shape:
            raise RuntimeError(
                f"tensor[{index}] has the shape {image.shape}, but tensor[0] has {images[0].shape}. "
                "Resize or pad the images to one size."
            )
    return (jnp if any(isinstance(image, jax.Array) for image in images) else np).stack(images)
