"""Operators that make one fixed change to the levels, with probability `p`. Each draws `apply`."""

from flax import nnx
from typing_extensions import Unpack

from native import functional as F
from native._core import checks
from native._core.gradients import not_learned
from native._core.image_operator import ImageOperator, Options, Params, when
from native._core.keys import Draws
from native._operators import arguments
from native.functional import Picture, Size


class _WithProbability(ImageOperator):
    """The base of the operators that make one fixed change with probability `p`."""

    def __init__(self, p: float | nnx.Variable = 0.5, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.p = checks.probability("p", p)

    def _change(self, image: Picture) -> Picture:
        raise NotImplementedError

    def _draw(self, draws: Draws, size: Size) -> Params:
        return {"apply": draws.chance(self.p)}

    def _image(self, image: Picture, params: Params) -> Picture:
        return (F.where if self._cheap else when)(params["apply"], self._change, image)


class RandomGrayscale(_WithProbability):
    """Turn grey, keeping the number of channels."""

    _cheap = True

    def __init__(self, p: float | nnx.Variable = 0.1, **options: Unpack[Options]) -> None:
        super().__init__(p, **options)

    def _change(self, image: Picture) -> Picture:
        return F.to_grayscale(image, F.channels_of(image))


class RandomInvert(_WithProbability):
    """Take the negative."""

    _cheap = True

    def _change(self, image: Picture) -> Picture:
        return F.invert(image)


class RandomPosterize(_WithProbability):
    """Keep the highest `bits` bits of each level, from 0 to 8."""

    _cheap = True

    def __init__(self, bits: int, p: float | nnx.Variable = 0.5, **options: Unpack[Options]) -> None:
        super().__init__(p, **options)
        self.bits = int(arguments.number("bits", checks.count("bits", bits, 0), 0, 8))

    def _change(self, image: Picture) -> Picture:
        return F.posterize(image, self.bits)


class RandomSolarize(_WithProbability):
    """Invert the levels at or above `threshold`, which is on the image's scale."""

    _cheap = True

    def __init__(
        self, threshold: float | nnx.Variable, p: float | nnx.Variable = 0.5, **options: Unpack[Options]
    ) -> None:
        super().__init__(p, **options)
        self.threshold = arguments.live_number("threshold", not_learned("threshold", threshold))

    def _change(self, image: Picture) -> Picture:
        return F.solarize(image, self.threshold)


class RandomAdjustSharpness(_WithProbability):
    """Blur with a factor below 1, or sharpen with one above."""

    _loops_from = 0

    def __init__(
        self,
        sharpness_factor: float | nnx.Variable,
        p: float | nnx.Variable = 0.5,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(p, **options)
        self.sharpness_factor = arguments.live_number("sharpness_factor", sharpness_factor, least=0)

    def _change(self, image: Picture) -> Picture:
        return F.adjust_sharpness(image, self.sharpness_factor)


class RandomAutocontrast(_WithProbability):
    """Stretch each channel to span black to white."""

    _cheap = True

    def _change(self, image: Picture) -> Picture:
        return F.autocontrast(image)


class RandomEqualize(_WithProbability):
    """Flatten the histogram of each channel."""

    _loops_from = 0

    def _change(self, image: Picture) -> Picture:
        return F.equalize(image)
