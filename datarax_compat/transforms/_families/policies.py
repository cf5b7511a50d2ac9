"""The AutoAugment family. v1 and v2 have the same operations, but draw their signs differently."""

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

import native
from datarax_compat._chains import Kind, Untraceable
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor
from datarax_compat.transforms import functional as F
from datarax_compat.transforms._families import checks
from datarax_compat.transforms._families.base import Body
from datarax_compat.transforms._ops.interpolation import Interpolation
from datarax_compat.transforms._ops.values import like, to_picture
from datarax_compat.transforms.functional import InterpolationMode
from native.functional import AUGMENT_POLICIES, augment, augment_magnitudes

Table: TypeAlias = Mapping[str, tuple[Callable[[], Any], bool]]
"""For each operation: what gives its magnitudes, or None, and whether they are negated half of the time."""


class AutoAugmentPolicy(enum.Enum):
    """The data set on which a policy was learnt."""

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


class Augmenting(Body):
    _reads_boxes = True
    _space: ClassVar[str]

    def __init__(self, interpolation: Interpolation, fill: Any) -> None:
        self.interpolation = self._checked_interpolation(interpolation, warp=True)
        self.fill = self._checked_fill(fill)

    def _sampling(self, kind: Kind) -> dict[str, Any]:
        return {"interpolation": self._warp_interpolation(kind), "fill": self._fill_for(kind)}

    def _augmentation_space(self, num_bins: int, image_size: tuple[int, int]) -> dict[str, tuple[Any, bool]]:
        # Users' subclasses override this, under torchvision's name and in its form, to change the operations.
        return {
            name: (Tensor._wrap(np.array(values or 0.0, np.float32)), signed)
            for name, (values, signed) in augment_magnitudes(self._space, num_bins, image_size).items()
        }

    def _table(self, image: Any, bins: int) -> Table:
        _, rows, columns = F.get_dimensions(image)
        return _plain_table(self._augmentation_space(bins, (rows, columns)))

    def _draw_negation(self) -> bool:
        return stream().randint(0, 2) == 1

    def _step(self, image: Any, name: str, magnitude: float) -> Any:
        # v1 refuses these three on float tensors, as its functions do.
        if name == "Equalize":
            return F.equalize(image)
        if name == "Posterize":
            return F.posterize(image, int(magnitude))
        if name == "Solarize":
            return F.solarize(image, magnitude)
        return self._native_step(image, name, magnitude, self.fill)

    def _native_step(self, image: Any, name: str, magnitude: float, fill: Any) -> Any:
        return like(augment(to_picture(image), name, magnitude, self._native_interpolation(), fill), image)

    def _signed_step(self, image: Any, table: Table, name: str, level: int | range) -> Any:
        """The operation at the bin `level`, or at one drawn from that range, and with a random sign."""
        magnitudes, signed = table[name]
        if (values := magnitudes()) is None:
            return self._step(image, name, 0.0)
        magnitude = float(values[stream().randint(0, len(level)) if isinstance(level, range) else level])
        return self._step(image, name, -magnitude if signed and self._draw_negation() else magnitude)

    def _random_step(self, image: Any, table: Table, level: int | range) -> Any:
        return self._signed_step(image, table, list(table)[stream().randint(0, len(table))], level)

    def _augment(self, image: Any) -> Any:
        raise NotImplementedError


def _plain_table(space: Mapping[str, tuple[Any, bool]]) -> Table:
    return {
        name: (lambda values=values: values if values.ndim else None, signed)
        for name, (values, signed) in space.items()
    }


class AutoAugmentBody(Augmenting):
    _space = "AutoAugment"

    def __init__(self, policy: AutoAugmentPolicy, interpolation: Interpolation, fill: Any) -> None:
        super().__init__(interpolation, fill)
        self.policy = policy

    def _get_policies(self, policy: AutoAugmentPolicy) -> list[Any]:
        # torchvision's own enum passes too.
        if not (isinstance(policy, enum.Enum) and policy.value in AUGMENT_POLICIES):
            raise ValueError(
                f"policy must be one of {[str(p) for p in AutoAugmentPolicy]}, but got {policy!r}."
            )
        return list(AUGMENT_POLICIES[policy.value])

    @staticmethod
    def get_params(transform_num: int) -> tuple[int, Tensor, Tensor]:
        """Draw the index of a pair of steps, and for each step a number in [0, 1) and a sign, 0 or 1."""
        draws = stream()
        return (
            draws.randint(0, transform_num),
            Tensor._wrap(draws.uniforms(2)),
            Tensor._wrap(draws.integers(0, 2, 2)),
        )

    def _operator_for(self, policies: Sequence[Any], kind: Kind) -> native.Operator:
        for name, learnt in AUGMENT_POLICIES.items():
            if tuple(policies) == learnt:
                return native.AutoAugment(name, **self._sampling(kind))
        raise Untraceable("its policies are the user's own")


