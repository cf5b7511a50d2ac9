"""The bases of the built-in image operators, which route each field by its role."""

import enum
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeAlias, TypedDict

import jax
import numpy as np
from flax import nnx
from typing_extensions import Unpack

from native import host
from native._core import layouts, live
from native._core.fields import Blend, Views, expose, image_size
from native._core.keys import Draws, Key
from native._core.modes import Mode
from native._core.operator import BuiltIn
from native.functional import Picture, Planes, Size, as_picture, size_of
from native.functional._planes import planes_of
from native.kernels import Array, Scalar, namespace
from native.kernels._checks import is_float
from native.kernels._fusion import unfused

Params: TypeAlias = dict[str, Any]


class Role(enum.StrEnum):
    """What a sample's field holds, and so what an operator does to it."""

    IMAGE = "image"
    """`(H, W, C)` or `(H, W)`."""
    MASK = "mask"
    """`(H, W)`, `(H, W, K)` or `(K, H, W)`, after a video's T. Its values are never blended."""
    BOXES = "boxes"
    """`(K, 4)` as (x1, y1, x2, y2) in pixels. A row of zeros or of NaN is padding, and stays as it is."""
    KEYPOINTS = "keypoints"
    """`(..., 2)` as (x, y) in pixels. A point of NaN is padding, and stays as it is."""
    OTHER = "other"


USUAL_ROLES = {"mask": Role.MASK, "masks": Role.MASK, "boxes": Role.BOXES, "keypoints": Role.KEYPOINTS}


def checked_roles(field: str, given: Mapping[str, Any]) -> tuple[tuple[str, Role], ...]:
    """An operator's `roles`: each field's name and role, the image's own among them."""
    if not isinstance(given, Mapping):
        raise TypeError(
            f'roles must be a dict from fields to roles, such as {{"depth": "mask"}}, but got {given!r}.'
        )
    roles = dict(USUAL_ROLES) if field == "image" else {}
    for name, role in given.items():
        if role not in list(Role):
            raise ValueError(f"roles[{name!r}] must be one of {[str(r) for r in Role]}, but got {role!r}.")
        roles[name] = Role(role)
    return tuple({**roles, field: Role.IMAGE}.items())


class Options(TypedDict, total=False):
    """The keywords that every image operator takes.

    field: the image's field, "image" by default. Its size is the one that the draws see.
    roles: the roles of other fields. Those named "mask", "masks", "boxes" and "keypoints" have their roles by
        default, unless they belong to an "image" that this operator doesn't change.
    rngs: see `Operator`.
    """

    field: str
    roles: Mapping[str, Role | Literal["image", "mask", "boxes", "keypoints", "other"]]
    rngs: nnx.Rngs | None


