"""A sample's images as small pictures, with its masks, boxes and keypoints drawn in."""

import colorsys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from datarax_compat.preview._values import Leaf, Leaves
from native import coordinates, draw_box, draw_points

SIDE = 176
_CHANNELS = (1, 3, 4)
_SMALLEST = 5
"""Below this side, a row of boxes would pass for an image."""
_ROLES = {
    "Mask": ("mask", "masks", "segmentation"),
    "BoundingBoxes": ("boxes", "bboxes"),
    "KeyPoints": ("keypoints",),
}


class Picture(NamedTuple):
    """A small drawing of one image, with its caption."""

    image: Image.Image
    facts: str
    """Its shape, dtype and range."""


def role_of(path: tuple[Any, ...], leaf: Leaf) -> str:
    """A tv_tensor's class, or what the field's name suggests."""
    named = next((role for role, keys in _ROLES.items() if path and path[-1] in keys), "")
    return leaf.role if leaf.role in _ROLES else named


def images_in(leaf: Leaf) -> list[np.ndarray]:
    """As `(H, W, C)`: one for an image, several for a batch or a video, and none for anything else."""
    array = leaf.value
    if np.ndim(array) < 2 or not array.size:
        return []
    if isinstance(leaf.detail, list):
        return [np.array(leaf.detail, np.uint8).reshape(-1, 3).take(array, 0, mode="clip")]
    if array.ndim == 2:
        array = array[..., None]
    elif leaf.role != "PIL" and array.shape[-3] in _CHANNELS and array.shape[-1] >= _SMALLEST:
        array = np.moveaxis(array, -3, -1)
    if leaf.role != "PIL" and (array.shape[-1] not in _CHANNELS or min(array.shape[-3:-1]) < _SMALLEST):
        return []
    return list(array.reshape(-1, *array.shape[-3:]))


def range_of(array: np.ndarray) -> tuple[float, float]:
    finite = array[np.isfinite(array)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)


def shown_range(pixels: np.ndarray) -> tuple[float, float]:
    """The values to show as black and white: the usual ones if they fit, and otherwise the extremes."""
    low, high = range_of(pixels)
    if pixels.dtype == np.uint8 or (low >= 0 and 16 < high <= 255):
        return 0, 255
    # Noise or erasing may leave some values outside of the range.
    return (0, 1) if np.mean((pixels > -0.01) & (pixels < 1.01)) > 0.75 else (low, high)


def to_picture(pixels: np.ndarray, black: float, white: float) -> Image.Image:
    """`(H, W, C)` as RGB with a long side of `SIDE`. Small images keep their square pixels."""
    levels = (np.nan_to_num(pixels[..., :3].astype(np.float32)) - black) * (255 / (white - black or 1))
    rgb = np.broadcast_to(levels.clip(0, 255).round().astype(np.uint8), (*pixels.shape[:2], 3))
    scale = SIDE / max(pixels.shape[:2])
    size = max(round(pixels.shape[1] * scale), 1), max(round(pixels.shape[0] * scale), 1)
    method = Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BILINEAR
    return Image.fromarray(np.ascontiguousarray(rgb)).resize(size, method)


def pictures_of(leaves: Leaves, normalised: tuple[Any, Any] | None = None) -> list[Picture]:
    """`normalised` is the mean and std to undo."""
    images: list[Leaf] = []
    marks: list[tuple[str, Leaf]] = []
    for path, leaf in leaves.items():
        role = role_of(path, leaf) or ("Mask" if images and _is_label_map(leaf, images[0]) else "")
        if role and isinstance(leaf.value, np.ndarray):
            marks.append((role, leaf))
        elif images_in(leaf) and (leaf.role == "PIL" or leaf.value.ndim > 2 or not images):
            images.append(leaf)
    if not images:
        # A step that is given the mask alone.
        images = [Leaf(np.zeros(leaf.value.shape[-2:], np.uint8)) for role, leaf in marks if role == "Mask"]
    return [picture for leaf in images for picture in _pictures(leaf, marks, normalised)]


def _is_label_map(leaf: Leaf, image: Leaf) -> bool:
    if np.ndim(leaf.value) < 2 or leaf.value.dtype.kind == "f":
        return False
    if leaf.role == "PIL":
        return leaf.value.ndim == 2 and leaf.detail != image.detail
    return min(leaf.value.shape[-2:]) >= _SMALLEST and (leaf.value.ndim == 2 or leaf.value.dtype != np.uint8)


