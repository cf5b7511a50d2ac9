"""`draw_bounding_boxes`, `draw_segmentation_masks` and `draw_keypoints`.

Each takes one `(C, H, W)` image, in uint8 or as floats in [0, 1]. A Tensor gives a Tensor, and a jax.Array a
jax.Array. A colour is a name such as "red" or "#ff00ff", or an `(r, g, b)` tuple from 0 to 255.
"""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image, ImageColor, ImageFont

import native
from datarax_compat.utils._arrays import rewrap, unwrap
from native import kernels

_PALETTE_STEPS = (2**25 - 1, 2**15 - 1, 2**21 - 1)


def draw_bounding_boxes(
    image: Any,
    boxes: Any,
    labels: list[str] | None = None,
    colors: Any = None,
    fill: bool | None = False,
    width: int = 1,
    font: str | None = None,
    font_size: int | None = None,
    label_colors: Any = None,
    label_background_colors: Any = None,
    fill_labels: bool = False,
) -> Any:
    """A copy of a grey or RGB `(C, H, W)` image, in RGB, with boxes drawn on it.

    Args:
        image: uint8, or floats in [0, 1].
        boxes: `(N, 4)` as x1, y1, x2 and y2 in pixels, or `(N, 8)` as the corners of rotated boxes.
        labels: a text for each box.
        colors: one colour, or a list with one for each box. A colour is a name or an `(r, g, b)` tuple.
        fill: whether to tint the inside of each box.
        width: the outline's width in pixels.
        font: the name or path of a TrueType font.
        font_size: with `font`, its size. By default 10.
        label_colors: like `colors`, for the text. By default the box's, or black with `fill_labels`.
        label_background_colors: with `fill_labels`, like `colors`, for the plates. By default the box's.
        fill_labels: whether to put a plate behind each label.
    """
    pixels, corners = _pixels(image, channels=(1, 3)), np.asarray(unwrap(boxes, "boxes"))
    if corners.shape[:1] == (0,):
        warnings.warn("boxes is empty, so nothing was drawn.", stacklevel=2)
        return image
    if corners.shape[1:] not in ((4,), (8,)):
        raise ValueError(f"boxes must be (N, 4), or (N, 8) if rotated, but is {corners.shape}.")
    if corners.shape[1] == 4 and (corners[:, :2] > corners[:, 2:]).any():
        raise ValueError("boxes must be x1, y1, x2, y2, but one ends before it starts. Use ops.box_convert.")
    count = len(corners)
    if labels is not None and len(labels) != count:
        raise ValueError(f"There are {count} boxes, but {len(labels)} labels. Give one for each box.")
    outlines = _colors(colors, count, "colors")
    inks = _colors(label_colors or ("black" if fill_labels else colors), count, "label_colors")
    plates = _colors(label_background_colors or colors, count, "label_background_colors")
    if font is None and font_size is not None:
        warnings.warn("font_size has no effect without font. Name a TrueType font too.", stacklevel=2)
    face = ImageFont.load_default() if font is None else ImageFont.truetype(font, font_size or 10)
    picture = _picture(pixels)
    for index, box in enumerate(corners.astype(np.int64).tolist()):
        native.draw_box(
            picture,
            box,
            outlines[index],
            width=width,
            fill=bool(fill),
            dashed=True,
            label=None if labels is None else labels[index],
            font=face,
            label_color=inks[index],
            label_background=plates[index] if fill_labels else None,
        )
    return _like(image, _planes(picture, pixels.dtype))


def draw_segmentation_masks(image: Any, masks: Any, alpha: float = 0.8, colors: Any = None) -> Any:
    """A copy of an RGB `(3, H, W)` image with masks laid over it. Where masks overlap, the colour is black.

    Args:
        image: uint8, or floats in [0, 1].
        masks: `(N, H, W)` or `(H, W)` booleans.
        alpha: the masks' opacity, from 0 to 1.
        colors: one colour, or a list with one for each mask. A colour is a name or an `(r, g, b)` tuple.
    """
    pixels, layers = _pixels(image, channels=(3,)), np.asarray(unwrap(masks, "masks"))
    if layers.dtype != bool or layers.ndim > 3 or layers.shape[-2:] != pixels.shape[1:]:
        raise ValueError(
            f"masks must be booleans, (N, H, W) or (H, W), with the image's size {pixels.shape[1:]}, but is "
            f"{layers.dtype} of shape {layers.shape}. Make booleans with a comparison, such as masks > 0."
        )
    layers = layers[None] if layers.ndim == 2 else layers
    if not len(layers):
        warnings.warn("masks is empty, so nothing was drawn.", stacklevel=2)
        return image
    paints = np.array(_colors(colors, len(layers), "colors")) / (1 if pixels.dtype == np.uint8 else 255)
    return _like(image, native.tint_masks(pixels, layers, paints, float(alpha)))


