"""Operators that warp.

`interpolation` is "nearest" or "bilinear", or for images that follow Pillow also "bicubic". `fill` is the
colour outside the image: a number, one for each channel, or None for black. `mask_fill` is that of masks.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from flax import nnx
from typing_extensions import Unpack

from native import functional as F
from native import kernels
from native._core import checks
from native._core.gradients import not_learned
from native._core.image_operator import GeometricOperator, Options, Params, Role, when
from native._core.keys import Draws
from native._core.live import Amount, Live
from native._operators import arguments
from native.functional import Picture, Size
from native.kernels import Array, namespace
from native.kernels._matrices import affine_points, as_floats, homography, perspective_points


def _angles(name: str, value: Any) -> Any:
    if isinstance(value, nnx.Variable):
        return Live.range(name, value, centre=0)
    if np.ndim(value) == 0:
        reach = arguments.number(name, value, least=0)
        return -reach, reach
    return checks.span(name, value)


def _shears(shear: Any) -> Any:
    """A range for x and one for y, or `Live` for x alone."""
    if isinstance(shear, nnx.Variable):
        return _angles("shear", shear)
    shears = checks.numbers("shear", shear)
    return tuple(
        _angles("shear", reach) for reach in ((shears[:2], shears[2:]) if len(shears) == 4 else (shear, 0))
    )


def _x_and_y(name: str, value: Any, least: float = -np.inf) -> tuple[float, float]:
    values = checks.numbers(name, value)
    return arguments.pair(name, values * 2 if len(values) == 1 else value, least)


class _Warp(GeometricOperator):
    """The base of the operators that warp, and fill what comes in from outside the image."""

    def __init__(self, interpolation: str, fill: Any, mask_fill: float, options: Options) -> None:
        super().__init__(**options)
        self.interpolation = arguments.warp_interpolation(interpolation)
        self.fill = arguments.optional_fill(fill)
        self.mask_fill = checks.numbers("mask_fill", mask_fill)
        self._loops_from = np.inf if interpolation == "nearest" else 0

    def _check_learnable(self, **given: Any) -> None:
        if self.interpolation.startswith("nearest"):
            for name, value in given.items():
                not_learned(name, value, 'without interpolation="bilinear", pixels jump from one to the next')

    def _warp(self, image: Picture, params: Params, interpolation: str, fill: Any) -> Picture:
        raise NotImplementedError

    def _image(self, image: Picture, params: Params) -> Picture:
        return self._warp(image, params, self.interpolation, self.fill)

    def _mask(self, mask: Picture, params: Params) -> Picture:
        return self._warp(mask, params, "nearest", self.mask_fill)


class RandomRotation(_Warp):
    """Turn anticlockwise about `center`, (x, y), by default the middle. It draws `angle`.

    Args:
        degrees: a (low, high) range, or the reach on both sides of zero.
        expand: grow the image to hold all of it. Its size then depends on the draw, so this runs only on the
            host: in `apply`, or in a pipeline before a step that fixes the size.
    """

    def __init__(
        self,
        degrees: Amount,
        interpolation: str = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Any = 0,
        *,
        mask_fill: float = 0,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(interpolation, fill, mask_fill, options)
        self._check_learnable(degrees=degrees)
        self.degrees = _angles("degrees", degrees)
        self.expand = bool(expand)
        self.center = None if center is None else arguments.pair("center", center)

    def output_size(self, size: Size | None) -> Size | None:
        return None if self.expand else size

    def _draw(self, draws: Draws, size: Size) -> Params:
        return {"angle": draws.uniform(*self.degrees)}

    def _warp(self, image: Picture, params: Params, interpolation: str, fill: Any) -> Picture:
        return F.rotate(image, params["angle"], interpolation, self.expand, self.center, fill)

    def _canvas(self, params: Params, size: Size) -> Size:
        if not self.expand:
            return size
        return kernels.expanded_size(size, kernels.rotation_matrix(size, params["angle"], self.center))

    def _points(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        matrix = kernels.rotation_matrix(size, params["angle"], self.center)
        x, y = affine_points(x, y, matrix, size)
        if not self.expand:
            return x, y
        across, down = affine_points(np.array([0, size[1]]), np.array([[0], [size[0]]]), matrix, size)
        return x - across.min(), y - down.min()


class RandomAffine(_Warp):
    """Shear, scale, turn clockwise and move. It draws `angle`, `translate`, `scale` and `shear`.

    Args:
        degrees: a (low, high) range, or the reach on both sides of zero.
        translate: the reach (x, y), as shares of the width and the height. The draws are whole pixels.
        scale: a (low, high) range.
        shear: as `degrees`, along x; or four numbers, a range for x and one for y.
        center: (x, y), by default the middle.
    """

    def __init__(
        self,
        degrees: Amount,
        translate: Sequence[float] | nnx.Variable | None = None,
        scale: Sequence[float] | nnx.Variable | None = None,
        shear: Amount | None = None,
        interpolation: str = "nearest",
        fill: Any = 0,
        center: Sequence[float] | None = None,
        *,
        mask_fill: float = 0,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(interpolation, fill, mask_fill, options)
        self._check_learnable(degrees=degrees, scale=scale, shear=shear)
        not_learned("translate", translate, "the shifts are whole pixels")
        self.degrees = _angles("degrees", degrees)
        self.translate: Any = (
            Live("translate", translate, 0, 1, shapes=[(2,)])
            if isinstance(translate, nnx.Variable)
            else arguments.pair("translate", (0, 0) if translate is None else translate, 0, 1)
        )
        self.scale = checks.live_span("scale", 1 if scale is None else scale, least=1e-30)
        self.shear = _shears(0 if shear is None else shear)
        self.center = None if center is None else arguments.pair("center", center)

    def _draw(self, draws: Draws, size: Size) -> Params:
        reaches = self.translate[0] * size[1], self.translate[1] * size[0]
        shears = self.shear if isinstance(self.shear[0], tuple) else (self.shear, (0.0, 0.0))
        return {
            "angle": draws.uniform(*self.degrees),
            "translate": tuple(draws.round(draws.uniform(-reach, reach)) for reach in reaches),
            "scale": draws.uniform(*self.scale),
            "shear": tuple(draws.uniform(*span) for span in shears),
        }

    def _warp(self, image: Picture, params: Params, interpolation: str, fill: Any) -> Picture:
        return F.affine(image, **params, interpolation=interpolation, fill=fill, center=self.center)

    def _points(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        return affine_points(x, y, kernels.affine_matrix(size, **params, center=self.center), size)


class RandomPerspective(_Warp):
    """With probability `p`, move each corner inwards by up to `distortion_scale` of the way to the middle.

    It draws `apply`, and the eight `coefficients` of `kernels.perspective_coefficients`.
    """

    def __init__(
        self,
        distortion_scale: float | nnx.Variable = 0.5,
        p: float | nnx.Variable = 0.5,
        interpolation: str = "bilinear",
        fill: Any = 0,
        *,
        mask_fill: float = 0,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(interpolation, fill, mask_fill, options)
        not_learned("distortion_scale", distortion_scale, "the corners move by whole pixels")
        self.distortion_scale = arguments.live_number("distortion_scale", distortion_scale, 0, 1)
        self.p = checks.probability("p", p)
        self._loops_from = 0

    def _draw(self, draws: Draws, size: Size) -> Params:
        reaches = [self.distortion_scale * (side // 2) // 1 + 1 for side in size[::-1]]
        far = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.int32)
        corners = far * np.array([size[1] - 1, size[0] - 1], np.int32)
        inwards = draws.xp.asarray([[draws.integer(reach) for reach in reaches] for _ in corners])
        moved = corners + inwards * (1 - 2 * far)
        # No coefficients exist where three corners line up, or where the origin lies on the horizon.
        edges = draws.xp.roll(moved, 1, axis=0) - moved
        turns = edges[:, 0] * draws.xp.roll(edges[:, 1], 1) - edges[:, 1] * draws.xp.roll(edges[:, 0], 1)
        sound = (turns != 0).all() & (homography(as_floats([corners, moved]))[8] != 0)
        points = (draws.xp.where(sound, quad, far) for quad in (corners, moved))
        return {
            "apply": draws.chance(self.p) & sound,
            "coefficients": kernels.perspective_coefficients(*points),
        }

    def _warp(self, image: Picture, params: Params, interpolation: str, fill: Any) -> Picture:
        coefficients = params["coefficients"]
        return when(
            params["apply"], lambda same: F.perspective(same, coefficients, interpolation, fill), image
        )

    def _points(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        return perspective_points(x, y, as_floats(params["coefficients"]))

    def _other(self, name: str, role: Role, sample: Mapping[str, Any], params: Params) -> Any:
        moved = super()._other(name, role, sample, params)
        if role is Role.MASK:
            return moved
        return namespace(moved, params["apply"]).where(params["apply"], moved, sample[name])


class ElasticTransform(_Warp):
    """Move each pixel by smooth noise. It draws `displacement`, as `functional.elastic` takes it.

    Args:
        alpha: the strength, as one number or (x, y).
        sigma: the smoothness in pixels, likewise. At 0 each pixel moves by itself.
    """

    def __init__(
        self,
        alpha: Amount = 50.0,
        sigma: float | Sequence[float] = 5.0,
        interpolation: str = "bilinear",
        fill: Any = 0,
        *,
        mask_fill: float = 0,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(interpolation, fill, mask_fill, options)
        self._check_learnable(alpha=alpha)
        self.alpha: Any = (
            Live.range("alpha", alpha) if isinstance(alpha, nnx.Variable) else _x_and_y("alpha", alpha)
        )
        self.sigma = _x_and_y("sigma", sigma, least=0)
        if any(self.sigma) and not all(self.sigma):
            raise ValueError(f"sigma must be above 0 for both x and y, or for neither, but got {sigma!r}.")

    def _draw(self, draws: Draws, size: Size) -> Params:
        fields = []
        for alpha, sigma, side in zip(self.alpha, self.sigma, size[::-1], strict=True):
            noise = draws.key().uniform((1, *size)) * 2 - 1
            if sigma:
                taps = int(8 * sigma + 1) | 1
                noise = kernels.gaussian_blur(noise, (taps, taps), self.sigma[::-1])
            fields.append(noise[0] * (alpha / side))
        return {"displacement": draws.xp.stack(fields, axis=-1)}

    def _warp(self, image: Picture, params: Params, interpolation: str, fill: Any) -> Picture:
        return F.elastic(image, params["displacement"], interpolation, fill)

    def _points(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        return self._keypoints(namespace(x).ceil(x), namespace(y).ceil(y), params, size)

    def _keypoints(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        # The warp has no inverse in closed form. As in torchvision, a point goes against its pixel's offset.
        xp = namespace(x, *jax.tree.leaves(params))
        column, row = (
            xp.nan_to_num(at).clip(0, side - 1).astype(np.int32) for at, side in ((x, size[1]), (y, size[0]))
        )
        offset = xp.asarray(params["displacement"]).reshape(*size, 2)[row, column]
        padding = 0 * (x + y)
        return column - offset[..., 0] * (size[1] / 2) + padding, row - offset[..., 1] * (
            size[0] / 2
        ) + padding