def _pictures(leaf: Leaf, marks: list[tuple[str, Leaf]], normalised: Any) -> Iterator[Picture]:
    for pixels in images_in(leaf):
        facts = f"{'x'.join(map(str, leaf.value.shape))} {leaf.value.dtype}"
        if leaf.role == "PIL":
            mode = "P" if isinstance(leaf.detail, list) else leaf.detail
            facts = f"{pixels.shape[0]}x{pixels.shape[1]} PIL {mode}"
        (black, white), how = shown_range(pixels), ""
        if pixels.dtype.kind == "f":
            facts += "\n{:.3g} to {:.3g}".format(*range_of(pixels))
            mean, std = (np.asarray(each, np.float32).ravel() for each in normalised or ((), ()))
            if {mean.size, std.size} <= {1, pixels.shape[2]}:
                pixels, how = pixels * std + mean, ", un-normalised"
                black, white = shown_range(pixels)
        if (black, white) not in ((0, 1), (0, 255)):
            how = how or ", stretched"
        image = to_picture(pixels, black, white)
        for role, mark in sorted(marks, key=lambda pair: pair[0] != "Mask"):
            _PAINTERS[role](image, mark, pixels.shape[:2])
        yield Picture(image, facts + how)


def colour(number: int) -> tuple[int, ...]:
    """Steps of the golden ratio keep any few neighbours apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(number * 0.618034 % 1, 0.9, 1))


def _paint_mask(image: Image.Image, leaf: Leaf, size: tuple[int, ...]) -> None:
    if leaf.value.ndim < 2 or not leaf.value.size:
        return
    layers = leaf.value.reshape(-1, *leaf.value.shape[-2:])
    for number, layer in enumerate(layers):
        labels = (layer > 0.5 if layer.dtype.kind == "f" else layer).astype(np.int32)
        # A mask that a resize has left behind is shown at its own size, where the fault can be seen.
        shown = [max(round(side * image.height / size[0]), 1) for side in layer.shape]
        shown = [image.height, image.width] if layer.shape == size else shown
        labels = np.array(Image.fromarray(labels).resize((shown[1], shown[0]), Image.Resampling.NEAREST))
        for label in np.unique(labels[labels != 0]).tolist():
            cover = Image.fromarray((labels == label).astype(np.uint8) * 110)
            image.paste(colour(number if len(layers) > 1 else label - 1), (0, 0, *cover.size), cover)


def _paint_boxes(image: Image.Image, leaf: Leaf, size: tuple[int, ...]) -> None:
    if not leaf.value.size or not (leaf.detail or leaf.value.shape[-1:] == (4,)):
        return
    boxes = leaf.value.astype(np.float32).reshape(-1, leaf.value.shape[-1])
    fractions = not leaf.detail and boxes.max() <= 1
    form = leaf.detail or ("cxcywh" if fractions else "xyxy")
    if boxes.shape[1] == 4:
        corners = coordinates.reformat_boxes(boxes, form, "xyxy")[:, [0, 1, 2, 1, 2, 3, 0, 3]]
    else:
        corners = coordinates.reformat_boxes(boxes, form, "xyxyxyxy")
    corners = corners.reshape(-1, 4, 2) * image.size / ((1, 1) if fractions else size[::-1])
    for number, points in enumerate(np.nan_to_num(corners).reshape(-1, 8).tolist()):
        draw_box(image, points, colour(number), width=2)


def _paint_keypoints(image: Image.Image, leaf: Leaf, size: tuple[int, ...]) -> None:
    if leaf.value.shape[-1:] not in ((2,), (3,)):
        return
    for number, (x, y, *seen) in enumerate(leaf.value.reshape(-1, leaf.value.shape[-1]).tolist()):
        if seen != [0] and np.isfinite([x, y]).all():
            centre = x * image.width / size[1], y * image.height / size[0]
            draw_points(image, [centre], colour(number), radius=3, outline="black")


_PAINTERS = {"Mask": _paint_mask, "BoundingBoxes": _paint_boxes, "KeyPoints": _paint_keypoints}
