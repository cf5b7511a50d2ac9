"""The bases of the built-in image operators, which route each field by its role."""

import enum
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypedDict

import jax
import numpy as np
from flax import nnx
from typing_extensions import Unpack

from native import host
from native._core.fields import Views, expose, image_size
from native._core.keys import Draws, Key
from native._core.modes import Mode
from native._core.operator import BuiltIn
from native.functional import Picture, Planes, Size, as_picture
from native.functional._planes import planes_of
from native.kernels import Array, Scalar, namespace
from native.kernels._fusion import unfused

Params: TypeAlias = dict[str, Any]


class Role(enum.StrEnum):
    """What a sample's field holds, and so what an operator does to it."""

    IMAGE = "image"
    """`(H, W, C)` or `(H, W)`."""
    MASK = "mask"
    """`(H, W)` or `(H, W, K)`. It moves as torchvision's `Mask` does: its values are never blended."""
    BOXES = "boxes"
    """`(K, 4)` as (x1, y1, x2, y2) in pixels. A row of zeros or of NaN is padding, and stays as it is."""
    KEYPOINTS = "keypoints"
    """`(..., 2)` as (x, y) in pixels. A point of NaN is padding, and stays as it is."""
    OTHER = "other"


_MOST_CHANNELS = 4
_USUAL_ROLES = {"mask": Role.MASK, "masks": Role.MASK, "boxes": Role.BOXES, "keypoints": Role.KEYPOINTS}


class Options(TypedDict, total=False):
    """The keywords that every image operator takes.

    field: the image's field, "image" by default. Its size is the one that the draws see.
    roles: the roles of other fields. Beside "image", those named "mask", "masks", "boxes" and "keypoints"
        have their roles by default.
    rngs: see `Operator`.
    """

    field: str
    roles: Mapping[str, Role | str]
    rngs: nnx.Rngs | None


class ImageOperator(BuiltIn):
    """Changes every field whose role is image, all under one draw."""

    _loops_from: float = math.inf
    """The number of values in an image from which a CPU is better off with a loop over samples than `vmap`.

    A loop skips the branches that a sample doesn't take, and keeps its intermediate values in the cache.
    """
    _cheap: bool = False

    def __init__(self, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"{type(self).__name__} has no argument {sorted(unknown)[0]!r}.")
        super().__init__(rngs=options.get("rngs"))
        self.field = options.get("field", "image")
        roles = dict(_USUAL_ROLES) if self.field == "image" else {}
        for name, role in options.get("roles", {}).items():
            if role not in list(Role):
                raise ValueError(
                    f"roles[{name!r}] must be one of {[str(r) for r in Role]}, but got {role!r}."
                )
            roles[name] = Role(role)
        self.roles = tuple({**roles, self.field: Role.IMAGE}.items())

    def _draw(self, draws: Draws, size: Size) -> Params:
        del draws, size
        return {}

    def _image(self, image: Picture, params: Params) -> Picture:
        raise NotImplementedError

    def _other(self, role: Role, value: Any, params: Params, size: Size) -> Any:
        """The new value of a field that is not an image."""
        del role, params, size
        return value

    def draw(self, key: Any, size: Any) -> Params:
        return self._draw(Key.of(key).draws(), size)

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        if not isinstance(value, Mapping) or self.field not in value:
            found, fix = "a bare array", f"Pass {{{self.field!r}: array}}."
            if isinstance(value, Mapping):
                found, fix = f"the fields {list(value)}", "Name the image's field with field=..."
            elif not hasattr(value, "shape"):
                found = f"a {type(value).__name__}"
            raise KeyError(
                f"{self._label()} needs a dict with the field {self.field!r}, but got {found}. {fix}"
            )
        if mode.batched and _looks_channels_first(value[self.field]):
            raise ValueError(
                f"{self._label()} takes images as (N, H, W, C), but {value[self.field].shape} looks like (N, "
                "C, H, W). Use .transpose(0, 2, 3, 1), or a DataLoader's channels_last=True."
            )
        if isinstance(params, Key):
            params = mode.each(self._draw_for, value, params)
        loops = mode.batched and math.prod(np.shape(value[self.field])[1:]) >= self._loops_from
        return (mode.in_turn if loops else mode.each)(self._apply, value, params)

    def _draw_for(self, sample: Mapping[str, Any], key: Key) -> Params:
        size = self._size(sample)
        if type(key.words[0]) is int or not self._random:
            return self._draw(key.draws(), size)
        # Fused into the work on pixels, a draw is repeated for each of them, and can take minutes to compile.
        return unfused(lambda words: self._draw(words.draws(), size), key)

    def _size(self, sample: Mapping[str, Any]) -> Size:
        size = image_size(sample, self.field)
        if size is None:
            raise TypeError(
                f"{self._label()} needs each sample's {self.field!r} to be an image of shape (H, W, C) or "
                f"(H, W), but got {getattr(sample[self.field], 'shape', type(sample[self.field]).__name__)}. "
                "A batch is (N, H, W, C)."
            )
        return size

    def _apply(self, sample: Mapping[str, Any], params: Params) -> dict[str, Any]:
        result = dict(sample)
        for name, role in self.roles:
            if name not in sample or role is Role.OTHER:
                continue
            value = sample[name]
            if role is not Role.IMAGE:
                result[name] = self._other(role, value, params, self._size(sample))
            elif isinstance(value, Views):
                result[name] = Views(expose(self._image(Planes.of(value.array), params)), value.joined)
            else:
                result[name] = self._image(as_picture(value), params)
        return result

    def _writes(self) -> frozenset[Any]:
        return frozenset(name for name, role in self.roles if role is Role.IMAGE)

    def _costly(self) -> bool:
        return not self._cheap

    def _is_built_in(self) -> bool:
        return True


