"""Conversions between the values that users pass and those that `native` takes."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import numpy as np
import PIL.Image

from datarax_compat._tensor import OwnTensor, Tensor, as_numpy, is_torch_tensor
from datarax_compat._tensor.forms import overwrite_later
from datarax_compat.tv_tensors import BoundingBoxFormat, TVTensor
from datarax_compat.tv_tensors._coordinates import box_format
from datarax_compat.tv_tensors._foreign import is_foreign
from native._core.eager import is_eager
from native._pipeline import pending
from native.functional import Picture, Planes
from native.kernels import Array, standard_promotion

Value: TypeAlias = Any
"""A PIL image, or a tensor: a Tensor, a torch tensor or a `jax.Array`."""
Fill: TypeAlias = float | list[float] | tuple[float, ...] | None
OWN_LEAVES = (OwnTensor, PIL.Image.Image, int, str)
"""Most of a sample's values. Each transform asks what they are, which for other classes takes longer."""
_PLAIN = frozenset({int, float, str, type(None)})


def is_tensor(value: object) -> bool:
    """Whether a transform treats `value` as torchvision treats a tensor. A NumPy array is not one."""
    if isinstance(value, OWN_LEAVES):
        return isinstance(value, OwnTensor)
    return isinstance(value, jax.Array) or is_torch_tensor(value)


def array_of(value: Any, name: str = "The input") -> Array:
    """A tensor's data, with no copy. A `jax.Array` stays one."""
    if isinstance(value, OwnTensor):
        return value._array
    if not is_tensor(value):
        hint = (
            " Convert it with ToTensor or ToImage." if isinstance(value, PIL.Image.Image | np.ndarray) else ""
        )
        raise TypeError(f"{name} must be a tensor, but got {type(value).__name__}.{hint}")
    return value if isinstance(value, jax.Array) else as_numpy(value)


def to_python(value: Any) -> Any:
    """An argument with its tensors as Python numbers and lists. What is traced stays so."""
    if type(value) in _PLAIN or isinstance(value, (int, float, str)):
        return value
    if isinstance(value, (list, tuple)):
        return [item if type(item) in _PLAIN else to_python(item) for item in value]
    if isinstance(value, jax.core.Tracer) or not hasattr(value, "tolist"):
        return value
    return value.tolist()


def refuse_channels_last(shape: tuple[int, ...]) -> None:
    """A transform would take such a batch's rows for channels, and its colours for columns."""
    if 0 < shape[-1] <= 4 < min(shape[-3:-1]):
        raise ValueError(
            f"A transform takes images as (..., C, H, W), but {shape} has its channels last. Write "
            'transform.to_native(channels_last=True)({"image": images}), which takes that layout, or apply '
            "the transform in the dataset or the collate_fn."
        )


def to_picture(value: Value) -> Picture:
    """A PIL image as it is, and a tensor `(..., C, H, W)` or `(H, W)` as `Planes` over the same memory."""
    if isinstance(value, PIL.Image.Image):
        return value
    if not (isinstance(value, OwnTensor) or is_tensor(value)):
        hint = " Convert it with ToTensor, ToImage or ToPILImage." if isinstance(value, np.ndarray) else ""
        raise TypeError(f"An image must be a PIL image or a tensor, but got {type(value).__name__}.{hint}")
    data = array_of(value)
    if data.ndim < 2:
        raise TypeError(f"An image has the shape (..., C, H, W) or (H, W), but got {data.shape}.")
    if data.ndim > 3 or (data.ndim == 3 and not isinstance(data, np.ndarray)):
        refuse_channels_last(data.shape)
    return Planes(data) if data.ndim > 2 else Planes(data[None], layout="HW")


def picture_like(picture: Picture, original: Value, share: bool = False) -> Value:
    """`picture` as the kind of value that `original` is. A tv_tensor keeps its class.

    A Tensor is writable, and unless `share` is set it is C-contiguous and in memory of its own.
    """
    if isinstance(picture, PIL.Image.Image):
        return picture
    flat = picture.layout == "HW"
    return tensor_like(picture.array if flat else picture.data, original, share)


def tensor_like(data: Array, original: Value, share: bool = False) -> Value:
    """As `picture_like`, for an array of any shape."""
    if not isinstance(original, OwnTensor) and isinstance(original, jax.Array):
        return data
    source, data = as_numpy(original), np.asarray(data)
    if share and data is source and isinstance(original, OwnTensor):
        return original
    viewed = np.may_share_memory(data, source)
    if not (viewed and share) and (viewed or not (data.flags.c_contiguous and data.flags.writeable)):
        data = data.copy()
    result = Tensor._wrap(data)
    return original.wrap(result, original) if isinstance(original, TVTensor) else result


def unwrapped(value: Value) -> Value:
    """A tv_tensor as a plain Tensor, and any other value as it is."""
    return value.as_subclass(Tensor) if isinstance(value, TVTensor) else value


def unwrapped_unless_grey(value: Value) -> Value:
    """For v1's functions that give a grey tensor back as it is, and so with its class."""
    return value if isinstance(value, TVTensor) and value.shape[-3:-2] == (1,) else unwrapped(value)


