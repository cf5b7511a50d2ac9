"""torchvision's `transforms.autoaugment`: the v1 transforms that draw from a set of operations."""

from datarax_compat.transforms import _builtin, _core

AutoAugmentPolicy = _builtin.policies.AutoAugmentPolicy
AutoAugment = _builtin.policies.AutoAugmentV1
RandAugment = _builtin.policies.RandAugmentV1
TrivialAugmentWide = _builtin.policies.TrivialAugmentWideV1
AugMix = _builtin.policies.AugMixV1

_core.exports.publish(__name__)