def _looks_channels_first(images: Any) -> bool:
    shape: Any = () if isinstance(images, Planes | Views) else np.shape(images)
    return len(shape) == 4 and shape[1] in (1, 3) and min(shape[2:]) > _MOST_CHANNELS


def before_branches(image: Picture) -> Planes:
    """The image, planar in memory. XLA would keep it channels-last, and make a slow copy in each branch."""
    planes = planes_of(image)
    return planes.replace(unfused(lambda data: data.ravel(), planes.data).reshape(planes.data.shape))


def when(chosen: Scalar, change: Callable[[Picture], Picture], image: Picture) -> Picture:
    """As `functional.where`, for a costly `change`: a loop over samples skips it where it isn't chosen."""
    if namespace(chosen) is np:
        return change(image) if chosen else image
    return jax.lax.cond(chosen, change, lambda same: same, before_branches(image))


def check_coordinates(label: str, role: Role, value: Any) -> None:
    width = 4 if role is Role.BOXES else 2
    if getattr(value, "shape", ())[-1:] != (width,):
        raise ValueError(
            f"{label} takes {role} of shape (..., {width}), but got {np.shape(value)}. Reshape them, "
            "or give their field the role 'other' with roles=..."
        )


class GeometricOperator(ImageOperator):
    """Moves masks, boxes and keypoints with the image."""

    def _mask(self, mask: Picture, params: Params) -> Picture:
        """As `_image`, with no blending of values and with the masks' own fill."""
        return self._image(mask, params)

    def _points(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        """Where the points of an image of `size` go. The image spans [0, width] by [0, height]."""
        raise NotImplementedError

    def _keypoints(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        return self._points(x, y, params, size)

    def _writes(self) -> frozenset[Any]:
        return frozenset(name for name, role in self.roles if role is not Role.OTHER)

    def _canvas(self, params: Params, size: Size) -> Size | None:
        """The size to which boxes are clamped afterwards. None for an operator that cuts nothing off."""
        del params
        return self.output_size(size)

    def _other(self, role: Role, value: Any, params: Params, size: Size) -> Any:
        if role is Role.MASK:
            mask = as_picture(value)
            planes = planes_of(mask)
            data = planes_of(self._mask(Planes(planes.data), params)).data
            if isinstance(mask, Planes) or data.ndim > 3 or namespace(data) is not np:
                return planes.replace(data)
            return host.from_pixels_like(data.transpose(1, 2, 0), mask)
        check_coordinates(self._label(), role, value)
        if role is Role.KEYPOINTS:
            x, y = self._keypoints(value[..., 0], value[..., 1], params, size)
            return namespace(x, y).stack([x, y], axis=-1).astype(value.dtype)
        x, y = self._points(value[..., [0, 2, 2, 0]], value[..., [1, 1, 3, 3]], params, size)
        xp = namespace(x, y)
        if canvas := self._canvas(params, size):
            x, y = x.clip(0, canvas[1]), y.clip(0, canvas[0])
        moved = xp.stack([x.min(-1), y.min(-1), x.max(-1), y.max(-1)], axis=-1).astype(value.dtype)
        return xp.where((xp.abs(value) > 0).any(axis=-1, keepdims=True), moved, value)