def draw_keypoints(
    image: Any,
    keypoints: Any,
    connectivity: list[tuple[int, int]] | None = None,
    colors: Any = None,
    radius: int = 2,
    width: int = 3,
    visibility: Any = None,
) -> Any:
    """A copy of an RGB `(3, H, W)` image with keypoints drawn on it.

    Args:
        image: uint8, or floats in [0, 1].
        keypoints: `(N, K, 2)` as x and y in pixels, for N objects.
        connectivity: pairs of keypoints, by index, to join with a white line.
        colors: the colour of the dots: a name or an `(r, g, b)` tuple. With None, only the lines are drawn.
        radius: the radius of the dots in pixels.
        width: the width of the lines in pixels.
        visibility: `(N, K)` or `(N, K, 1)`. A keypoint with a zero is left out, with its lines.
    """
    pixels, points = _pixels(image, channels=(3,)), np.asarray(unwrap(keypoints, "keypoints"))
    if points.ndim != 3 or points.shape[2] < 2:
        raise ValueError(f"keypoints must be (N, K, 2), but is {points.shape}. One object's needs [None].")
    shape = points.shape[:2]
    seen = np.ones(shape) if visibility is None else np.asarray(unwrap(visibility, "visibility"))
    if seen.shape not in (shape, (*shape, 1)):
        raise ValueError(
            f"visibility must be {shape}, with one value for each keypoint, but is {seen.shape}."
        )
    picture = _picture(pixels)
    for places, flags in zip(points, seen.reshape(shape), strict=True):
        visible = [(int(x), int(y)) if flag else None for (x, y, *_), flag in zip(places, flags, strict=True)]
        native.draw_points(picture, visible, colors, radius=radius, links=connectivity or (), width=width)
    return _like(image, _planes(picture, pixels.dtype))


def _pixels(image: Any, channels: tuple[int, ...]) -> np.ndarray:
    pixels = np.asarray(unwrap(image, "image"))
    if pixels.dtype != np.uint8 and not jnp.issubdtype(pixels.dtype, jnp.floating):
        raise ValueError(f"image must be uint8 or floats, but is {pixels.dtype}. Convert it first.")
    if pixels.ndim != 3 or len(pixels) not in channels:
        wanted = " or ".join(f"({count}, H, W)" for count in channels)
        raise ValueError(f"image must be one image, {wanted}, but is {pixels.shape}.")
    return pixels


def _picture(pixels: np.ndarray) -> Image.Image:
    planes = np.broadcast_to(kernels.convert_dtype(pixels, np.uint8), (3, *pixels.shape[1:]))
    return Image.fromarray(np.moveaxis(planes, 0, -1))


def _planes(picture: Image.Image, dtype: np.dtype) -> np.ndarray:
    return kernels.convert_dtype(np.moveaxis(np.array(picture), -1, 0), dtype)


def _like(image: Any, pixels: np.ndarray) -> Any:
    return jnp.asarray(pixels) if isinstance(image, jax.Array) else rewrap(pixels)


def _colors(colors: Any, count: int, name: str) -> list[tuple[int, ...]]:
    """One `(r, g, b)` for each of `count` objects."""
    if colors is None:
        return [tuple(index * step % 255 for step in _PALETTE_STEPS) for index in range(count)]
    if isinstance(colors, str) or (isinstance(colors, tuple) and len(colors) == 3):
        colors = [colors] * count
    if not isinstance(colors, list) or len(colors) < count:
        raise ValueError(
            f"{name} must be a name, an (r, g, b) tuple, or a list of at least {count} of those, but is "
            f"{colors!r}."
        )
    return [ImageColor.getrgb(each) if isinstance(each, str) else tuple(each) for each in colors[:count]]
