"""Native operators as transforms."""

import weakref
from typing import Any

import jax
import numpy as np
import PIL.Image

import native
from datarax_compat._chains import BuiltinTransform, Kind
from datarax_compat._random import stream
from datarax_compat._tensor import as_numpy
from datarax_compat.transforms._builtin.annotations import convert_bounding_box_format
from datarax_compat.transforms._core.samples import ANNOTATIONS, IMAGES, check_type
from datarax_compat.transforms._core.shapes import get_size
from datarax_compat.transforms._core.transform import Transform
from datarax_compat.transforms._core.values import array_of, is_tensor, later, tensor_like
from datarax_compat.tv_tensors import BoundingBoxes, BoundingBoxFormat, Mask
from native import host
from native._pipeline import pending
from native._pipeline.pending import KeyedGraph, Rounding
from native.functional import Planes


def draw_key() -> int:
    return stream().random_int64()


def run_on_image(op: native.Operator, image: Any, key: int, **fields: Any) -> tuple[Any, dict[str, Any]]:
    """The changed image, of the kind that was given, and the batch of one that it came out in."""
    if isinstance(image, PIL.Image.Image):
        batch = Rounding(op)({"image": host.to_pixels(image)[None], **fields}, key=key)
        return _as_pil(np.asarray(batch["image"])[0], image, op), batch
    if not is_tensor(image):
        raise TypeError(f"from_native takes a PIL image or a tensor, but got {type(image).__name__}.")
    if image.ndim != 3:
        raise ValueError(
            f"from_native takes one (C, H, W) image, but got the shape {tuple(image.shape)}. "
            "For a batch, call the operator itself."
        )
    batch = Rounding(op)(
        {"image": Planes(array_of(image)[None], pillow=False, layout="HWC"), **fields}, key=key
    )
    pixels = batch["image"] if isinstance(image, jax.Array) else np.asarray(batch["image"])
    return tensor_like(pixels[0].transpose(2, 0, 1), image), batch


def _as_pil(pixels: np.ndarray, original: PIL.Image.Image, op: native.Operator) -> PIL.Image.Image:
    dtype = host.to_pixels(original).dtype
    if pixels.dtype != dtype:
        raise TypeError(
            f"{type(op).__name__} turned a PIL image's {dtype} into {pixels.dtype}, but from_native gives "
            "the kind of image that it takes. Put it after ToTensor."
        )
    same_channels = pixels.shape[-1] == len(original.getbands())
    return host.from_pixels_like(pixels, original) if same_channels else host.from_pixels(pixels)


_graphs: weakref.WeakKeyDictionary[BuiltinTransform, KeyedGraph] = weakref.WeakKeyDictionary()


class _FromNative(BuiltinTransform):
    """A transform that runs a native operator."""

    def __init__(self, op: native.Operator) -> None:
        if not isinstance(op, native.Operator):
            raise TypeError(
                f"from_native takes a native.Operator, but got {op!r}. Wrap a function of a sample and a key "
                "in native.ElementOperator."
            )
        self.op = op

    def _changed(self, image: Any, key: int) -> Any:
        """In a loader the operator waits for the batch's tail, since a forked worker can't use JAX."""
        if not pending.may_wait():
            return run_on_image(self.op, image, key)[0]
        graph = _graphs.get(self)
        if graph is None or graph.graph.modules[0] is not self.op or not graph.is_current():
            graph = _graphs[self] = KeyedGraph.of(self.op)
        # An operator gives its batch's first row the first child of its key.
        words = native.Key.of(key).child(0).words
        if isinstance(image, PIL.Image.Image):
            result = pending.with_operators(image, graph, words)
        else:
            result = later(pending.with_operators, image, graph, words)
        return run_on_image(self.op, image, key)[0] if result is None else result

    def _operator(self, kind: Kind) -> native.Operator:
        return self.op

    def _users_operators(self) -> list[native.Operator]:
        return [self.op]

    def __repr__(self) -> str:
        return f"from_native({type(self.op).__name__})"


class FromNativeV1(_FromNative):
    def forward(self, img: Any) -> Any:
        return self._changed(img, draw_key())


def from_native_v1(op: native.Operator) -> FromNativeV1:
    """A transform that runs `op`, and gives the kind of image that it takes.

    The operator sees `{"image": (N, H, W, C)}` wherever it stands in a chain. A loader compiles it with the
    steps around it.

    >>> from datarax_compat import ones, transforms
    >>> transforms.from_native(native.CenterCrop(2))(ones(3, 4, 4)).shape
    Size([3, 2, 2])
    """
    return FromNativeV1(op)


class FromNativeV2(_FromNative, Transform):
    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        images = [leaf for leaf in flat_inputs if check_type(leaf, IMAGES)]
        if not images:
            raise TypeError("from_native needs a sample that holds a PIL image or a tensor.")
        return {"key": draw_key(), "image": images[0]}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if not isinstance(inpt, ANNOTATIONS):
            return self._changed(inpt, params["key"]) if check_type(inpt, IMAGES) else inpt
        if isinstance(inpt, Mask):
            layers = as_numpy(inpt).reshape(-1, *inpt.shape[-2:]).transpose(1, 2, 0)
            moved = self._run_with_image("mask", layers, params)[0].transpose(2, 0, 1)
            return tensor_like(moved.reshape(*inpt.shape[:-2], *moved.shape[1:]), inpt)
        if not isinstance(inpt, BoundingBoxes):
            return self._move("keypoints", inpt, params)
        corners = convert_bounding_box_format(inpt, new_format=BoundingBoxFormat.XYXY)
        return convert_bounding_box_format(self._move("boxes", corners, params), new_format=inpt.format)

    def _move(self, field: str, positions: Any, params: dict[str, Any]) -> Any:
        values, size = self._run_with_image(field, as_numpy(positions), params)
        result = tensor_like(values, positions)
        result.canvas_size = size
        return result

    def _run_with_image(
        self, field: str, values: np.ndarray, params: dict[str, Any]
    ) -> tuple[np.ndarray, Any]:
        """What the operator makes of a field, and the image's size afterwards. One key gives one draw."""
        image, batch = run_on_image(self.op, params["image"], params["key"], **{field: values[None]})
        return np.asarray(batch[field], values.dtype)[0], tuple(get_size(image))


def from_native_v2(op: native.Operator) -> FromNativeV2:
    """A transform that runs `op` on each image of a sample under one draw, and keeps each one's kind.

    The operator sees `{"image": (N, H, W, C)}`. A mask, boxes or keypoints stand beside it as "mask"
    `(N, H, W, K)`, "boxes" in XYXY, or "keypoints".
    """
    return FromNativeV2(op)
