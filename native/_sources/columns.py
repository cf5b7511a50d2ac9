"""The columns of a `MemorySource`, from whatever holds them."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from PIL import Image

from native._core.fields import has_palette, with_colours
from native.host import add_context


class OnDisk:
    """An array such as h5py's or Zarr's, of which only the rows that are asked for are read."""

    def __init__(self, array: Any, name: str) -> None:
        self.shape, self.dtype = tuple(array.shape), array.dtype
        self._array, self._name = array, name

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        if not isinstance(index, np.ndarray | list):
            return self._read(index)
        rows = np.flatnonzero(index) if np.asarray(index).dtype == bool else np.asarray(index)
        # h5py takes only rows that ascend, each of them once.
        rows, indices = np.unique(np.where(rows < 0, rows + len(self), rows), return_inverse=True)
        return self._read(rows)[indices]

    def _read(self, index: Any) -> np.ndarray:
        try:
            return np.asarray(self._array[index])
        except (OSError, ValueError, RuntimeError) as error:
            add_context(error, f"in reading {self._name}. Keep its file open, or load it with np.asarray")
            raise


def columns_of(data: Any) -> Any:
    """`data`, with a NumPy array or an `OnDisk` for each leaf. Rows pair up by position, never by label."""
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        data = {name: data[name] for name in data.columns}
    elif hasattr(data, "column_names"):
        data = {name: data[name] for name in data.column_names}
    elif isinstance(data, Mapping) and jax.tree_util.all_leaves([data]):
        # Such as an HDF5 or .npz file, which JAX wouldn't look into.
        data = dict(data)
    elif isinstance(data, list) and data and isinstance(data[0], Mapping):
        data = jax.tree.map(lambda *values: list(values), *data, is_leaf=is_list)
    elif type(data) is dict:
        data = {name: list(value) if _holds_rows(name, data) else value for name, value in data.items()}
    return jax.tree.map_with_path(_column, data, is_leaf=is_list)


def palette_fields(data: Any) -> set[Any]:
    """The fields whose PIL images `columns_of` keeps as a palette's indices."""
    lists = {name: value for name, value in data.items() if is_list(value)} if type(data) is dict else {}
    if is_list(data) and data and isinstance(data[0], Mapping):
        lists = {name: [value] for name, value in data[0].items()}
    return {name for name, items in lists.items() if items and has_palette(items[0])} - {"image"}


def is_list(value: Any) -> bool:
    return isinstance(value, list)


def _holds_rows(name: Any, data: dict[Any, Any]) -> bool:
    """Whether `data[name]` is a tuple of samples, as `zip` makes, and not one of columns."""
    items = data[name]
    if type(items) is not tuple or not items:
        return False
    if _length(items[0]) is None:
        return True
    # Another tuple of arrays is as doubtful as this one, and so says nothing of the number of samples.
    sure = [value for value in data.values() if type(value) is not tuple or not all(map(_length, value))]
    if len(items) not in (_length(value) for value in sure if not isinstance(value, Mapping)):
        return False
    if all(_length(item) == len(items) for item in items):
        raise ValueError(
            f"data[{name!r}] is a tuple of {len(items)} arrays of length {len(items)}, so they could be "
            "samples or columns. Make it a list if they are samples, or a dict if they are columns."
        )
    return True


def _length(value: Any) -> int | None:
    is_scalar = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
    return len(value) if hasattr(value, "__len__") and not is_scalar else None


def _is_on_disk(value: Any) -> bool:
    """Whether it is an array that can be made a NumPy array, but only by reading it."""
    if isinstance(value, jax.Array) or hasattr(value, "__array_interface__") or hasattr(value, "iloc"):
        return False
    is_array = hasattr(value, "__array__") and isinstance(getattr(value, "dtype", None), np.dtype)
    return is_array and len(getattr(value, "shape", ())) > 0


def _column(path: Any, value: Any) -> np.ndarray | OnDisk:
    name = f"data{jax.tree_util.keystr(path)}"
    if _is_on_disk(value):
        return OnDisk(value, name)
    if hasattr(value, "iloc") and value.ndim == 1 and value.dtype == object:
        value = value.tolist()
    if hasattr(value, "to_pylist") and np.asarray(value[:1]).dtype == object:
        value = value.to_pylist()
    if isinstance(value, list) and value and isinstance(value[0], bytes):
        # An array of bytes would drop each item's trailing zeros.
        return np.array(value, object)
    if isinstance(value, list) and value and isinstance(value[0], Image.Image):
        value = [with_colours(item, is_image=name == "data['image']") for item in value]
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(
            f"{name} holds items of different shapes. Pad them to one shape, or use a list of samples as the "
            "pipeline's source, with a stage that resizes."
        ) from error
