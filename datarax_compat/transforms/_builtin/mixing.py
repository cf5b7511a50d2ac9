"""Mixes of each sample of a batch with the one before it."""

import functools
import math
from abc import abstractmethod
from typing import Any

import jax
import numpy as np
import PIL.Image

import native
from datarax_compat._chains import TENSORS, Kind
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor, pending_of
from datarax_compat.transforms._core import checks
from datarax_compat.transforms._core.samples import (
    ANNOTATIONS,
    IMAGES,
    LabelsGetter,
    check_type,
    checked_labels_getter,
    find_labels,
    flatten,
    has_any,
    query_size,
    sample_of,
)
from datarax_compat.transforms._core.transform import Transform
from datarax_compat.transforms._core.values import array_of, is_tensor, tensor_like, unwrapped
from datarax_compat.tv_tensors import Video
from native import kernels
from native._pipeline.pending import Mix
from native.kernels import Array, namespace


def _previous(batch: Array) -> Array:
    roll = functools.partial(namespace(batch).roll, shift=1, axis=0)
    sharding = jax.typeof(batch).sharding if isinstance(batch, jax.Array) else None
    if sharding is None or not any(sharding.spec[:1]):
        return roll(batch)
    # JAX can't slice along a mesh's explicit axis, but the compiler can.
    with jax.sharding.use_abstract_mesh(sharding.mesh):
        return jax.jit(jax.sharding.auto_axes(roll, out_sharding=sharding.spec))(batch)


def _blend(batch: Array, own_share: float) -> Array:
    return _previous(batch) * (1 - own_share) + batch * own_share


class _Mixing(Transform):
    """The base of transforms that mix a batch's images, and its labels in the same shares."""

    _takes = TENSORS
    _batch_op_reason = "it mixes the samples of a batch"

    def __init__(
        self, *, alpha: float = 1.0, num_classes: int | None = None, labels_getter: LabelsGetter = "default"
    ) -> None:
        self.alpha = float(checks.positive("alpha", alpha))
        self.num_classes = num_classes
        self._labels_getter = checked_labels_getter(labels_getter)

    @abstractmethod
    def _mix(self, images: Array, params: dict[str, Any]) -> Array:
        """The mixed batch."""

    @abstractmethod
    def _as_mix(self, params: dict[str, Any]) -> Mix:
        """The draw, for a loader's compiled program to apply."""

    @kernels.standard_promotion()
    def forward(self, *inputs: Any) -> Any:
        batch = sample_of(inputs)
        leaves = flatten(batch)
        if has_any(leaves, PIL.Image.Image, *ANNOTATIONS):
            raise ValueError(
                f"{type(self).__name__} takes a collated batch of images and labels, with no PIL images, "
                "masks, boxes or keypoints."
            )
        labels = self._checked_labels(find_labels(batch, self._labels_getter))
        if not any(leaf is labels for leaf in leaves):
            raise ValueError("labels_getter must give one of the batch's own tensors, but made a new one.")
        selected = self._needs_transform_list(leaves)
        drawn = self.make_params([leaf for leaf, chosen in zip(leaves, selected, strict=True) if chosen])
        selected = [chosen or leaf is labels for leaf, chosen in zip(leaves, selected, strict=True)]
        return self._transform_leaves(
            batch, leaves, selected, {"labels": labels, "batch_size": len(labels), **drawn}
        )

    def _checked_labels(self, labels: Any) -> Any:
        if not is_tensor(labels):
            raise ValueError(f"The labels must be a tensor, but are of type {type(labels).__name__}.")
        indices = labels.ndim == 1 and self.num_classes is not None
        if not (indices or (labels.ndim == 2 and self.num_classes in (None, labels.shape[1]))):
            raise ValueError(
                "The labels must be indices (N,), with num_classes given, or shares (N, num_classes), but "
                f"their shape is {tuple(labels.shape)} and num_classes is {self.num_classes}."
            )
        return labels

    def _shares(self, labels: Array) -> Array:
        if labels.ndim == 2:
            return labels if labels.dtype.kind not in "biu" else labels.astype(np.float32)
        if labels.dtype.kind not in "iu":
            raise RuntimeError(f"Labels of shape (N,) must be integers, but are {labels.dtype}.")
        hot = labels[:, None] == np.arange(self.num_classes or 0)
        if not isinstance(labels, jax.core.Tracer) and not np.asarray(hot).any(axis=1).all():
            raise RuntimeError(
                f"With num_classes={self.num_classes}, labels run from 0 to one less, but these run from "
                f"{labels.min()} to {labels.max()}."
            )
        return hot.astype(np.float32)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if inpt is params["labels"]:
            share = params["lam_adjusted" if "lam_adjusted" in params else "lam"]
            return tensor_like(_blend(self._shares(array_of(inpt)), share), unwrapped(inpt))
        if not check_type(inpt, IMAGES):
            return inpt
        axes = "N, T, C, H, W" if isinstance(inpt, Video) else "N, C, H, W"
        if inpt.ndim != len(axes.split()) or inpt.shape[0] != params["batch_size"]:
            raise ValueError(
                f"{type(self).__name__} needs a batch ({axes}), where N is {params['batch_size']} as for the "
                f"labels, but got {tuple(inpt.shape)}. Apply it after collation."
            )
        stack = pending_of(inpt) if type(inpt) is Tensor else None
        if stack is not None and (mixed := stack.mixed(self._as_mix(params))) is not None:
            return Tensor._wrap(mixed)
        return tensor_like(self._mix(array_of(inpt), params), inpt)


