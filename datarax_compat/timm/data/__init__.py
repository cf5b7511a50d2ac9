"""The transforms and the Mixup of `timm.data`, under the same module names."""

# Each module lists its public names once, in its own `__all__`.
# ruff: noqa: F403
from datarax_compat.timm.data import (
    auto_augment,
    constants,
    mixup,
    random_erasing,
    transforms,
    transforms_factory,
)
from datarax_compat.timm.data.auto_augment import *
from datarax_compat.timm.data.constants import *
from datarax_compat.timm.data.mixup import *
from datarax_compat.timm.data.random_erasing import *
from datarax_compat.timm.data.transforms import *
from datarax_compat.timm.data.transforms_factory import *

__all__ = ["auto_augment", "constants", "mixup", "random_erasing", "transforms", "transforms_factory"]
__all__ += auto_augment.__all__
__all__ += constants.__all__
__all__ += mixup.__all__
__all__ += random_erasing.__all__
__all__ += transforms.__all__
__all__ += transforms_factory.__all__