class ImageOperator(BuiltIn):
    """An operator that changes every field whose role is image, all under one draw."""

    _loops_from: float = math.inf
    """The number of values in an image from which a CPU is better off with a loop over samples than `vmap`.

    A loop skips the branches that a sample doesn't take, and keeps its intermediate values in the cache.
    """
    _cheap: bool = False
    _keeps_levels: bool = False
    """Whether it does the same to floats from 0 to 255 as to uint8, but for rounding."""

    def __init__(self, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"{type(self).__name__} has no argument {sorted(unknown)[0]!r}.")
        super().__init__(rngs=options.get("rngs"))
        self.field = options.get("field", "image")
        self.roles = checked_roles(self.field, options.get("roles", {}))

    def _draw(self, draws: Draws, size: Size) -> Params:
        del draws, size
        return {}

    def _image(self, image: Picture, params: Params) -> Picture:
        raise NotImplementedError

    def _other(self, name: str, role: Role, sample: Mapping[str, Any], params: Params) -> Any:
        """The new value of the field `name`, which is not an image."""
        del role, params
        return sample[name]

    def draw(self, key: Any, size: Any) -> Params:
        operator = live.with_current_values(self) if live.has_live(self) else self
        return operator._draw(Key.of(key).draws(), size)

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        if self._random and live.has_live(self):
            return live.with_current_values(self, self._why_no_gradient(value))._run(value, params, mode)
        if not isinstance(value, Mapping) or self.field not in value:
            found, fix = "a bare array", f"Pass {{{self.field!r}: array}}."
            if isinstance(value, Mapping):
                found, fix = f"the fields {list(value)}", "Name the image's field with field=..."
            elif not hasattr(value, "shape"):
                found = f"a {type(value).__name__}"
            raise KeyError(
                f"{self._label()} needs a dict with the field {self.field!r}, but got {found}. {fix}"
            )
        for name, role in self.roles:
            if name in value and role is Role.IMAGE:
                if type(value[name]) is Blend:
                    return self._run_on_blend(name, value, params, mode)
                layouts.check_image(self._label(), name, value[name], mode.batched)
        if isinstance(params, Key):
            params = mode.each(self._draw_for, value, params)
        loops = mode.batched and math.prod(np.shape(value[self.field])[1:]) >= self._loops_from
        return (mode.loop_over_samples if loops else mode.each)(self._apply, value, params)

    def _run_on_blend(self, name: str, value: Mapping[str, Any], params: Any, mode: Mode) -> Any:
        blend = value[name]
        if not self._keeps_levels:
            return self._run({**value, name: self._read_blend(blend)}, params, mode)
        result = self._run({**value, name: blend.image}, params, mode)
        return {**result, name: Blend(result[name], blend.pillow)}

    def _read_blend(self, blend: Blend) -> Any:
        """The image that it takes in place of a blend of uint8 images."""
        return blend.rounded(self._label())

    def _why_no_gradient(self, value: Any) -> str:
        """Why no gradient can reach its arguments from this sample or batch, if none can."""
        if not isinstance(value, Mapping) or (image := value.get(self.field)) is None:
            return ""
        is_rounded = type(image) is Blend and not self._keeps_levels
        if not is_rounded and is_float(getattr(image, "dtype", np.dtype(np.uint8))):
            return ""
        return (
            f"{self._label()} rounds an integer image's levels, so no gradient would reach its nnx.Param. "
            "Put ToTensor() before it."
        )

    def _always_acts_alike(self) -> bool:
        """Whether its settings alone decide what it does to a sample."""
        return not self._random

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

    def _roles_in(self, sample: Mapping[str, Any]) -> Iterable[tuple[str, Role]]:
        """`roles`, with the usual ones too unless the sample has an "image" that this leaves alone."""
        if self.field == "image":
            return self.roles
        given = dict(self.roles)
        return (given if "image" in sample and "image" not in given else USUAL_ROLES | given).items()

    def _check_roles_given(self, sample: Mapping[str, Any]) -> None:
        roles, can_move = dict(self._roles_in(sample)), isinstance(self, GeometricOperator)
        check_roles_given(self._label(), roles, sample, self._size(sample), can_move)

    def _picture(self, sample: Mapping[str, Any]) -> Picture:
        self._size(sample)
        image = sample[self.field]
        return as_picture(image.array if isinstance(image, Views) else image)

    def _apply(self, sample: Mapping[str, Any], params: Params) -> dict[str, Any]:
        result = dict(sample)
        for name, role in self._roles_in(sample):
            if name not in sample or role is Role.OTHER:
                continue
            value = sample[name]
            if role is not Role.IMAGE:
                result[name] = self._other(name, role, sample, params)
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
        return not live.has_live(self)


def before_branches(image: Picture) -> Planes:
    """The image, planar in memory. XLA would keep it channels-last, and make a slow copy in each branch."""
    planes = planes_of(image)
    return planes.replace(unfused(lambda data: data.ravel(), planes.data).reshape(planes.data.shape))


def when(chosen: Scalar, change: Callable[[Picture], Picture], image: Picture) -> Picture:
    """As `functional.where`, for a costly `change`: a loop over samples skips it where it isn't chosen."""
    if namespace(chosen) is np:
        return change(image) if chosen else image
    return jax.lax.cond(chosen, change, lambda same: same, before_branches(image))


def coordinates_of(label: str, name: str, role: Role, sample: Mapping[str, Any]) -> Array:
    layouts.check_coordinates(label, name, sample[name], 4 if role is Role.BOXES else 2)
    return sample[name]


def still_valid(name: str, valid: Array, before: Array, after: Array) -> Array:
    """The flags `name` of some boxes, without those that have just been cut off wholly."""
    if np.shape(valid) != before.shape[:-1]:
        raise ValueError(f"{name} must have the shape {before.shape[:-1]}, but has {np.shape(valid)}.")
    had_area, has_area = ((boxes[..., 2:] > boxes[..., :2]).all(axis=-1) for boxes in (before, after))
    xp = namespace(valid, before, after)
    return xp.where(had_area & ~has_area, xp.zeros_like(xp.asarray(valid)), xp.asarray(valid))


