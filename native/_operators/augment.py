"""The AutoAugment family.

Each draws steps, as three integer arrays of one shape:

- `operations`: places in `functional.augment_magnitudes(the class's name, ...)`, or -1 for no step.
- `bins`: places among that operation's magnitudes.
- `signs`: 1 or -1. They affect only the operations that are signed.

`v2=True` takes the magnitudes of torchvision's v2, which rounds some of Solarize's thresholds the other way.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from flax import nnx
from typing_extensions import Unpack

from native import functional as F
from native._core import checks
from native._core.gradients import not_learned
from native._core.image_operator import (
    GeometricOperator,
    ImageOperator,
    Options,
    Params,
    Role,
)
from native._core.keys import Draws
from native._core.live import Live
from native._operators import arguments
from native._operators.augment_steps import SKIP, Space
from native.functional import Picture, Planes, Size
from native.functional._planes import on_array
from native.kernels import Array, Scalar, namespace
from native.kernels._levels import working_dtype
from native.kernels._matrices import affine_points


def _steps(draws: Draws, operations: Sequence[Scalar], bins: Sequence[Scalar]) -> Params:
    signs = [1 - 2 * draws.integer(2) for _ in bins]
    steps = {"operations": operations, "bins": bins, "signs": signs}
    return {name: draws.xp.asarray(values, np.int32) for name, values in steps.items()}


class _Chain(GeometricOperator):
    """The base of the operators that draw one row of steps. Masks, boxes and keypoints follow its warps."""

    _keeps_levels = False
    _loops_from = 0

    def __init__(
        self, space: Space, interpolation: str, fill: Any, mask_fill: float, options: Options
    ) -> None:
        super().__init__(**options)
        self._space = space
        self.interpolation = arguments.warp_interpolation(interpolation)
        self.fill = arguments.optional_fill(fill)
        self.mask_fill = checks.numbers("mask_fill", mask_fill)

    def _image(self, image: Picture, params: Params) -> Picture:
        return self._space.run(image, params, self.interpolation, self.fill)

    def _mask(self, mask: Picture, params: Params) -> Picture:
        return self._space.run(mask, params, "nearest", self.mask_fill, warps_only=True)

    def _points(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        for matrix in self._space.matrices(params, size):
            x, y = affine_points(x, y, matrix, size)
        return x, y


class AutoAugment(_Chain):
    """Run a random pair of steps from a learned policy: "imagenet", "cifar10" or "svhn"."""

    def __init__(
        self,
        policy: str = "imagenet",
        interpolation: str = "nearest",
        fill: Any = None,
        *,
        v2: bool = False,
        mask_fill: float = 0,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(Space("AutoAugment", 10, bool(v2)), interpolation, fill, mask_fill, options)
        self.policy = checks.one_of("policy", policy, F.AUGMENT_POLICIES)

    def _draw(self, draws: Draws, size: Size) -> Params:
        names, pairs = self._space.operations, F.AUGMENT_POLICIES[self.policy]
        table = [[(names.index(name), round(p * 10), at or 0) for name, p, at in pair] for pair in pairs]
        pair = draws.xp.asarray(table, np.int32)[draws.integer(len(pairs))]
        operations = [draws.xp.where(draws.integer(10) < tenths, index, SKIP) for index, tenths, _ in pair]
        return _steps(draws, operations, pair[:, 2])


class RandAugment(_Chain):
    """Run `num_ops` random steps, each at the bin `magnitude` among `num_magnitude_bins`.

    >>> RandAugment()({"image": np.zeros((2, 8, 8, 3), np.uint8)}, key=0)["image"].shape
    (2, 8, 8, 3)
    """

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int | nnx.Variable = 9,
        num_magnitude_bins: int = 31,
        interpolation: str = "nearest",
        fill: Any = None,
        *,
        v2: bool = False,
        mask_fill: float = 0,
        **options: Unpack[Options],
    ) -> None:
        bins = checks.count("num_magnitude_bins", num_magnitude_bins, 2)
        super().__init__(Space("RandAugment", bins, bool(v2)), interpolation, fill, mask_fill, options)
        self.num_ops = checks.count("num_ops", num_ops, 0)
        if isinstance(magnitude, nnx.Variable):
            self.magnitude: Any = Live(
                "magnitude", not_learned("magnitude", magnitude, "it is rounded down"), 0, bins - 1
            )
            return
        self.magnitude = checks.count("magnitude", magnitude, 0)
        if magnitude >= bins:
            raise ValueError(f"magnitude must be below num_magnitude_bins, {bins}, but got {magnitude}.")

    def _draw(self, draws: Draws, size: Size) -> Params:
        count = len(self._space.operations)
        return _steps(
            draws, [draws.integer(count) for _ in range(self.num_ops)], [self.magnitude] * self.num_ops
        )


class TrivialAugmentWide(_Chain):
    """Run one random step at a random magnitude."""

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: str = "nearest",
        fill: Any = None,
        *,
        v2: bool = False,
        mask_fill: float = 0,
        **options: Unpack[Options],
    ) -> None:
        bins = checks.count("num_magnitude_bins", num_magnitude_bins, 2)
        super().__init__(Space("TrivialAugmentWide", bins, bool(v2)), interpolation, fill, mask_fill, options)

    def _draw(self, draws: Draws, size: Size) -> Params:
        return _steps(
            draws, [draws.integer(len(self._space.operations))], [draws.integer(self._space.num_bins)]
        )


class AugMix(ImageOperator):
    """Blend the image with `mixture_width` rows of steps run on it. Every image gets tensor arithmetic.

    The steps have the shape (mixture_width, depth). It also draws `weights`: the share of the image itself,
    and then that of each row.

    Args:
        severity: how many of the 10 bins are in use.
        chain_depth: the steps in a row. Below 1, each row draws from 1 to 3.
        alpha: the parameter of the weights' Beta and Dirichlet distributions.
        all_ops: whether to include Brightness, Color, Contrast and Sharpness.
    """

    _loops_from = 0

    def __init__(
        self,
        severity: int = 3,
        mixture_width: int = 3,
        chain_depth: int = -1,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: str = "bilinear",
        fill: Any = None,
        *,
        v2: bool = False,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self._space = Space("AugMix", 10, bool(v2))
        self.severity = int(arguments.number("severity", checks.count("severity", severity), 1, 10))
        self.mixture_width = checks.count("mixture_width", mixture_width)
        self.chain_depth = checks.count("chain_depth", max(chain_depth, -1), -1)
        self.alpha = arguments.positive("alpha", alpha)
        self.all_ops = bool(all_ops)
        self.interpolation = checks.one_of("interpolation", interpolation, ("nearest", "bilinear"))
        self.fill = arguments.optional_fill(fill)

    def _draw(self, draws: Draws, size: Size) -> Params:
        xp, fixed = draws.xp, self.chain_depth > 0
        shape = self.mixture_width, self.chain_depth if fixed else 3

        def integers(stop: int, shape: tuple[int, int]) -> Array:
            return (draws.key().uniform(shape) * stop).astype(np.int32)

        operations = integers(13 if self.all_ops else 9, shape)
        if not fixed:
            operations = xp.where(np.arange(3) <= integers(3, (self.mixture_width, 1)), operations, SKIP)
        kept, mixed = draws.key().dirichlet(self.alpha, 2)
        return {
            "operations": operations,
            "bins": integers(self.severity, shape),
            "signs": 1 - 2 * integers(2, shape),
            "weights": xp.append(kept, mixed * draws.key().dirichlet(self.alpha, self.mixture_width)),
        }

    def _image(self, image: Picture, params: Params) -> Picture:
        return on_array(image, lambda data: self._mix(data, params))

    def _mix(self, data: Array, params: Params) -> Array:
        xp = namespace(*jax.tree.leaves(params))
        weights = xp.asarray(params["weights"], working_dtype(data.dtype))
        rows = {name: xp.asarray(params[name]) for name in ("operations", "bins", "signs")}
        rows["weight"] = weights[1:]

        def add(total: Array, row: Params) -> tuple[Array, None]:
            changed = self._space.run(Planes(data), row, self.interpolation, self.fill)
            return total + row["weight"] * F.as_tensor(changed).data, None

        total = weights[0] * data
        if xp is not np:
            return jax.lax.scan(add, total, rows)[0].astype(data.dtype)
        for index in range(len(weights) - 1):
            total, _ = add(total, {name: values[index] for name, values in rows.items()})
        return total.astype(data.dtype)

    def _apply(self, sample: Mapping[str, Any], params: Params) -> dict[str, Any]:
        self._check_roles_given(sample)
        return super()._apply(sample, params)

    def _other(self, name: str, role: Role, sample: Mapping[str, Any], params: Params) -> Any:
        raise TypeError(
            f"AugMix blends several warps, so there is no one place to move the sample's {role} to. "
            f"To leave that field as it is, pass roles={{{name!r}: 'other'}}."
        )
