"""RandAugment and AutoAugment as timm has them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from typing_extensions import Unpack

from native import functional as F
from native._core import checks
from native._core.image_operator import (
    ImageOperator,
    Options,
    Params,
    Role,
    before_branches,
)
from native._core.keys import Draws
from native._operators.policy_steps import ACROSS, DOWN, PolicyStep, along, shift_image
from native.functional import Picture, Planes, Size
from native.kernels import Array, Scalar, namespace

_SKIP = -1


class PolicyAugment(ImageOperator):
    """Run `count` random sub-policies, each a row of `PolicyStep`s, on uint8 images, with Pillow's pixels.

    timm's RandAugment has one step in each sub-policy, and its AutoAugment has a `count` of 1. It draws three
    rows: `steps`, as indices among all the policy's steps or -1 for none; their `arguments`; and their
    `interpolations`, as indices in `interpolation`.

    >>> policy = [[PolicyStep("Rotate", magnitude=9)], [PolicyStep("Invert")]]
    >>> PolicyAugment(policy, count=2)({"image": np.zeros((2, 8, 8, 3), np.uint8)}, key=0)["image"].shape
    (2, 8, 8, 3)

    Args:
        weights: one for each sub-policy. With weights, none is drawn twice for an image.
        interpolation: "nearest", "bilinear" or "bicubic", or several, of which each warp draws one.
        fill: the colour that a warp brings in: a level, or one for each channel.
    """

    _loops_from = 0

    def __init__(
        self,
        policy: Sequence[Sequence[PolicyStep]],
        count: int = 1,
        weights: Sequence[float] | None = None,
        interpolation: str | Sequence[str] = "bicubic",
        fill: Any = 128,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        rows = tuple(tuple(row) if isinstance(row, Sequence) else (None,) for row in policy)
        if not any(rows) or not all(isinstance(step, PolicyStep) for row in rows for step in row):
            raise TypeError(f"policy must be a list of lists of PolicyStep, but got {policy!r}.")
        self.policy: tuple[tuple[PolicyStep, ...], ...] = tuple(map(tuple, policy))
        self.count = checks.count("count", count, 0)
        self.weights = None if weights is None else checks.numbers("weights", weights)
        if self.weights is not None and (
            len(self.weights) != len(rows) or min(self.weights) < 0 or np.count_nonzero(self.weights) < count
        ):
            raise ValueError(
                f"weights must be {len(rows)} numbers of 0 or more, one for each sub-policy, with at least "
                f"count={count} of them above 0, but got {weights!r}."
            )
        names = [interpolation] if isinstance(interpolation, str) else list(interpolation) or [""]
        self.interpolation = tuple(
            checks.one_of("interpolation", name, ("nearest", "bilinear", "bicubic")) for name in names
        )
        self.fill = checks.numbers("fill", fill)
        self._all = tuple(step for row in self.policy for step in row)

    def _traceable(self, size: Size) -> bool:
        return not any(step._operation == "GaussianBlur" for step in self._all)

    def _draw(self, draws: Draws, size: Size) -> Params:
        xp, lengths = draws.xp, np.array([len(row) for row in self.policy])
        within = np.arange(lengths.max())
        indices = np.where(within < lengths[:, None], (lengths.cumsum() - lengths)[:, None] + within, _SKIP)
        indices = xp.asarray(indices, np.int32)[self._draw_sub_policies(draws)].ravel()
        chance, radius, angle, coin, pick = draws.key().uniform((5, len(indices)))
        settings = [(step.p, step.magnitude, step.magnitude_std, step.magnitude_max) for step in self._all]
        p, mean, std, most = xp.asarray(settings, float)[indices].T
        normal, even = xp.sqrt(-2 * xp.log(radius)) * xp.cos(2 * math.pi * angle), xp.isinf(std)
        magnitudes = xp.clip(xp.where(even, mean * radius, mean + xp.where(even, 0, std) * normal), 0, most)
        if xp is np:
            drawn = zip(indices, magnitudes.tolist(), coin.tolist(), strict=True)
            arguments = np.array([self._all[index].argument(*rest) for index, *rest in drawn])
        else:
            arguments = along(
                jnp.asarray([step._ramp for step in self._all], float)[indices].T, magnitudes, coin
            )
        return {
            "steps": xp.where(chance < p, indices, _SKIP),
            "arguments": arguments,
            "interpolations": (pick * len(self.interpolation)).astype(np.int32),
        }

    def _draw_sub_policies(self, draws: Draws) -> Array:
        xp = draws.xp
        if self.weights is None:
            return xp.asarray([draws.integer(len(self.policy)) for _ in range(self.count)], np.int32)
        # The earliest of exponential clocks, each at its weight's rate, are a draw without replacement.
        with np.errstate(divide="ignore"):
            times = -xp.log(draws.key().uniform((len(self.policy),))) / np.array(self.weights, np.float32)
        return xp.argsort(times)[: self.count]

    def _image(self, image: Picture, params: Params) -> Picture:
        if isinstance(image, Planes) and not image.pillow:
            if image.dtype != np.uint8:
                raise TypeError(
                    f"PolicyAugment takes uint8 images, but got {image.dtype}. Put it before ToTensor."
                )
            return image.replace(F.as_tensor(self._image(Planes(image.data, pillow=True), params)).data)
        rows = [params[name] for name in ("steps", "arguments", "interpolations")]
        if namespace(*jax.tree.leaves(rows)) is not np:
            return self._run_traced(before_branches(image), *map(jnp.asarray, rows))
        for index, argument, pick in zip(*rows, strict=True):
            if index != _SKIP:
                image = self._all[index].apply(image, float(argument), self.interpolation[pick], self.fill)
        return image

    def _run_traced(self, planes: Planes, indices: Array, arguments: Array, picks: Array) -> Planes:
        # Steps that differ only in their numbers share a branch, since each branch is compiled anew.
        branches: dict[Any, Callable[..., Picture]] = {None: lambda planes, *_: planes}
        table = np.zeros((len(self._all) + 1, len(self.interpolation)), np.int32)
        for index, step in enumerate(self._all):
            for pick, interpolation in enumerate(self.interpolation):
                name, branch = self._branch(step, interpolation)
                branches.setdefault(name, branch)
                table[index, pick] = list(branches).index(name)
        factors = jnp.asarray([step._line_factors(F.size_of(planes)) for step in self._all], np.float32)

        def run(planes: Planes, row: tuple[Array, Array, Array]) -> tuple[Planes, None]:
            return jax.lax.switch(row[0], list(branches.values()), planes, *row[1:]), None

        # A skipped step reads the table's last row, whose branch does nothing.
        rows = jnp.asarray(table)[indices, picks], arguments.astype(np.float32), factors[indices]
        return jax.lax.scan(run, planes, rows)[0]

    def _branch(self, step: PolicyStep, interpolation: str) -> tuple[Any, Callable[..., Picture]]:
        """What tells the step's branch from others, and that branch."""
        down = step._operation in DOWN

        def move_lines(planes: Planes, argument: Scalar, factors: Array) -> Picture:
            slope, shift = factors * argument
            return shift_image(planes, down, slope, shift, interpolation, self.fill)

        if down or step._operation in ACROSS:
            return (down, interpolation), move_lines
        return (
            (step._operation, step.is_warp and interpolation),
            lambda planes, argument, _: step.apply(planes, argument, interpolation, self.fill),
        )

    def _apply(self, sample: Mapping[str, Any], params: Params) -> dict[str, Any]:
        if len(sample) > 1 and any(step.is_warp for step in self._all):
            self._check_roles_given(sample)
        return super()._apply(sample, params)

    def _other(self, name: str, role: Role, sample: Mapping[str, Any], params: Params) -> Any:
        if any(step.is_warp for step in self._all):
            raise TypeError(
                f"PolicyAugment warps only images, and would leave the sample's {role} behind. Use "
                "RandAugment or AutoAugment, which move them, or give that field the role 'other' "
                "with roles=..."
            )
        return sample[name]