def check_roles_given(
    label: str, roles: Mapping[str, Role], sample: Mapping[str, Any], size: Size, can_move: bool
) -> None:
    """Refuse the likes of a depth map with no role, or `sample["target"]["boxes"]`, which would stay behind
    when the image moves. `can_move` says whether the operator takes masks.
    """
    # An "image" that the operator leaves alone keeps the usual fields with it.
    for name in sample.keys() - {"image", *USUAL_ROLES, *roles}:
        leave = f"leave it as it is with roles={{{name!r}: 'other'}}"
        for path, inner, value in layouts.parts_of(name, sample[name]):
            if inner in USUAL_ROLES and roles.get(inner, Role.OTHER) is not Role.OTHER:
                raise ValueError(
                    f"{label} can't move sample[{name!r}]{path} with the image. Put it beside the image, as "
                    f"sample[{inner!r}], or {leave}."
                )
            if reason := layouts.follows_image(inner, value, size):
                field = f"sample[{name!r}]{path}" if path else repr(name)
                role = "boxes" if "boxes" in reason else "mask" if can_move else "image"
                raise ValueError(
                    f"{label} moves the image, and {field} {reason} but has no role. "
                    f"{'Put it beside the image and move' if path else 'Move'} it too with "
                    f"roles={{{inner!r}: {role!r}}}, or {leave}."
                )


class GeometricOperator(ImageOperator):
    """An image operator that moves masks, boxes and keypoints with the image."""

    _keeps_levels = True

    def _mask(self, mask: Picture, params: Params) -> Picture:
        """As `_image`, with no blending of values and with the masks' own fill."""
        return self._image(mask, params)

    def _points(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        """Where the points of an image of `size` go. The image spans [0, width] by [0, height]."""
        raise NotImplementedError

    def _keypoints(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        return self._points(x, y, params, size)

    def _writes(self) -> frozenset[Any]:
        flags = (f"{name}_valid" for name, role in self.roles if role is Role.BOXES)
        return frozenset(name for name, role in self.roles if role is not Role.OTHER).union(flags)

    def _canvas(self, params: Params, size: Size) -> Size | None:
        """The size to which boxes are clamped afterwards. None for an operator that cuts nothing off."""
        del params
        return self.output_size(size)

    def _apply(self, sample: Mapping[str, Any], params: Params) -> dict[str, Any]:
        if len(sample) > 1:
            self._check_roles_given(sample)
            self._check_sizes(sample, params)
        result = super()._apply(sample, params)
        for name, role in self._roles_in(sample) if len(sample) > 2 else ():
            if role is Role.BOXES and name in sample and (flags := f"{name}_valid") in sample:
                result[flags] = still_valid(flags, sample[flags], sample[name], result[name])
        return result

    def _check_sizes(self, sample: Mapping[str, Any], params: Params) -> None:
        """A window or a warp that is drawn for one image would take another part of a larger one."""
        for name, role in self.roles:
            if name in sample and role is Role.IMAGE and name != self.field:
                size, other = self._size(sample), image_size(sample, name)
                if other != size and self._canvas(params, size) is not None:
                    raise ValueError(
                        f"{self._label()} moves the images {self.field!r} and {name!r} together, but their "
                        f"sizes are {size} and {other}. Resize them to one size first."
                    )

    def _other(self, name: str, role: Role, sample: Mapping[str, Any], params: Params) -> Any:
        image = self._picture(sample)
        size = size_of(image)
        if role is Role.MASK:
            any_scale = self._canvas(params, size) is None
            mask = layouts.read_mask(self._label(), name, sample[name], image, any_scale)
            planes = planes_of(mask)
            data = planes_of(self._mask(Planes(planes.data), params)).data
            if isinstance(mask, Planes) or data.ndim > 3 or namespace(data) is not np:
                return planes.replace(data)
            return host.from_pixels_like(data.transpose(1, 2, 0), mask)
        value = coordinates_of(self._label(), name, role, sample)
        if role is Role.KEYPOINTS:
            x, y = self._keypoints(value[..., 0], value[..., 1], params, size)
            return namespace(x, y).stack([x, y], axis=-1).astype(value.dtype)
        x, y = self._points(value[..., [0, 2, 2, 0]], value[..., [1, 1, 3, 3]], params, size)
        xp = namespace(x, y)
        if canvas := self._canvas(params, size):
            x, y = x.clip(0, canvas[1]), y.clip(0, canvas[0])
        moved = xp.stack([x.min(-1), y.min(-1), x.max(-1), y.max(-1)], axis=-1).astype(value.dtype)
        return xp.where((xp.abs(value) > 0).any(axis=-1, keepdims=True), moved, value)
