"""Lays a batch of images out as one, using the namespace of the array that it is given."""

from typing import Any


def tile_images(images: Any, columns: int, padding: int, fill: float) -> Any:
    """`(N, C, H, W)` to `(C, H', W')`, row by row, with `padding` pixels of `fill` around each image."""
    xp = images.__array_namespace__()
    count, channels, height, width = images.shape
    columns = min(columns, count)
    rows = -(-count // columns)
    before, after, neither = (padding, 0), (0, padding), (0, 0)
    cells = xp.pad(images, ((0, rows * columns - count), neither, before, before), constant_values=fill)
    cells = cells.reshape(rows, columns, channels, height + padding, width + padding)
    grid = cells.transpose(2, 0, 3, 1, 4).reshape(channels, rows * (height + padding), -1)
    return xp.pad(grid, (neither, after, after), constant_values=fill)


def stretch_to_unit(images: Any, bounds: tuple[float, float] | None = None, *, each: bool = False) -> Any:
    """Maps `bounds` to [0, 1] in a float `(N, C, H, W)` batch, and clips the rest.

    By default the bounds are the extremes of the batch or, with `each`, of each image.
    """
    xp = images.__array_namespace__()
    if bounds is None:
        axes = (1, 2, 3) if each else None
        low = images.min(axis=axes, keepdims=True)
        return (images - low) / xp.maximum(images.max(axis=axes, keepdims=True) - low, 1e-5)
    low, high = map(float, bounds)
    return (xp.clip(images, low, high) - low) / max(high - low, 1e-5)
