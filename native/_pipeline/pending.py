"""Recording operations on a tensor's values, and all else that the facade needs of pending images.

Each function gives None where the work can't wait, and the caller then does it at once.
"""

import io
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from native._pipeline.canvases import PendingCanvas as PendingCanvas
from native._pipeline.canvases import canvas_of as canvas_of
from native._pipeline.keyed import KeyedGraph as KeyedGraph
from native._pipeline.keyed import Rounding as Rounding
from native._pipeline.keyed import keyed_step
from native._pipeline.pending_arrays import CHW, Data, Memory
from native._pipeline.pending_arrays import PendingArray as PendingArray
from native._pipeline.pending_arrays import PendingBatch as PendingBatch
from native._pipeline.stacks import Mix as Mix
from native._pipeline.stacks import PendingStack
from native._pipeline.tails import Tails as Tails
from native.functional import crop
from native.functional._lookups import converted, normalized
from native.functional._recording import Form, is_worth_a_copy, pending_of_pillow, step_for
from native.functional._steps import Erase
from native.host._decode_bytes import pending_planes
from native.host._lazy import face_of, pending_behind
from native.host._lazy import lazy_images as lazy_images
from native.host._pending.deferral import DECODING as DECODING
from native.host._pending.deferral import current
from native.host._pending.image import UINT8, Crop, PendingImage, Step
from native.host._pending.joining import with_step
from native.host._pending.outlines import masks_of
from native.host._pending.sources import MOST_SMALL_AREA, copy_of
from native.host._pending.steps import framed, split_lookup


def may_wait() -> bool:
    """Whether this thread is loading a batch, so that operations on images are recorded."""
    return current() is not None


def _form_of(data: Data) -> Form | None:
    """Of one image, or of each in a pending stack."""
    if current() is None or (len(data.shape) != 3 and type(data) is not PendingBatch) or 0 in data.shape:
        return None
    if (isinstance(data, PendingArray) and data.axes != CHW) or isinstance(data, PendingCanvas):
        return None
    return Form((data.shape[-2], data.shape[-1], data.shape[-3]), data.dtype, False)


def _image_of(data: Any, may_copy: bool) -> PendingImage | None:
    """For `(C, H, W)` data. Values that exist are copied, since their owner may change them."""
    image = data.image() if type(data) is PendingArray else None
    if image is not None or not may_copy:
        return image
    values = _values_of(data)
    return PendingImage(values.copy("C" if 0 in values.strides else "K").transpose(1, 2, 0))


def _array_of(image: PendingImage | None) -> PendingArray | None:
    return None if image is None else PendingArray(Memory(image))


def record(data: Data, function: Callable[..., Any], *arguments: Any, **options: Any) -> Data | None:
    """`function(image, ...)` of `native.functional`. As in torch, a crop inside the image is a view."""
    is_plane = len(data.shape) == 2 and current() is not None
    if is_plane:
        data = _with_channel(data)
    form = _form_of(data)
    if form is None or (step := step_for(function, form, *arguments, **options)) is None:
        return None
    if is_plane and not (step.only_moves or step.treats_channels_alike):
        return None
    result: Any = _after(data, function, step, form)
    return result.squeezed() if is_plane and result is not None else result


def _with_channel(plane: Data) -> Data:
    """`(H, W)` as `(1, H, W)`. Pending values that can't be viewed so stay as they are."""
    return (plane.unsqueezed() or plane) if isinstance(plane, PendingArray) else _values_of(plane)[None]


def _values_of(data: Any) -> np.ndarray:
    return data if type(data) is np.ndarray else data.values()


def _after(data: Data, function: Callable[..., Any], step: Step, form: Form) -> Data | None:
    if function is crop and type(step) is Crop:
        return None if isinstance(data, np.ndarray) else data.cropped(step.window)
    if type(data) is PendingBatch:
        return data.mapped(lambda image: with_step(image, step))
    image = _image_of(data, is_worth_a_copy(step, form.shape))
    return _array_of(image and with_step(image, step))


