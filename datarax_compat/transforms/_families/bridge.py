"""Native operators as transforms."""

from typing import Any

import jax
import numpy as np
from PIL import Image

import native
from datarax_compat._chains import Kind
from datarax_compat._random import stream
from datarax_compat.transforms._families.base import Body
from datarax_compat.transforms._ops.values import array_of, is_tensor, tensor_like
from native import host
from native.functional import Planes


def draw_key() -> int:
    return stream().random_int64()


def run_on_image(op: native.Operator, image: Any, key: int, **fields: Any) -> tuple[Any, dict[str, Any]]:
    """The changed image, of the kind that was given, and the batch of one that it came out in."""
    if isinstance(image, Image.Image):
        batch = op({"image": host.to_pixels(image)[None], **fields}, key=key)
        return _as_pil(np.asarray(batch["image"])[0], image, op), batch
    if not is_tensor(image):
        raise TypeError(f"from_native takes a PIL image or a tensor, but got {type(image).__name__}.")
    if image.ndim != 3:
        raise ValueError(
            f"from_native takes one (C, H, W) image, but got the shape {tuple(image.shape)}. "
            "For a batch, call the operator itself."
        )
    batch = op({"image": Planes(array_of(image)[None], pillow=False, layout="HWC"), **fields}, key=key)
    pixels = batch["image"] if isinstance(image, jax.Array) else np.asarray(batch["image"])
    return tensor_like(pixels[0].transpose(2, 0, 1), image), batch


def _as_pil(pixels: np.ndarray, original: Image.Image, op: native.Operator) -> Image.Image:
    dtype = host.to_pixels(original).dtype
    if pixels.dtype != dtype:
        raise TypeError(
            f"{type(op).__name__} turned a PIL image's {dtype} into {pixels.dtype}, but from_native gives "
            "the kind of image that it takes. Put it after ToTensor."
        )
    same_channels = pixels.shape[-1] == len(original.getbands())
    return host.from_pixels_like(pixels, original) if same_channels else host.from_pixels(pixels)


class FromNativeBody(Body):
    def __init__(self, op: native.Operator) -> None:
        if not isinstance(op, native.Operator):
            raise TypeError(
                f"from_native takes a native.Operator, but got {op!r}. Wrap a function of a sample and a key "
                "in native.ElementOperator."
            )
        self.op = op

    def _operator(self, kind: Kind) -> native.Operator:
        return self.op

    def __repr__(self) -> str:
        return f"from_native({type(self.op).__name__})"


class FromNative(FromNativeBody):
    def forward(self, img: Any) -> Any:
        return run_on_image(self.op, img, draw_key())[0]


def from_native(op: native.Operator) -> FromNative:
    """A transform that runs `op`, and gives the kind of image that it takes.

    The operator sees `{"image": (N, H, W, C)}` wherever it stands in a chain. A loader compiles it with the
    steps around it.

    >>> from datarax_compat import ones
    >>> from_native(native.CenterCrop(2))(ones(3, 4, 4)).shape
    Size([3, 2, 2])
    """
    return FromNative(op)
