"""Turning a collated batch's tensors into `jax.Array`s, or another kind, as it leaves the loader."""

import copy
import enum
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import native
from datarax_compat._chains import Output
from datarax_compat._tensor import OwnTensor, Tensor, as_numpy, data_of, is_torch_tensor, pending_of
from datarax_compat._tensor.core import wrap
from datarax_compat.tv_tensors._channels import Channels
from datarax_compat.tv_tensors._foreign import adopt
from datarax_compat.utils.data._loader.messages import Loaded
from datarax_compat.utils.data._loader.nested import items_of, leaves, with_items
from datarax_compat.utils.data._loader.output import kinds
from datarax_compat.utils.data._loader.output.layout import channels_of, output_for
from datarax_compat.utils.data.dataset import Dataset
from native._pipeline import pending
from native._pipeline.pending import Tails
from native._pipeline.processes import Processes
from native._pipeline.workspace import workspace

_PLAIN = frozenset({int, float, bool, str, bytes, type(None), np.ndarray})
_OPAQUE = (
    type,
    types.FunctionType,
    types.MethodType,
    types.ModuleType,
    enum.Enum,
    jax.Array,
    np.ndarray,
    range,
    Dataset,
)
"""Objects whose attributes are no part of a batch."""


def _is_tensor(value: object) -> bool:
    return isinstance(value, Tensor) or is_torch_tensor(value)


class _Conversion(NamedTuple):
    """What the conversions of one batch's tensors share."""

    private: bool
    clones: dict[int, Any]
    has_planar_images: Callable[[], bool]


def _has_planar_images(batch: Any) -> bool:
    return any(channels_of(leaf) is Channels.FIRST for leaf in leaves(batch))


