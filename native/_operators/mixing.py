"""Operators that mix each sample with the one before it in the batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import nnx

from native import kernels
from native._core import checks, layouts
from native._core.batch_operator import BatchOperator
from native._core.fields import Blend, expose
from native._core.image_operator import USUAL_ROLES, Role, check_roles_given, checked_roles
from native._core.keys import Key
from native._core.modes import Batched, Mode
from native._operators import arguments
from native.functional import Planes, Size, size_of
from native.kernels import Array, Scalar, namespace
from native.kernels._checks import is_float
from native.kernels._lowering import rounded


class _Mixing(BatchOperator):
    """The base of `MixUp` and `CutMix`, which checks the fields and mixes the labels."""

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        field: str = "image",
        label_field: str = "label",
        roles: Mapping[str, Any] | None = None,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        super().__init__(rngs=rngs)
        self.alpha = arguments.positive("alpha", alpha)
        self.num_classes = None if num_classes is None else checks.count("num_classes", num_classes)
        self.field = field
        self.label_field = label_field
        self.roles = checked_roles(field, roles or {})

    def _mix(self, name: str, images: Any, params: Any) -> tuple[Any, Scalar]:
        """The mixed images, and the share of each that is its own. `params` may be a key to draw from."""
        raise NotImplementedError

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        if not mode.batched:
            return super()._run(value, params, mode)
        self._check_fields(value)
        if isinstance(params, Key):
            params = Key(*(word[0] for word in params.words))
        mixed = {}
        for name in self._images():
            if isinstance(blend := value.get(name), Blend):
                levels, share = self._mix(name, blend.image, params)
                mixed[name] = Blend(levels, blend.pillow)
            elif name in value:
                mixed[name], share = self._mix(name, value[name], params)
        labels = _blend(self._soft_labels(value[self.label_field]), share)
        return {**value, **mixed, self.label_field: labels}

    def apply(self, sample: Any, params: Any) -> Any:
        batch = self._run(sample, params, Batched())
        return {**batch, **{name: expose(batch[name]) for name in self._images() if name in batch}}

    def _images(self) -> list[str]:
        return [name for name, role in self.roles if role is Role.IMAGE]

    def _check_fields(self, batch: Any) -> None:
        if not isinstance(batch, Mapping) or not {self.field, self.label_field} <= batch.keys():
            found = f"the fields {list(batch)}" if isinstance(batch, Mapping) else f"a {type(batch).__name__}"
            raise KeyError(
                f"{self._label()} needs a dict with the fields {self.field!r} and {self.label_field!r}, "
                f"but got {found}. Name them with field=... and label_field=..."
            )
        roles = USUAL_ROLES | dict(self.roles)
        targets = [name for name, role in roles.items() if role not in (Role.IMAGE, Role.OTHER)]
        names = [name for name in batch if roles.get(name) not in (Role.IMAGE, Role.OTHER)]
        held = [inner for name in names for _, inner, _ in layouts.parts_of(name, batch[name])]
        if unmixable := [name for name in targets if name in held]:
            raise TypeError(
                f"{self._label()} can't mix {unmixable}. Leave them out of the batch, or leave them as they "
                "are with the role 'other'."
            )

    def _soft_labels(self, labels: Array) -> Array:
        if labels.ndim == 1 and self.num_classes is None and is_float(labels.dtype):
            return labels
        if labels.ndim == 2 and self.num_classes in (None, labels.shape[1]):
            return labels if is_float(labels.dtype) else labels.astype(np.float32)
        if labels.ndim != 1 or self.num_classes is None or is_float(labels.dtype):
            raise ValueError(
                f"{self._label()} takes integer labels (N,) with num_classes, float targets (N,) without, or "
                f"shares (N, num_classes), but got {labels.dtype}{list(labels.shape)} and "
                f"num_classes={self.num_classes}."
            )
        xp = namespace(labels)
        # A compiled program can't raise, so a label that is out of range shows in the loss instead.
        known = (labels >= 0) & (labels.astype(np.int32) < self.num_classes)
        hot = (labels[:, None] == np.arange(self.num_classes)).astype(np.float32)
        return xp.where(known[:, None], hot, np.float32(np.nan))

    def _writes(self) -> frozenset[Any]:
        return frozenset([*self._images(), self.label_field])


def _before(values: Array) -> Array:
    return namespace(values).roll(values, 1, axis=0)


def _blend(values: Array, share: Scalar) -> Array:
    return (_before(values) * (1 - share) + values * share).astype(values.dtype)


def _paste(planes: Array, left: Scalar, top: Scalar, right: Scalar, bottom: Scalar) -> Array:
    pasted = _before(planes)
    if namespace(left, top, right, bottom) is np:
        pasted = pasted[..., top:bottom, left:right]
    return kernels.erase(planes, top, left, bottom - top, right - left, pasted)


class MixUp(_Mixing):
    """Blend each float image, and its label, with the one before it. It draws `lam`, its own share.

    The field may have any shape, so it also takes a table `(N, F)`. Integer labels become `(N, num_classes)`
    shares, and one outside the classes becomes a row of NaN. Float targets are blended as they are.

    >>> batch = {"image": np.ones((2, 4, 4, 3), np.float32), "label": np.array([0, 2])}
    >>> MixUp(num_classes=3).apply(batch, {"lam": 0.75})["label"].tolist()
    [[0.75, 0.0, 0.25], [0.25, 0.0, 0.75]]

    Args:
        alpha: `lam` follows Beta(alpha, alpha), and there is one for the batch.
        num_classes: needed where the labels are integers `(N,)`.
        roles: as for image operators. Every image is mixed under the one draw. Masks, boxes and keypoints are
            refused.
    """

    def draw(self, key: Any, size: Size | None) -> dict[str, Any]:
        return {"lam": Key.of(key).dirichlet(self.alpha, 2)[0]}

    def _mix(self, name: str, images: Any, params: Any) -> tuple[Any, Scalar]:
        if not is_float(images.dtype):
            is_image = len(images.shape) > 2
            raise RuntimeError(
                f"MixUp blends floats, but {name!r} is {images.dtype}. Convert it first, with "
                f"{arguments.way_to_floats(images.dtype) if is_image else 'Normalize'}."
            )
        share = (self.draw(params, None) if isinstance(params, Key) else params)["lam"]
        if isinstance(images, Planes):
            return images.replace(_blend(images.data, share)), share
        return _blend(expose(images), share), share


class CutMix(_Mixing):
    """Paste a window of the image before it into each image, and mix the labels by area.

    It draws one `box`, (x1, y1, x2, y2), for the batch. The arguments and the labels are those of `MixUp`.
    """

    def draw(self, key: Any, size: Size | None) -> dict[str, Any]:
        if size is None:
            raise TypeError("CutMix needs the images' (height, width) to draw a box, but got None.")
        draws = Key.of(key).draws()
        xp, sides = draws.xp, np.array(size[::-1], np.int32)
        reach = (xp.sqrt(draws.key().dirichlet(self.alpha, 2)[0]) / 2 * sides).astype(np.int32)
        centre = xp.asarray([draws.integer(side) for side in size[::-1]], np.int32)
        return {"box": xp.concatenate([xp.maximum(centre - reach, 0), xp.minimum(centre + reach, sides)])}

    def _planes(self, name: str, images: Any) -> Planes:
        if isinstance(images, Blend):
            images = images.image
        if isinstance(images, Planes):
            return images
        if len(images.shape) < 3:
            raise ValueError(
                f"CutMix needs images of shape (N, H, W, C), but {name!r} is {images.shape}. MixUp "
                "takes a table."
            )
        layouts.check_image(self._label(), name, images, batched=True)
        return Planes.of(expose(images), "HW" if len(images.shape) == 3 else "HWC")

    def _check_fields(self, batch: Any) -> None:
        super()._check_fields(batch)
        sizes = {name: size_of(self._planes(name, batch[name])) for name in self._images() if name in batch}
        if len(set(sizes.values())) > 1:
            raise ValueError(
                f"CutMix pastes one window in all images, but their sizes are {sizes}. Resize them first."
            )
        others = {name: value for name, value in batch.items() if name != self.label_field}
        check_roles_given(self._label(), dict(self.roles), others, sizes[self.field], can_move=False)

    def _mix(self, name: str, images: Any, params: Any) -> tuple[Any, Scalar]:
        planes = self._planes(name, images)
        rows, columns = size = size_of(planes)
        left, top, right, bottom = (self.draw(params, size) if isinstance(params, Key) else params)["box"]
        mixed = _paste(planes.data, left, top, right, bottom)
        return planes.replace(mixed), 1 - (right - left) * (bottom - top) / (rows * columns)


def mixed(planes: Array, cuts: bool, drawn: Array) -> Array:
    """`(N, C, H, W)` images, mixed by a draw that was made on the host.

    The draw is CutMix's box if it `cuts`, and otherwise each image's own share and its partner's.
    """
    if cuts:
        return _paste(planes, *drawn)
    return rounded(_before(planes) * drawn[1]) + rounded(planes * drawn[0])
