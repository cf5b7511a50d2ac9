"""The private modules of release 0.1, which now lead to the families in `_builtin`.

Its pickles name them, and those under `v2` are private modules of torchvision's too, which users import from.
"""

import functools
import inspect
import sys
from types import ModuleType
from typing import Any

from datarax_compat.transforms import _builtin
from datarax_compat.transforms._core import interpolation, shapes

_V1_PATHS = {
    "_families": "augmix bridge color containers conversions crops elastic pixels policies resizes "
    "tone warps",
    "_ops": "convert interpolation",
    "functional": "_color _convert _geometry _warps",
}
_V2_PATHS = {
    "v2": "_annotations _bridge _color _containers _conversions _crops _detection _mixing _pixels _policies "
    "_resizes _tone _warps",
    "v2.functional": "_boxes _keypoints _misc _pixels",
}


def _find(version: str, name: str) -> Any:
    homes = [interpolation, shapes, *filter(inspect.ismodule, vars(_builtin).values())]
    for candidate in (name + version.upper(), f"{name}_{version}", name):
        for home in homes:
            if candidate in vars(home) and not name.startswith("__"):
                return vars(home)[candidate]
    raise AttributeError(f"The {version} transforms have no {name!r}.")


def _add(path: str, version: str) -> None:
    module = ModuleType(f"{__package__}.{path}")
    vars(module)["__getattr__"] = functools.partial(_find, version)
    sys.modules[module.__name__] = module


def install() -> None:
    """Put the old paths in `sys.modules`, where the import of a pickle's module finds them."""
    for version, paths in (("v1", _V1_PATHS), ("v2", _V2_PATHS)):
        for package, names in paths.items():
            if package.startswith("_"):
                _add(package, version)
            for name in names.split():
                _add(f"{package}.{name}", version)