class BatchToDevice:
    """Converts a collated batch's tensors to the `kind` that `return_tensors` names, wherever they lie in it.

    `channels_last` and `dtype` change only the tensors that hold images.

    Attributes:
        tails: the programs that finish its pending stacks.
    """

    def __init__(self, output: Output, kind: str) -> None:
        self._output = output
        self._kind = kind
        self.tails = Tails()
        self._image_dtypes: set[np.dtype] | None = None
        """Those of the images that it has converted, or None before its first batch."""

    def __call__(self, batch: Any, private: bool) -> Any:
        """`private` says that no code of the user's holds the batch's memory, so that JAX may alias it."""
        if Processes(self._output.sharding).are_several:
            _check_stacked(batch)
        self._image_dtypes = self._image_dtypes or set()
        return self._convert(
            batch, "batch", _Conversion(private, {}, functools.partial(_has_planar_images, batch))
        )

    def beside_images(self, targets: Any) -> Any:
        """The collated targets of a batch whose images the engine has finished."""
        return self._convert(targets, "batch[1]", _Conversion(True, {}, lambda: True))

    def check_options_apply(self, batch: Any) -> None:
        """Refuse an option that has changed nothing in the loader's first batch."""
        dtypes, output = self._image_dtypes, self._output
        if dtypes is None:
            dtypes = {leaf.dtype for leaf in leaves(batch) if isinstance(leaf, jax.Array) and leaf.ndim == 4}
        fix = "End the transform with ToTensor(), wrap them in tv_tensors.Image, or leave the option out."
        if output.channels_last and not dtypes:
            raise ValueError(
                f"channels_last=True changes images of shape (N, C, H, W), but the batch has none. {fix}"
            )
        if output.dtype is not None and not any(jnp.issubdtype(dtype, jnp.floating) for dtype in dtypes):
            raise ValueError(
                f"dtype={output.dtype} changes float images (N, C, H, W), but the batch has none. {fix}"
            )

    def _note_images(self, images: Any) -> None:
        self._image_dtypes = {images.dtype, *(self._image_dtypes or ())}

    def finish(self, loaded: Loaded, private: bool) -> Loaded:
        """With its batch converted, or with the error that this ends in."""
        if loaded.error is not None or loaded.is_empty:
            return loaded
        try:
            return loaded._replace(batch=self(loaded.batch, private))
        except Exception as error:
            return loaded._replace(error=error)

    def _convert(self, value: Any, name: str, conversion: _Conversion) -> Any:
        if _is_tensor(value):
            output = None
            if self._output.channels_last or self._output.dtype is not None:
                output = output_for(value, name, self._output, conversion.has_planar_images)
            if self._kind != "jax":
                return self._on_host(value, output)
            if (images := self._finish(value, output)) is not None:
                return images
            array = self._laid_out(as_numpy(value), conversion.private, output)
            return native.to_device(array, name, self._output.sharding if array.ndim else None)
        clones = conversion.clones
        if id(value) in clones:
            return clones[id(value)]
        if not isinstance(value, range) and (items := items_of(value)) is not None:
            converted = [self._convert(item, f"{name}[{key!r}]", conversion) for key, item in items]
            return with_items(value, converted)
        if not _holds_tensor(value):
            return value
        clone = clones[id(value)] = copy.copy(value)
        for attribute, item in _attributes(value):
            if _holds_tensor(item):
                item = self._convert(item, f"{name}.{attribute}", conversion)
                # This also sets the fields of a frozen dataclass.
                object.__setattr__(clone, attribute, item)
        return clone

    def _on_host(self, tensor: Any, output: Output | None) -> Any:
        """As NumPy's or torch's. Like torch's loader, it copies nothing that no option changes."""
        if output is None and self._kind == "pt" and is_torch_tensor(tensor):
            return tensor
        tensor = adopt(tensor)
        # A program would give 32 bits for 64.
        if data_of(tensor).dtype.itemsize < 8 and (images := self._finish(tensor, output)) is not None:
            array = kinds.writable(images)
        else:
            array = as_numpy(tensor) if output is None else self._laid_out(as_numpy(tensor), True, output)
        return kinds.from_tensor(
            tensor._like(array) if isinstance(tensor, OwnTensor) else wrap(array), self._kind
        )

    def _finish(self, tensor: Any, output: Output | None) -> jax.Array | None:
        """A pending stack's values, or None if the host is to give them. `output` is None for no images."""
        if type(later := pending_of(tensor)) is not pending.PendingBatch or later.stack is None:
            return None
        stack, sharding = later.stack, self._output.sharding
        # A collate function mixes this process's samples, where a program would mix those of all.
        if stack.mix is not None and Processes(sharding).are_several:
            return None
        images = self.tails.finish(stack, *(output or Output(sharding=sharding)))
        if images is not None and output is not None:
            self._note_images(images)
        return images

    def _laid_out(self, array: np.ndarray, private: bool, output: Output | None) -> np.ndarray:
        dtype = array.dtype
        if output is not None:
            self._note_images(array)
            array = np.moveaxis(array, -3, -1) if output.channels_last else array
            is_float = jnp.issubdtype(dtype, jnp.floating)
            dtype = output.dtype if output.dtype is not None and is_float else dtype
        if not (private and array.flags.c_contiguous and dtype == array.dtype):
            own = workspace().buffers.take(array.shape, dtype)
            own[...] = array
            return own
        return array


def _attributes(value: Any) -> Iterator[tuple[str, Any]]:
    """An object's attributes, in its dict and in its slots."""
    if isinstance(value, _OPAQUE):
        return
    yield from getattr(value, "__dict__", {}).items()
    for cls in type(value).__mro__:
        for name, slot in vars(cls).items() if "__slots__" in vars(cls) else ():
            if isinstance(slot, types.MemberDescriptorType) and hasattr(value, name):
                yield name, getattr(value, name)


def _holds_tensor(root: Any) -> bool:
    # The values are kept, so that no id is used twice.
    seen: dict[int, Any] = {}
    waiting = [root]
    while waiting:
        value = waiting.pop()
        if type(value) in _PLAIN or id(value) in seen:
            continue
        if _is_tensor(value):
            return True
        seen[id(value)] = value
        items = None if isinstance(value, _OPAQUE) else items_of(value)
        waiting.extend(item for _, item in items or _attributes(value))
    return False


def _check_stacked(batch: Any) -> None:
    """A tensor whose length depends on the samples would get another global shape in each process."""
    shapes = [leaf.shape for leaf in leaves(batch) if _is_tensor(leaf)]
    if len(lengths := sorted({shape[0] for shape in shapes if shape})) > 1:
        raise ValueError(
            "Across processes, every tensor of a batch must have the samples along its first axis, but their "
            f"lengths are {lengths}. Pad the samples to a fixed shape, and stack them."
        )
