"""torchvision's `transforms.autoaugment`: the v1 transforms that draw from a set of operations."""

from datarax_compat.transforms._families.augmix import AugMix
from datarax_compat.transforms._families.policies import (
    AutoAugment,
    AutoAugmentPolicy,
    RandAugment,
    TrivialAugmentWide,
)

__all__ = ["AugMix", "AutoAugment", "AutoAugmentPolicy", "RandAugment", "TrivialAugmentWide"]
