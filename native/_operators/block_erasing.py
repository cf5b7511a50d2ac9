"""Random erasing as timm has it."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from typing_extensions import Unpack

from native import functional as F
from native._core import checks
from native._core.image_operator import ImageOperator, Options, Params
from native._core.keys import Draws, Key
from native._core.modes import Batched, Mode
from native._operators.resizes import window_sides
from native.functional import Picture, Planes, Size
from native.functional._planes import on_array
from native.kernels import Array, Scalar, namespace

_STRIP = 16


class BlockErasing(ImageOperator):
    """With probability `p`, overwrite some random blocks. Masks, boxes and keypoints stay as they are.

    It draws `blocks`, each with `top`, `left`, `height`, `width` and a `noise` key. One that is not used has
    a height of 0.

    Args:
        scale: the range of a block's share of the area, which is then divided by the number of blocks.
        ratio: the range of a block's height over its width.
        mode: what a block holds: "const" for zeros, "rand" for one standard normal colour, or "pixel" for
            standard normal noise.
        count: the number of blocks, or the least and the most.
    """

    def __init__(
        self,
        p: float | nnx.Variable = 0.5,
        scale: Sequence[float] = (0.02, 1 / 3),
        ratio: Sequence[float] = (0.3, 1 / 0.3),
        mode: str = "const",
        count: int | Sequence[int] = 1,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self.p = checks.probability("p", p)
        self.scale = checks.span("scale", scale, 0, 1)
        self.ratio = checks.span("ratio", ratio, least=1e-9)
        self.mode = checks.one_of("mode", mode, ("const", "rand", "pixel"))
        checks.span("count", count, least=0)
        self.count = tuple(checks.count("count", np.ravel(count)[at], 0) for at in (0, -1))
        self._cheap = mode != "pixel"
        self._loops_from = math.inf if self._cheap else 0

    def _draw(self, draws: Draws, size: Size) -> Params:
        (rows, columns), (least, most) = size, self.count
        count = draws.chance(self.p) * (least + draws.integer(most - least + 1))
        scale: Any = [share / (count + (count == 0)) for share in self.scale]

        def attempt(tried: Draws) -> tuple[Any, tuple[Any, Any]]:
            height, width = window_sides(tried, size, scale, self.ratio)
            return (height < rows) & (width < columns), (height, width)

        def block(index: int) -> Params:
            height, width = draws.first(attempt, 10, (0, 0))
            return {
                "top": draws.integer(rows - height + 1),
                "left": draws.integer(columns - width + 1),
                "height": height * (index < count),
                "width": width,
                "noise": draws.key(),
            }

        return {"blocks": [block(index) for index in range(most)]}

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        images = value.get(self.field) if type(value) is dict and self._writes() == {self.field} else None
        on_one_cpu = isinstance(mode, Batched) and mode.sharding is None and jax.default_backend() == "cpu"
        if not (
            self.mode == "pixel" and on_one_cpu and isinstance(images, Planes) and isinstance(params, Key)
        ):
            return super()._run(value, params, mode)
        # A loop that maps the samples would copy the whole float batch, which costs more than the noise.
        blocks = mode.each(self._draw_for, value, params)["blocks"]

        def erase(row: Scalar, data: Array) -> Array:
            for block in jax.tree.map(lambda leaf: leaf[row], blocks):
                data = _fill_with_noise(block, data, row)
            return data

        return {
            **value,
            self.field: images.replace(jax.lax.fori_loop(0, len(images.data), erase, images.data)),
        }

    def _image(self, image: Picture, params: Params) -> Picture:
        shape = F.channels_of(image), 1, 1
        for block in params["blocks"]:
            if self.mode == "pixel":
                image = on_array(image, functools.partial(_fill_with_noise, block))
            else:
                colour = block["noise"].normal(shape) if self.mode == "rand" else np.zeros(shape, np.float32)
                image = F.erase(image, block["top"], block["left"], block["height"], block["width"], colour)
        return image


def _fill_with_noise(block: Params, data: Array, *row: Scalar) -> Array:
    """`data`, with noise in the block of the image `data[row]`.

    Noise is costly, so it is made a strip at a time, and only for the block's rows.
    """
    top, left, height, width = (block[name] for name in ("top", "left", "height", "width"))
    xp, (channels, rows, columns) = namespace(data, top), data.shape[-3:]
    strip = min(_STRIP, rows)

    def fill(index: Scalar, data: Array) -> Array:
        start = xp.minimum(top + index * strip, rows - strip)
        down, across = start + np.arange(strip)[:, None], np.arange(columns)
        inside = (down >= top) & (down < top + height) & (across >= left) & (across < left + width)
        noise = block["noise"].child(index).normal((channels, strip, columns)).astype(data.dtype)
        if xp is np:
            np.copyto(data[..., start : start + strip, :], noise, where=inside)
            return data
        corner = [jnp.int32(at) for at in (*row, *[0] * (data.ndim - len(row) - 2), start, 0)]
        before = jax.lax.dynamic_slice(
            data, corner, (*[1] * len(row), *data.shape[len(row) : -2], strip, columns)
        )
        return jax.lax.dynamic_update_slice(data, jnp.where(inside, noise, before), corner)

    strips = (height + strip - 1) // strip
    if xp is not np:
        return jax.lax.fori_loop(0, strips, fill, data)
    data = data.copy("K") if strips else data
    for index in range(strips):
        fill(index, data)
    return data