def check_axes(value: Value, too_few: type[Exception], too_many: type[Exception] | None = None) -> Value:
    """`unwrapped(value)`. A tensor of 2 axes raises `too_few`, and one beyond 4 axes `too_many`."""
    if not isinstance(value, PIL.Image.Image) and is_tensor(value):
        if value.ndim == 2:
            raise too_few(f"The image needs a channel axis, but is {tuple(value.shape)}. Pass image[None].")
        if too_many and value.ndim > 4:
            raise too_many(f"v1 takes (C, H, W) or (N, C, H, W) here, but got {tuple(value.shape)}. Use v2.")
    return unwrapped(value)


def later(record: Callable[..., Any], value: Value, *args: Any, **options: Any) -> Value | None:
    """`record(value's data, ...)` as a pending tensor of `value`'s kind, or None if it has to run at once."""
    if isinstance(value, OwnTensor):
        values = record(value._pending or value._array, *args, **options)
    else:
        values = record(as_numpy(value), *args, **options) if is_torch_tensor(value) else None
    if values is None:
        return None
    result = Tensor._wrap(values)
    return value.wrap(result, value) if isinstance(value, TVTensor) else result


def on_array(function: Callable[..., Array], value: Value, *args: Any, **options: Any) -> Array:
    """`function(array, *args)`. A `jax.Array` gets it whatever the user's rules of promotion and mesh are."""
    if isinstance(value, OwnTensor) or not isinstance(value, jax.Array):
        return function(array_of(value), *args, **options)
    call: Callable[..., Array] = standard_promotion()(lambda data: function(data, *args, **options))
    if not any(rows := jax.typeof(value).sharding.spec[:1]):
        return call(value)
    # Explicit axes would have each kernel say how its results are split.
    placed: Any = value if is_eager() else jax.typeof(value)
    with (jax.set_mesh if is_eager() else jax.sharding.use_abstract_mesh)(placed.sharding.mesh):
        return jax.sharding.auto_axes(call, out_sharding=jax.sharding.PartitionSpec(*rows))(value)


def on_pixels(
    function: Callable[..., Picture], value: Value, *args: Any, share: bool = False, **options: Any
) -> Value:
    """`function(picture, *args)`, from and to the kind of `value`."""
    if isinstance(value, PIL.Image.Image):
        return function(value, *args, **options)
    if not isinstance(value, OwnTensor) and isinstance(value, jax.Array):
        return on_array(lambda data: picture_like(function(to_picture(data), *args, **options), data), value)
    if (result := later(pending.record, value, function, *args, **options)) is not None:
        return result
    return picture_like(function(to_picture(value), *args, **options), value, share)


def write_in_place(target: Value, result: Value) -> Value:
    """For `inplace=True`: `target`, now holding `result`. A PIL image or a `jax.Array` is left as it is."""
    if isinstance(target, PIL.Image.Image | jax.Array):
        return result
    if result.shape != target.shape:
        raise RuntimeError(
            f"A result of shape {tuple(result.shape)} doesn't fit into a tensor of {tuple(target.shape)}. "
            "Check the number of channels, or pass inplace=False."
        )
    if overwrite_later(target, result):
        return target
    array = as_numpy(target)
    Tensor._wrap(array).copy_(result)
    return tensor_like(array, target, share=True)


def is_pure_tensor(inpt: Any) -> bool:
    """Whether `inpt` is a Tensor, a torch tensor or a `jax.Array`, and not a tv_tensor."""
    if isinstance(inpt, OWN_LEAVES):
        return isinstance(inpt, OwnTensor) and not isinstance(inpt, TVTensor)
    return is_tensor(inpt) and not is_foreign(type(inpt))


def refuse_palette(image: Value) -> Value:
    """`image`, unless it is a PIL image whose pixels are bits or indices."""
    if isinstance(image, PIL.Image.Image) and image.mode in ("1", "P", "PA"):
        raise ValueError(f"The pixels of mode {image.mode} are not levels. Call image.convert('RGB') first.")
    return image


def warn_if_wider_than_8_bits(image: Value) -> None:
    """Call before Pillow converts `image` to an 8-bit mode, which clips wider pixels."""
    is_wide = isinstance(image, PIL.Image.Image) and image.mode[0] in "IF"
    if is_wide and np.asarray(image).max(initial=0) > 255:
        warn_of_clipping("8 bits", "Convert it to a tensor first, and scale that.")


@functools.cache
def warn_of_clipping(target: str, fix: str) -> None:
    """The cache makes it warn once."""
    warnings.warn(f"Converting an image to {target} clipped its brightest pixels. {fix}", stacklevel=4)


def format_name(format: BoundingBoxFormat) -> str:
    """The name that `native.coordinates` uses."""
    return box_format(format).name.lower()


def on_positions(function: Callable[..., Array], value: Value, *args: Any, **kwargs: Any) -> Value:
    """`function(array, *args)`, as a plain tensor of `value`'s kind and in new memory."""
    return tensor_like(on_array(function, value, *args, **kwargs), unwrapped(value))


def on_boxes(function: Callable[..., Array], boxes: Value, format: Any, *args: Any, **kwargs: Any) -> Value:
    """As `on_positions`, for a function that takes the boxes' format next."""
    return on_positions(function, boxes, format_name(format), *args, **kwargs)
