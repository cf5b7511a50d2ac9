"""The AutoAugment family."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np

import native
from datarax_compat._chains import Kind
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor
from datarax_compat.transforms._families import policies as bodies
from datarax_compat.transforms._families.augmix import BASIC_OPERATIONS, AugMixBody
from datarax_compat.transforms._families.policies import AutoAugmentPolicy, Table
from datarax_compat.transforms._ops.interpolation import Interpolation
from datarax_compat.transforms.v2 import functional as F
from datarax_compat.transforms.v2._transform import Transform
from datarax_compat.transforms.v2._tree import leaves_of, rebuilt, sample_of
from datarax_compat.transforms.v2._utils import ANNOTATIONS, IMAGES, check_type
from native.functional import augment_magnitudes

Space: TypeAlias = dict[str, tuple[Callable[[int, int, int], Tensor | None], bool]]


def _magnitudes(space: str, name: str, num_bins: int, height: int, width: int) -> Tensor | None:
    values = augment_magnitudes(space, num_bins, (height, width), v2=True)[name].values
    # v2's thresholds are shares of white.
    return None if values is None else Tensor._wrap(np.divide(values, 255 if name == "Solarize" else 1))


def _space_of(space: str) -> Space:
    signs = {name: signed for name, (_, signed) in augment_magnitudes(space, 2, (1, 1)).items()}
    return {name: (functools.partial(_magnitudes, space, name), signed) for name, signed in signs.items()}


class _Augmenting(Transform, bodies.Augmenting):
    _AUGMENTATION_SPACE: ClassVar[Space]
    """Users' subclasses replace this, under torchvision's name and in its form, to change the operations."""

    def forward(self, *inputs: Any) -> Any:
        sample = sample_of(inputs)
        leaves = leaves_of(sample)
        if any(isinstance(leaf, ANNOTATIONS) for leaf in leaves):
            raise TypeError(
                f"{type(self).__name__} can't move masks, boxes or keypoints. Give it the image alone."
            )
        wanted = self._needs_transform_list(leaves)
        places = [place for place, leaf in enumerate(leaves) if wanted[place] and check_type(leaf, IMAGES)]
        if len(places) != 1:
            raise TypeError(
                f"{type(self).__name__} needs one image or video, but the sample has {len(places)}."
            )
        leaves[places[0]] = self._augment(leaves[places[0]])
        return rebuilt(sample, iter(leaves))

    def _operations(self) -> Space:
        return self._AUGMENTATION_SPACE

    def _table(self, image: Any, bins: int) -> Table:
        size = F.get_size(image)
        return {
            name: (functools.partial(magnitudes, bins, *size), signed)
            for name, (magnitudes, signed) in self._operations().items()
        }

    def _sampling(self, kind: Kind) -> dict[str, Any]:
        return super()._sampling(kind) | {"v2": True}

    def _draw_negation(self) -> bool:
        return stream().rand() <= 0.5

    def _step(self, image: Any, name: str, magnitude: float) -> Any:
        level = magnitude * 255 if name == "Solarize" else magnitude
        return self._native_step(image, name, level, self._fill_of(image))


class AutoAugment(_Augmenting, bodies.AutoAugmentBody):
    """Run one of a learnt policy's 25 pairs of operations, on the sample's one image or video."""

    _AUGMENTATION_SPACE = _space_of("AutoAugment")

    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: Interpolation = "nearest",
        fill: Any = None,
    ) -> None:
        super().__init__(policy, interpolation, fill)
        self._policies = self._get_policies(policy)

    def _augment(self, image: Any) -> Any:
        table, draws = self._table(image, 10), stream()
        for name, chance, level in self._policies[draws.randint(0, len(self._policies))]:
            if draws.rand() <= chance:
                image = self._signed_step(image, table, name, level)
        return image

    def _operator(self, kind: Kind) -> native.Operator:
        return self._operator_for(self._policies, kind)


class RandAugment(_Augmenting, bodies.RandAugmentBody):
    """Run `num_ops` random operations, each at the bin `magnitude`, on the sample's one image or video."""

    _AUGMENTATION_SPACE = _space_of("RandAugment")

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = "nearest",
        fill: Any = None,
    ) -> None:
        if not isinstance(num_ops, int) or num_ops < 0:
            raise ValueError(f"num_ops must be an integer of 0 or more, but got {num_ops!r}.")
        super().__init__(num_ops, magnitude, num_magnitude_bins, interpolation, fill)


class TrivialAugmentWide(_Augmenting, bodies.TrivialAugmentWideBody):
    """Run one random operation at a random magnitude, on the sample's one image or video."""

    _AUGMENTATION_SPACE = _space_of("TrivialAugmentWide")

    def __init__(
        self, num_magnitude_bins: int = 31, interpolation: Interpolation = "nearest", fill: Any = None
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)


class AugMix(_Augmenting, AugMixBody):
    """Blend the sample's one image or video with chains of random operations on it, as v1's `AugMix` does."""

    _AUGMENTATION_SPACE = _space_of("AugMix")
    _PARTIAL_AUGMENTATION_SPACE: ClassVar[Space] = dict(list(_AUGMENTATION_SPACE.items())[:BASIC_OPERATIONS])

    def __init__(
        self,
        severity: int = 3,
        mixture_width: int = 3,
        chain_depth: int = -1,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: Interpolation = "bilinear",
        fill: Any = None,
    ) -> None:
        super().__init__(severity, mixture_width, chain_depth, alpha, all_ops, interpolation, fill)

    def _operations(self) -> Space:
        return self._AUGMENTATION_SPACE if self.all_ops else self._PARTIAL_AUGMENTATION_SPACE

    def _fill_for(self, kind: Kind) -> Any:
        # The operations see a PIL image as a tensor.
        return super()._fill_for(Kind.TENSOR if kind is Kind.PIL else kind)
