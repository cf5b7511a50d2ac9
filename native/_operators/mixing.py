"""Operators that mix each sample with the one before it in the batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import nnx

from native import kernels
from native._core import checks
from native._core.batch_operator import BatchOperator
from native._core.fields import expose
from native._core.keys import Key
from native._core.modes import Batched, Mode
from native._operators import arguments
from native.functional import Planes, Size
from native.kernels import Array, Scalar, namespace
from native.kernels._checks import is_float

_UNMIXABLE = ("mask", "masks", "boxes", "keypoints")


class _Mixing(BatchOperator):
    def __init__(
        self,
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        field: str = "image",
        label_field: str = "label",
        rngs: nnx.Rngs | None = None,
    ) -> None:
        super().__init__(rngs=rngs)
        self.alpha = arguments.positive("alpha", alpha)
        self.num_classes = None if num_classes is None else checks.count("num_classes", num_classes)
        self.field = field
        self.label_field = label_field

    def _mix(self, images: Array, params: dict[str, Any]) -> tuple[Array, Scalar]:
        """The mixed `(N, ..., C, H, W)`, and the share of each that is its own."""
        raise NotImplementedError

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        if not mode.batched:
            return super()._run(value, params, mode)
        images = self._images(value)
        if isinstance(params, Key):
            params = self.draw(Key(*(word[0] for word in params.words)), images.data.shape[-2:])
        mixed, share = self._mix(images.data, params)
        labels = _blend(self._soft_labels(value[self.label_field]), share)
        return {**value, self.field: images.replace(mixed), self.label_field: labels}

    def apply(self, sample: Any, params: Any) -> Any:
        batch = self._run(sample, params, Batched())
        return {**batch, self.field: batch[self.field].array}

    def _images(self, batch: Any) -> Planes:
        if not isinstance(batch, Mapping) or not {self.field, self.label_field} <= batch.keys():
            found = f"the fields {list(batch)}" if isinstance(batch, Mapping) else f"a {type(batch).__name__}"
            raise KeyError(
                f"{self._label()} needs a dict with the fields {self.field!r} and {self.label_field!r}, "
                f"but got {found}. Name them with field=... and label_field=..."
            )
        if found_fields := [name for name in _UNMIXABLE if name in batch and name != self.field]:
            raise TypeError(f"{self._label()} can't mix {found_fields}. Leave them out of the batch.")
        images = batch[self.field]
        if isinstance(images, Planes):
            return images
        images = expose(images)
        if images.ndim < 3:
            raise ValueError(f"{self._label()} needs images of shape (N, H, W, C), but got {images.shape}.")
        return Planes.of(images, "HW" if images.ndim == 3 else "HWC")

    def _soft_labels(self, labels: Array) -> Array:
        if labels.ndim == 2 and self.num_classes in (None, labels.shape[1]):
            return labels if is_float(labels.dtype) else labels.astype(np.float32)
        if labels.ndim != 1 or self.num_classes is None or is_float(labels.dtype):
            raise ValueError(
                f"{self._label()} takes integer labels (N,) with num_classes, or shares (N, num_classes), "
                f"but got {labels.dtype}{list(labels.shape)} and num_classes={self.num_classes}."
            )
        xp = namespace(labels)
        # A compiled program can't raise, so a label that is out of range shows in the loss instead.
        known = (labels >= 0) & (labels.astype(np.int32) < self.num_classes)
        hot = (labels[:, None] == np.arange(self.num_classes)).astype(np.float32)
        return xp.where(known[:, None], hot, np.float32(np.nan))

    def _writes(self) -> frozenset[Any]:
        return frozenset([self.field, self.label_field])


def _before(values: Array) -> Array:
    return namespace(values).roll(values, 1, axis=0)


def _blend(values: Array, share: Scalar) -> Array:
    return (_before(values) * (1 - share) + values * share).astype(values.dtype)


class MixUp(_Mixing):
    """Blend each float image, and its label, with the one before it. It draws `lam`, its own share.

    Labels become `(N, num_classes)` shares. A label outside the classes becomes a row of NaN.

    >>> batch = {"image": np.ones((2, 4, 4, 3), np.float32), "label": np.array([0, 2])}
    >>> MixUp(num_classes=3).apply(batch, {"lam": 0.75})["label"].tolist()
    [[0.75, 0.0, 0.25], [0.25, 0.0, 0.75]]

    Args:
        alpha: `lam` follows Beta(alpha, alpha), and there is one for the batch.
        num_classes: needed where the labels are integers `(N,)`.
    """

    def draw(self, key: Any, size: Size | None) -> dict[str, Any]:
        return {"lam": Key.of(key).dirichlet(self.alpha, 2)[0]}

    def _mix(self, images: Array, params: dict[str, Any]) -> tuple[Array, Scalar]:
        if not is_float(images.dtype):
            raise RuntimeError(
                f"MixUp blends float images, but got {images.dtype}. Put ToTensor() before it."
            )
        return _blend(images, params["lam"]), params["lam"]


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

    def _mix(self, images: Array, params: dict[str, Any]) -> tuple[Array, Scalar]:
        left, top, right, bottom = params["box"]
        pasted = _before(images)
        if namespace(left, top, right, bottom) is np:
            pasted = pasted[..., top:bottom, left:right]
        mixed = kernels.erase(images, top, left, bottom - top, right - left, pasted)
        return mixed, 1 - (right - left) * (bottom - top) / (images.shape[-2] * images.shape[-1])
