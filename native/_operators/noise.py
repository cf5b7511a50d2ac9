"""Operators that erase and add noise.

Their draws can't know the image's channels, so noise is drawn as a `Key`. `apply` also takes the standard
normal values themselves in its place.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from flax import nnx
from typing_extensions import Unpack

from native import functional as F
from native._core import checks
from native._core.gradients import not_learned
from native._core.image_operator import ImageOperator, Options, Params, when
from native._core.keys import Draws, Key
from native._operators import arguments
from native._operators.resizes import window_sides
from native.functional import Picture, Size
from native.functional._planes import planes_of
from native.kernels import namespace


class RandomErasing(ImageOperator):
    """With probability `p`, overwrite a random window. Masks, boxes and keypoints stay as they are.

    It draws `apply`, `top`, `left`, `height` and `width`, and for random values `noise`: `(C, H, W)`, which
    shows through the window. On the host, it may have just the window's size.

    Args:
        scale: the range of the window's share of the area.
        ratio: the range of its height over its width.
        value: a number, one for each channel, or "random" for standard normal values.
    """

    def __init__(
        self,
        p: float | nnx.Variable = 0.5,
        scale: Sequence[float] | nnx.Variable = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self.p = checks.probability("p", p)
        self.scale = checks.live_span("scale", not_learned("scale", scale, "windows are whole pixels"), 0, 1)
        self.ratio = checks.span("ratio", ratio, least=1e-9)
        self.value: str | tuple[float, ...] = (
            checks.one_of("value", value, ["random"])
            if isinstance(value, str)
            else checks.numbers("value", value)
        )
        self._cheap = self.value != "random"
        self._loops_from = math.inf if self._cheap else 0

    def _draw(self, draws: Draws, size: Size) -> Params:
        rows, columns = size

        def attempt(tried: Draws) -> tuple[Any, tuple[Any, Any, bool]]:
            height, width = window_sides(tried, size, self.scale, self.ratio)
            return (height < rows) & (width < columns), (height, width, True)

        height, width, found = draws.first(attempt, 10, (0, 0, False))
        params = {
            "apply": draws.chance(self.p) & found,
            "top": draws.integer(rows - height + 1),
            "left": draws.integer(columns - width + 1),
            "height": height,
            "width": width,
        }
        return params | ({"noise": draws.key()} if self.value == "random" else {})

    def _image(self, image: Picture, params: Params) -> Picture:
        top, left, height, width = (params[name] for name in ("top", "left", "height", "width"))
        channels, traced = F.channels_of(image), namespace(top, left, height, width) is not np

        def scramble(picture: Picture) -> Picture:
            noise = params["noise"]
            if isinstance(noise, Key):
                noise = noise.normal((channels, *F.size_of(picture)))
            if not traced and noise.shape[-2:] == F.size_of(picture):
                noise = noise[..., top : top + height, left : left + width]
            return F.erase(picture, top, left, height, width, noise)

        if self.value == "random":
            return when(params["apply"], scramble, image)
        if len(self.value) not in (1, channels):
            raise ValueError(
                f"value has {len(self.value)} numbers, but the image has {channels} channel(s). "
                "Give one number, or one for each channel."
            )
        colour = np.array(self.value, np.float32)[:, None, None]
        return F.erase(image, top, left, height * params["apply"], width, colour)


class GaussianNoise(ImageOperator):
    """Add normal noise to a float or uint8 image. For both, 1 stands for white. It draws `noise`.

    `clip` holds the result between black and white. Without it, uint8 wraps around.
    """

    def __init__(
        self,
        mean: float = 0.0,
        sigma: float | nnx.Variable = 0.1,
        clip: bool = True,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self.mean = arguments.number("mean", mean)
        self.sigma = arguments.live_number("sigma", sigma, least=0)
        self.clip = bool(clip)

    def _draw(self, draws: Draws, size: Size) -> Params:
        return {"noise": draws.key()}

    def _image(self, image: Picture, params: Params) -> Picture:
        noise = params["noise"]
        if isinstance(noise, Key):
            noise = noise.normal(planes_of(image).data.shape)
        return F.add_noise(image, self.mean + self.sigma * noise, self.clip)
