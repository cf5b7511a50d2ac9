"""Masks that are still COCO's polygons or runs, as the source of a pending image with a channel for each.

pycocotools turns a polygon into runs, so the pixels are its own. Runs go down the columns, and start with 0.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from native.host._pending.deferral import timed
from native.host._pending.image import PendingImage, Read, Source, Step
from native.host._pending.steps import Gather

_MOST_VERTEX_DISTANCE = 100
"""In lengths of the image's longer side."""
Outline = list[np.ndarray] | np.ndarray
"""A mask's polygons, or the lengths of its runs."""


def _runs_in(text: bytes | str) -> np.ndarray:
    """COCO's compressed counts. A letter has 5 bits of a signed number, and one that says if more follow."""
    letters = np.frombuffer(text.encode() if isinstance(text, str) else text, np.uint8).astype(np.int64) - 48
    if not len(letters) or letters.min() < 0 or letters.max() > 63 or letters[-1] & 32:
        raise ValueError("The counts of an RLE mask are damaged. Correct or remove it.")
    lasts = np.flatnonzero(letters < 32)
    firsts = np.concatenate([[0], lasts[:-1] + 1])
    places = np.arange(len(letters)) - firsts.repeat(lasts + 1 - firsts)
    runs = np.add.reduceat(((letters & 31) - 32 * ((letters & 48) == 16)) << 5 * places, firsts)
    # From the fourth on, each is stored as its difference from the last but one.
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs


def _union(parts: list[Any], size: tuple[int, int]) -> np.ndarray:
    """The runs of polygons, or of RLE dicts that aren't compressed."""
    from pycocotools import mask

    return _runs_in(mask.merge(mask.frPyObjects(parts, *size))["counts"])


def _checked(segmentation: Any, size: tuple[int, int]) -> Outline:
    """A copy that is sure to be drawn."""
    if isinstance(segmentation, list):
        if segmentation and all(isinstance(part, dict) for part in segmentation):
            return _union([{"size": size, "counts": _checked(part, size)} for part in segmentation], size)
        polygons = [np.array(polygon, float) for polygon in segmentation]
        if not polygons or any(polygon.ndim != 1 for polygon in polygons) or len(polygons[0]) <= 4:
            raise ValueError(
                f"A segmentation must list polygons of 3 or more vertices, not {segmentation!r}. "
                "Correct or remove it."
            )
        # pycocotools allocates by the length of each edge, and crashes when it can't.
        if not np.abs(np.concatenate(polygons)).max() <= _MOST_VERTEX_DISTANCE * max(size):
            raise ValueError(f"A polygon has a vertex far outside its {size} image. Correct or remove it.")
        return [polygon for polygon in polygons if len(polygon) > 1]
    if not isinstance(segmentation, dict):
        raise ValueError(f"A segmentation must be a list of polygons or an RLE dict, not {segmentation!r}.")
    if tuple(segmentation["size"]) != size:
        raise ValueError(f"An RLE mask has the size {segmentation['size']}, but its image has {size}.")
    counts = segmentation["counts"]
    runs = _runs_in(counts) if isinstance(counts, str | bytes) else np.array(counts, np.int64)
    if runs.sum() != size[0] * size[1] or runs.min() < 0:
        raise ValueError(f"The runs of an RLE mask don't add up to its size, {size}. Correct or remove it.")
    return runs


def _draw(runs: np.ndarray, height: int, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Set the object's pixels in `out`, which is zero and shows these rows and columns of the mask."""
    ends = runs.cumsum()
    starts, stops = ends[:-1:2], ends[1::2]
    if not len(stops):
        return
    across = np.flatnonzero((columns >= starts[0] // height) & (columns * height < stops[-1]))
    tops = starts % height
    top, bottom = tops.min(), (tops + stops - starts).max()
    down = np.flatnonzero((rows >= (top if bottom <= height else 0)) & (rows < bottom))
    if not (len(across) and len(down)):
        return
    first, last = int(columns[across].min()), int(columns[across].max())
    lengths = np.diff(ends.clip(first * height, (last + 1) * height), prepend=first * height)
    strip = (np.arange(len(runs)) & 1).astype(np.uint8).repeat(lengths).reshape(-1, height)
    drawn = strip.take(rows[down], 1).T.take(columns[across] - first, 1)
    if down[-1] - down[0] < len(down) and across[-1] - across[0] < len(across):
        out[down[0] : down[-1] + 1, across[0] : across[-1] + 1] = drawn
    else:
        out[np.ix_(down, across)] = drawn


class _Outlines(Source):
    """Each mask is drawn only where it is kept, straight at the size that it ends with."""

    __slots__ = ("nbytes", "outlines", "size")
    writes_planes = True

    def __init__(self, outlines: list[Outline], size: tuple[int, int]) -> None:
        self.outlines, self.size = outlines, size
        self.nbytes = 8 * sum(
            sum(map(len, each)) if isinstance(each, list) else len(each) for each in outlines
        )

    def fuses(self, step: Step) -> bool:
        return type(step) is Gather

    def group(self, read: Read) -> Hashable:
        return None

    def as_image(self) -> PendingImage:
        image = PendingImage(self, (*self.size, len(self.outlines)))
        # Outlines take less memory than any mask that is drawn of them, so nothing has to let go of them.
        image.root_size = 0
        return image

    def with_channels(self, channels: list[int]) -> PendingImage:
        return _Outlines([self.outlines[channel] for channel in channels], self.size).as_image()

    @staticmethod
    def read(reads: Sequence[Read], out: Any) -> None:
        for (source, window, fused), pixels in zip(reads, out, strict=True):
            step: Any = fused.step if fused else Gather(np.arange(window[2]), np.arange(window[3]))
            kept = fused.window if fused else (0, 0, *window[2:])
            rows, columns = (
                np.where(at < 0, -1, at + start) for at, start in zip(step.places(kept), window, strict=False)
            )
            timed("drawing masks", source._write, rows, columns, pixels)
            if np.any(step.fill):
                step.filled(pixels, kept)

    def _write(self, rows: np.ndarray, columns: np.ndarray, pixels: np.ndarray) -> None:
        pixels[...] = 0
        for channel, outline in enumerate(self.outlines):
            runs = _union(outline, self.size) if isinstance(outline, list) else outline
            _draw(runs, self.size[0], rows, columns, pixels[..., channel])


def masks_of(segmentations: Sequence[Any], size: tuple[int, int]) -> PendingImage:
    """For one or more of COCO's segmentations, on an image of this (height, width)."""
    source = _Outlines([_checked(each, size) for each in segmentations], size)
    return source.as_image().then(Gather(*map(np.arange, size)))
