"""How an operation that is given a pending image adds a step to it.

Each operation has a describer, which gives the step for its arguments only if that is sure to succeed. Any
other call runs at once, and so raises its error where it would have.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
from PIL import Image

from native.functional._planes import Planes
from native.functional._steps import Call, Colour, Operation, Resample
from native.host._lazy import face_of, fits_pillow, pending_behind
from native.host._pending.deferral import current
from native.host._pending.image import UINT8, PendingImage, Shape, Step
from native.host._pending.sources import MOST_SMALL_AREA, copy_of
from native.host._pending.steps import Frame, Gather, Resize

_F = TypeVar("_F", bound=Callable[..., Any])
_CHANNELS = {"L": 1, "RGB": 3}
_LARGEST_NUMBER = 1e6


class Form(NamedTuple):
    """What is known of an image without its pixels."""

    shape: Shape
    dtype: np.dtype
    pillow: bool


Describer: TypeAlias = Callable[..., Step | None]
"""Takes the operation, the image's `Form` and the operation's other arguments."""
_describers: dict[Callable[..., Any], Describer] = {}


def described(describer: Describer) -> Callable[[_F], _F]:
    """A decorator for an operation that a tensor's pending image can record.

    That is enough where the PIL face has a method that records it, or where Pillow had better run at once.
    """

    def decorate(function: _F) -> _F:
        _describers[function] = describer
        return function

    return decorate


def recorded(describer: Describer, *, keeps_info: bool = False) -> Callable[[_F], _F]:
    """As `described`, for an operation that also records itself when it is given a PIL image.

    Args:
        keeps_info: whether its result for a PIL image has that image's `info`.
    """

    def decorate(function: _F) -> _F:
        @functools.wraps(function)
        def call(image: Any, *arguments: Any, **options: Any) -> Any:
            if type(image) is not Planes and current() is not None:
                later = on_pillow(call, image, *arguments, **options)
                if later is not None:
                    return face_of(later, image.info if keeps_info else {})
            return function(image, *arguments, **options)

        return described(describer)(cast(_F, call))

    return decorate


def step_for(function: Callable[..., Any], form: Form, *arguments: Any, **options: Any) -> Step | None:
    """The step that `function` would add to an image of this form, or None if it must run at once."""
    describer = _describers.get(function)
    is_image = form.dtype in (UINT8, np.float32)
    if describer is None or not (is_image or form.dtype.kind == "i"):
        return None
    try:
        step = describer(function, form, *arguments, **options)
    except (TypeError, ValueError):
        return None
    if step is None or step.only_moves:
        return step
    return step if is_image and (step.treats_channels_alike or form.shape[2] in (1, 3)) else None


def is_worth_a_copy(step: Step, shape: Shape) -> bool:
    """Whether an image that has its pixels gains by becoming a pending one for this step."""
    if type(step) in (Gather, Resize, Resample):
        # A crop may follow, and the copy costs little beside a result that is no smaller.
        return math.prod(step.result(shape, UINT8)[0]) >= math.prod(shape) > 3 * MOST_SMALL_AREA
    return type(step) is Colour or (isinstance(step, Call) and step.prefers_tail)


def pending_of_pillow(image: Image.Image) -> PendingImage | None:
    """A PIL image's pixels as they are now, if it is RGB or grey and isn't empty."""
    return (None if type(image) is Image.Image else pending_behind(image)) or copy_of(image)


def on_pillow(function: Any, image: Any, *arguments: Any, **options: Any) -> PendingImage | None:
    """The pending result of an operation on a PIL image, or None if it must run at once."""
    channels, (width, height) = _CHANNELS.get(image.mode), image.size
    # A subclass of the user's may have methods of its own, and transparency makes Pillow convert otherwise.
    if not (channels and type(image).__module__.startswith("PIL.")) or "transparency" in image.info:
        return None
    step = step_for(function, Form(shape := (height, width, channels), UINT8, True), *arguments, **options)
    if step is None:
        return None
    pending = pending_of_pillow(image) if is_worth_a_copy(step, shape) else pending_behind(image)
    result = pending and pending.then(step)
    return (
        result if result and (type(step) not in (Frame, Gather) or fits_pillow(*result.shape[:2])) else None
    )


def are_numbers(*values: Any, least: float = -_LARGEST_NUMBER, most: float = _LARGEST_NUMBER) -> bool:
    return not [value for value in values if not (isinstance(value, (int, float)) and least <= value <= most)]


def are_integers(*values: Any) -> bool:
    return not [value for value in values if type(value) is not int or abs(value) >= 1 << 30]


_operation = functools.lru_cache(maxsize=256)(Operation)


def call_of(
    label: str,
    function: Callable[..., Any],
    form: Form,
    reach: str | int,
    settings: tuple[Any, ...] = (),
    numbers: tuple[float, ...] = (),
    kind: type[Call] = Call,
    has_kernel: bool = False,
) -> Call:
    """Pillow and the host's kernels outrun a compiled program on a photo, but not on a small image.

    Args:
        has_kernel: whether the host has one for a tensor.
    """
    operation = _operation(label, function, settings, len(numbers), form.pillow)
    prefers_tail = not (form.pillow or has_kernel) or form.shape[0] * form.shape[1] <= MOST_SMALL_AREA
    return kind(operation, numbers, reach, prefers_tail)


def plain_fill(fill: Any, form: Form) -> tuple[float, ...] | None:
    """A colour as one value for each channel, if every path reads it alike."""
    values = (0,) if fill is None else tuple(fill) if isinstance(fill, list | tuple) else (fill,)
    if len(values) not in (1, form.shape[2]) or not are_numbers(*values):
        return None
    if form.dtype.kind != "f":
        limits = np.iinfo(form.dtype)
        if not all(value == int(value) and limits.min <= value <= limits.max for value in values):
            return None
    return values * (form.shape[2] // len(values))