def fitted(data: Data, size: tuple[int, int], fill: float) -> PendingArray | None:
    """A pending image, cut or padded to `size` at the bottom and right.

    The host frames its uint8 levels, and the tail writes `fill` after the lookup, so no float is sent.
    """
    if _form_of(data) is None or (image := _image_of(data, False)) is None:
        return None
    (rows, columns, channels), window = image.shape, (0, 0, *size)
    if (rows, columns) == size:
        return _array_of(image)
    if image.dtype == UINT8 or (parts := split_lookup(image)) is None:
        return _array_of(image.then(framed(window, image.shape, fill)))
    value = np.full((channels, 1, 1), fill, image.dtype)
    image = parts[0].then(framed(window, image.shape)).then(parts[1])
    for strip in (rows, 0, size[0] - rows, size[1]), (0, columns, size[0], size[1] - columns):
        image = image.then(Erase(strip, value)) if min(strip) >= 0 and all(strip[2:]) else image
    return _array_of(image)


def convert(data: Data, label: str, change: Callable[..., Any], *arguments: Hashable) -> Data | None:
    """`change(values, *arguments)`, a pure function that turns levels into wider values."""
    if type(data) is PendingArray and (planes := data.unsqueezed()) is not None:
        result: Any = convert(planes, label, change, *arguments)
        return result and result.squeezed()
    if _form_of(data) is None:
        return None
    if type(data) is PendingBatch:
        return data.mapped(lambda image: converted(image, label, change, *arguments))
    image = _image_of(data, data.dtype == UINT8 and data.shape[0] in (1, 3))
    return _array_of(image and converted(image, label, change, *arguments))


def normalize(data: Data, mean: Any, std: Any) -> Data | None:
    if type(data) is PendingBatch and current() is not None:
        return data.mapped(lambda image: normalized(image, mean, std))
    image = data.image() if type(data) is PendingArray and data.axes == CHW else None
    image = None if image is None or current() is None else normalized(image, mean, std)
    return None if image is None else PendingArray(Memory(image))


def decoded(file: io.BufferedReader, channels: int | None, upright: bool) -> PendingArray | None:
    """`host.decode_planes` of a file that can seek. The result lies channels-last in memory."""
    image = None if current() is None else pending_planes(file, channels, upright)
    return None if image is None else PendingArray(Memory(image, (1, 2, 0)))


def coco_masks(segmentations: Sequence[Any], size: tuple[int, int]) -> Data:
    """uint8 `(N, H, W)`, from one or more of COCO's polygons or runs. It raises now for a bad one."""
    masks = PendingArray(Memory(masks_of(segmentations, size)))
    return masks.values() if current() is None else masks


def from_pillow(image: Image.Image, *conversion: Any) -> PendingArray | None:
    """A PIL image's levels, perhaps after a `conversion`, which is the last arguments of `convert`."""
    if current() is None:
        return None
    pending = None if type(image) is Image.Image else pending_behind(image, ("L", "P", "RGB"))
    # A photo that has its pixels is quicker to make planar by Pillow than later on.
    if pending is None and (conversion or image.width * image.height <= MOST_SMALL_AREA):
        pending = copy_of(image)
    pending = converted(pending, *conversion) if pending and conversion else pending
    return None if pending is None else PendingArray(Memory(pending))


def with_operators(image: Any, operators: KeyedGraph, words: Any) -> Any:
    """A PIL image or a tensor's data after native operators, which draw from the key with these words."""
    pillow = isinstance(image, Image.Image)
    if not pillow and (len(image.shape) != 3 or image.shape[0] not in (1, 3) or _form_of(image) is None):
        return None
    pending = pending_of_pillow(image) if pillow else _image_of(image, True)
    if pending is None:
        return None
    step = keyed_step(operators, Form(pending.shape, pending.dtype, pillow), words)
    if step is None or step.gives.shape[2] not in (1, 3):
        return None
    if not pillow:
        return _array_of(pending.then(step))
    return face_of(pending.then(step), {}) if step.gives.dtype == UINT8 else None


def after_host_part(pixels: np.ndarray, pillow: bool, tail: KeyedGraph, words: Any) -> Any:
    """One image `(H, W, C)` or a batch of them, which nobody will change, after a chain's keyed tail."""
    step = keyed_step(tail, Form(pixels.shape[-3:], pixels.dtype, pillow), words)
    if step is None:
        return None
    if pixels.ndim == 4:
        return PendingBatch(PendingStack.of_batch(pixels, step))
    return _array_of(PendingImage(pixels).then(step))
