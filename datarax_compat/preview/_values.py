"""Any sample or batch, from this package or from torch, as plain copies that can be drawn and compared."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from PIL import Image

from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor

_MARKED = ("BoundingBoxes", "KeyPoints", "Mask")
_DEEPEST = 12


class Leaf(NamedTuple):
    """One array or plain value of a sample."""

    value: Any
    """An ndarray, or else a number, a string or None."""
    role: str = ""
    """The name of a tv_tensor that is no image, or "PIL"."""
    detail: Any = None
    """A PIL image's mode, or the format of boxes."""


Leaves: TypeAlias = dict[tuple[Any, ...], Leaf]


def leaves_of(value: Any) -> Leaves:
    """Each leaf, by the keys that lead to it."""
    return dict(_walk(value, ()))


def _walk(value: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Leaf]]:
    if isinstance(value, Image.Image):
        plain = value.mode in ("1", "L", "P", "I", "I;16", "F", "RGB")
        palette = value.getpalette() if value.mode == "P" else None
        yield path, Leaf(np.array(value if plain else value.convert("RGB")), "PIL", palette or value.mode)
    elif isinstance(value, Tensor | np.ndarray | np.generic | jax.Array) or is_torch_tensor(value):
        role = next((cls.__name__ for cls in type(value).__mro__ if cls.__name__ in _MARKED), "")
        box_format = value.format.name.lower() if role == "BoundingBoxes" else None
        array = np.array(as_numpy(value))
        if array.dtype.kind in "OSU":
            yield from _walk(array.tolist(), path)
        else:
            yield path, Leaf(array, role, box_format)
    elif value is None or type(value) in (bool, int, float, str, bytes):
        yield path, Leaf(value)
    elif len(path) < _DEEPEST and (items := _items(value)):
        for key, item in items:
            yield from _walk(item, (*path, key if isinstance(key, int | str) else repr(key)))
    else:
        text = "[]" if isinstance(value, Sequence) and not value else repr(value)
        yield path, Leaf(type(value).__name__ if " at 0x" in text else text)


def _items(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return list(enumerate(value))
    return [] if callable(value) else list(getattr(value, "__dict__", {}).items())
