"""torchvision's v1 transforms, which take one image: PIL, Tensor or jax.Array. `v2` takes whole samples."""

# ruff: noqa: F403
from datarax_compat._chains import read_torchvision_with as _read_torchvision_with
from datarax_compat.transforms import _builtin, _core, _pickled_paths
from datarax_compat.transforms import autoaugment as autoaugment
from datarax_compat.transforms import functional as functional
from datarax_compat.transforms import transforms as transforms
from datarax_compat.transforms.autoaugment import *
from datarax_compat.transforms.transforms import *

from_native = _builtin.bridge.from_native_v1

_core.exports.publish(__name__, "functional")
_pickled_paths.install()


def _from_torchvision_on_first_use(transform: object) -> object:
    # That module needs both versions of the transforms, which need this one.
    from datarax_compat.transforms._from_torchvision import from_torchvision

    return from_torchvision(transform)


_read_torchvision_with(_from_torchvision_on_first_use)