class MixUp(_Mixing):
    """Blend each float image of a batch, and its label, with the one before it.

    Args:
        alpha: the batch's one share follows Beta(alpha, alpha).
        num_classes: needed where the labels are indices `(N,)`. They become shares `(N, num_classes)`.
        labels_getter: a function from the batch to its labels. "default" takes a pair's second item, or a
            dict's entry whose key holds "label".
    """

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"lam": stream().beta(self.alpha, self.alpha)}

    def _mix(self, images: Array, params: dict[str, Any]) -> Array:
        if images.dtype.kind in "biu":
            raise RuntimeError(f"MixUp blends float images, but got {images.dtype}. Put ToDtype before it.")
        return _blend(images, params["lam"])

    def _as_mix(self, params: dict[str, Any]) -> Mix:
        return Mix(False, np.array([params["lam"], 1 - params["lam"]], np.float32))

    def _operator(self, kind: Kind) -> native.Operator:
        return native.MixUp(alpha=self.alpha, num_classes=self.num_classes)


class CutMix(_Mixing):
    """Paste a window of the image before it into each image of a batch, and mix the labels by area.

    The arguments are those of `MixUp`.
    """

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        reach = math.sqrt(1 - stream().beta(self.alpha, self.alpha)) / 2
        rows, columns = query_size(flat_inputs)

        def span(side: int) -> tuple[int, int]:
            centre, half = stream().randint(0, side), int(reach * side)
            return max(centre - half, 0), min(centre + half, side)

        (left, right), (top, bottom) = span(columns), span(rows)
        pasted = (right - left) * (bottom - top) / (rows * columns)
        return {"box": (left, top, right, bottom), "lam_adjusted": 1 - pasted}

    def _mix(self, images: Array, params: dict[str, Any]) -> Array:
        left, top, right, bottom = params["box"]
        return kernels.erase(
            images, top, left, bottom - top, right - left, _previous(images[..., top:bottom, left:right])
        )

    def _as_mix(self, params: dict[str, Any]) -> Mix:
        return Mix(True, np.array(params["box"], np.int32))

    def _operator(self, kind: Kind) -> native.Operator:
        return native.CutMix(alpha=self.alpha, num_classes=self.num_classes)