class AutoAugment(AutoAugmentBody):
    """Run one of a learnt policy's 25 pairs of operations. A tensor must be uint8."""

    _needs_uint8 = True
    _shown = "policy={policy}, fill={fill}"

    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: InterpolationMode | int = InterpolationMode.NEAREST,
        fill: Any = None,
    ) -> None:
        super().__init__(policy, interpolation, fill)
        self.policies = self._get_policies(policy)

    def forward(self, img: Any) -> Any:
        table = self._table(img, 10)
        index, rolls, signs = self.get_params(len(self.policies))
        for place, (name, chance, level) in enumerate(self.policies[index]):
            if float(rolls[place]) <= chance:
                magnitudes, signed = table[name]
                magnitude = 0.0 if level is None else float(magnitudes()[level])
                img = self._step(img, name, -magnitude if signed and not signs[place] else magnitude)
        return img

    def _operator(self, kind: Kind) -> native.Operator:
        return self._operator_for(self.policies, kind)


class RandAugmentBody(Augmenting):
    _space = "RandAugment"
    _shown = (
        "num_ops={num_ops}, magnitude={magnitude}, num_magnitude_bins={num_magnitude_bins}, "
        "interpolation={interpolation}, fill={fill}"
    )

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Any = None,
    ) -> None:
        super().__init__(interpolation, fill)
        if not checks.is_integer(num_ops):
            raise TypeError(f"num_ops must be an integer, but got {num_ops!r}.")
        if not (checks.is_integer(magnitude) and -num_magnitude_bins <= magnitude < num_magnitude_bins):
            raise IndexError(f"magnitude must index one of {num_magnitude_bins} bins, but got {magnitude!r}.")
        self.num_ops = num_ops
        self.magnitude = magnitude
        self.num_magnitude_bins = num_magnitude_bins

    def _augment(self, image: Any) -> Any:
        table = self._table(image, self.num_magnitude_bins)
        for _ in range(self.num_ops):
            image = self._random_step(image, table, self.magnitude)
        return image

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandAugment(
            self.num_ops, self.magnitude, self.num_magnitude_bins, **self._sampling(kind)
        )


class RandAugment(RandAugmentBody):
    """Run `num_ops` random operations, each at the bin `magnitude`. A tensor must be uint8."""

    _needs_uint8 = True

    def forward(self, img: Any) -> Any:
        return self._augment(img)


class TrivialAugmentWideBody(Augmenting):
    _space = "TrivialAugmentWide"
    _shown = "num_magnitude_bins={num_magnitude_bins}, interpolation={interpolation}, fill={fill}"

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Any = None,
    ) -> None:
        super().__init__(interpolation, fill)
        self.num_magnitude_bins = checks.within("num_magnitude_bins", num_magnitude_bins, 2)

    def _augment(self, image: Any) -> Any:
        bins = self.num_magnitude_bins
        return self._random_step(image, self._table(image, bins), range(bins))

    def _operator(self, kind: Kind) -> native.Operator:
        return native.TrivialAugmentWide(self.num_magnitude_bins, **self._sampling(kind))


class TrivialAugmentWide(TrivialAugmentWideBody):
    """Run one random operation at a random magnitude. A tensor must be uint8."""

    _needs_uint8 = True

    def _augmentation_space(self, num_bins: int) -> dict[str, tuple[Any, bool]]:  # type: ignore[override]
        return super()._augmentation_space(num_bins, (0, 0))

    def _table(self, image: Any, bins: int) -> Table:
        return _plain_table(self._augmentation_space(bins))

    def forward(self, img: Any) -> Any:
        return self._augment(img)
