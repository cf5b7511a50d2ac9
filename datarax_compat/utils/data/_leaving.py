"""A collated batch on its way out of the loader, where tensors become `jax.Array`s."""

import copy
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import native
from datarax_compat._chains import Output, is_pending
from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor
from datarax_compat.utils.data._nested import items_of, leaves, with_items
from native.host import BufferPool

_MASK_FIELD = "valid"


def _is_tensor(value: object) -> bool:
    return isinstance(value, Tensor) or is_torch_tensor(value)


class Exit:
    """A tensor of 4 axes counts as a batch of images, which are what `channels_last` and `dtype` change."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._pool = BufferPool()
        self.splits: dict[native.SplitOperator, None] = {}
        """Those that have finished a batch."""

    def __call__(self, batch: Any, private: bool) -> Any:
        """`private` says that no code of the user's holds the batch's memory, so that JAX may alias it."""
        sharding = self._output.sharding
        if sharding is not None and not sharding.is_fully_addressable:
            _check_stacked(batch)
        return self._convert(batch, "batch", private)

    def _convert(self, value: Any, name: str, private: bool) -> Any:
        if is_pending(value) and value.ndim == 4:
            self.splits[value._tail.split(self._output)] = None
            return value._to_jax(self._output)
        if is_pending(value) and value.ndim > 4 and (sharding := self._output.sharding) is not None:
            # Several views of each sample, which would otherwise all be finished on one device.
            output = Output(sharding=sharding)
            self.splits[value._tail.split(output)] = None
            views = value._tail.finish_batch(value._pixels, value._words, output)
            return jax.device_put(views.reshape(-1, *value._lead[1:], *views.shape[1:]), sharding)
        if _is_tensor(value):
            return self._array(as_numpy(value), name, private)
        if (items := items_of(value)) is not None:
            return with_items(
                value, [self._convert(item, f"{name}[{key!r}]", private) for key, item in items]
            )
        if not any(map(_is_tensor, getattr(value, "__dict__", {}).values())):
            return value
        clone = copy.copy(value)
        vars(clone).update(self._convert(dict(vars(value)), f"vars({name})", private))
        return clone

    def _array(self, array: np.ndarray, name: str, private: bool) -> jax.Array:
        dtype = array.dtype
        if array.ndim == 4:
            array = array.transpose(0, 2, 3, 1) if self._output.channels_last else array
            dtype = self._output.dtype if self._output.dtype is not None and dtype.kind == "f" else dtype
        if not (private and array.flags.c_contiguous and dtype == array.dtype):
            own = self._pool.take(array.shape, dtype)
            own[...] = array
            array = own
        return native.to_device(array, name, self._output.sharding if array.ndim else None)


def _check_stacked(batch: Any) -> None:
    """A tensor whose length depends on the samples would get another global shape in each process."""
    # A pending stack works out its whole shape by finishing an image.
    shapes = [(is_pending(leaf) and leaf._lead) or leaf.shape for leaf in leaves(batch) if _is_tensor(leaf)]
    if len(lengths := sorted({shape[0] for shape in shapes if shape})) > 1:
        raise ValueError(
            "Across processes, every tensor of a batch must have the samples along its first axis, but their "
            f"lengths are {lengths}. Pad the samples to a fixed shape, and stack them."
        )


def check_options_apply(batch: Any, output: Output) -> None:
    images = [leaf for leaf in leaves(batch) if isinstance(leaf, jax.Array) and leaf.ndim == 4]
    if output.channels_last and not images:
        raise ValueError(
            "channels_last=True changes tensors of shape (N, C, H, W), but the batch has none. "
            "End the transform with ToTensor(), or leave the option out."
        )
    if output.dtype is not None and not any(jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in images):
        raise ValueError(
            f"dtype={output.dtype} changes float tensors of shape (N, C, H, W), but the batch has none. "
            "End the transform with ToTensor(), or leave the option out."
        )


def with_mask(batch: Any, mask: jax.Array) -> Any:
    """The batch with one more item: the last of a list, or a dict's "valid"."""
    if not isinstance(batch, Mapping):
        return [*batch, mask] if isinstance(batch, list | tuple) else [batch, mask]
    if _MASK_FIELD in batch:
        raise ValueError(
            f"pad_last=True adds the field {_MASK_FIELD!r}, which the samples have. Rename theirs."
        )
    return {**batch, _MASK_FIELD: mask}
