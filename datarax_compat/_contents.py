"""What a built-in dataset shows a loader, so that the loader can load whole batches without `__getitem__`.

Such a dataset has a method `_contents()`. It takes constant time, since a loader with no workers calls it for
every batch to see edits. It returns a `Contents` if `dataset[i]` is `(transform(image), target_transform(
target))` for the PIL image and the target that the contents give for i, and otherwise None.
"""

import abc
import contextlib
import copy
import os
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

import native
from datarax_compat._tensor import Tensor, as_numpy
from native._sources.protocol import ArraySource, EncodedSource
from native.functional import Size
from native.host import BufferPool


class NeedsSamples(Exception):
    """The loader has to call the dataset for each sample. The message says why."""


class ReadTarget:
    """A target that a source has read. In this form the engine passes it on untouched, whatever it holds."""

    def __init__(self, read: Callable[[int], Any], index: int) -> None:
        self.value, self.failed = None, False
        try:
            self.value = read(index)
        except Exception:
            # The dataset is called for this sample, and raises its own error.
            self.failed = True


class Picked(NamedTuple):
    """Some samples of a dataset, before its transforms."""

    source: ArraySource | EncodedSource
    indices: np.ndarray
    """Of the samples in `source`."""
    targets: list[Any] | np.ndarray | None
    """An array stands for plain integers. None where `source` reads them itself, as its field "label",
    which holds integers or `ReadTarget`s."""
    names: Any = None
    """Compares equal for two picks of the same encoded images."""

    def listed_targets(self) -> list[Any]:
        return self.targets.tolist() if isinstance(self.targets, np.ndarray) else self.targets or []


class Contents(abc.ABC):
    """A view of a dataset's own containers, which copies nothing."""

    form: Hashable = "encoded"
    """Equal for contents whose samples can share a batch and a plan."""
    reads_targets = False
    """Whether its sources give `ReadTarget`s."""

    @abc.abstractmethod
    def pick(self, indices: np.ndarray, cache: native.ImageCache | None) -> Picked:
        """The samples at indices of 0 or more. Any error has the loader call the dataset instead."""

    @abc.abstractmethod
    def snapshot(self) -> "Contents":
        """Contents that later edits to the dataset's lists don't reach, as they don't reach a worker."""

    def join(self, picks: list[Picked], order: np.ndarray, cache: native.ImageCache | None) -> Picked:
        """The picks of several contents of this form, end to end and then rearranged by `order`."""
        raise NeedsSamples("the parts of the ConcatDataset can't share a batch")


class ArrayContents(Contents):
    """`images` are `(N, H, W, C)` uint8, where C is 1 (mode L) or 3 (mode RGB).

    `casts` says that `__getitem__` calls `int` on each target.
    """

    def __init__(self, images: np.ndarray, targets: Any, casts: bool = False) -> None:
        self.images = images
        self.form = images.shape[1:]
        self._targets = targets
        self._casts = casts
        self._labels: np.ndarray | None = None

    def pick(self, indices: np.ndarray, cache: native.ImageCache | None) -> Picked:
        if indices.max() >= len(self.images):
            raise IndexError(f"Index {indices.max()} is out of range for {len(self.images)} images.")
        if self._labels is not None:
            return Picked(ImageRows(self.images), indices, self._labels[indices])
        targets = self._targets
        if self._casts and type(targets) in (np.ndarray, Tensor) and targets.ndim == 1:
            return Picked(
                ImageRows(self.images), indices, list(map(int, as_numpy(targets)[indices].tolist()))
            )
        found = _items(targets, indices)
        return Picked(ImageRows(self.images), indices, list(map(int, found)) if self._casts else found)

    def snapshot(self) -> Contents:
        contents = ArrayContents(self.images, targets := copy_of(self._targets), self._casts)
        # Picking from a long list of Python's integers would cost a tenth of a small batch's time.
        with contextlib.suppress(OverflowError):
            if type(targets) is list and set(map(type, targets)) == {int}:
                contents._labels = np.fromiter(targets, np.int64, len(targets))
            elif self._casts and type(targets) is Tensor and as_numpy(targets).dtype == np.int64:
                contents._labels = as_numpy(targets) if targets.ndim == 1 else None
        return contents

    def join(self, picks: list[Picked], order: np.ndarray, cache: native.ImageCache | None) -> Picked:
        images = np.concatenate([pick.source[pick.indices]["image"] for pick in picks])
        return Picked(
            ImageRows(images),
            order,
            _items([each for pick in picks for each in pick.listed_targets()], order),
        )


class FileContents(Contents):
    """Files that `native.host.open_rgb` opens. With no `targets`, `files` are `(path, target)` pairs."""

    def __init__(self, files: Sequence[Any], targets: Sequence[Any] | None = None) -> None:
        self._files = files
        self._targets = targets

    def pick(self, indices: np.ndarray, cache: native.ImageCache | None) -> Picked:
        files = _items(self._files, indices)
        if self._targets is None:
            return _files_picked([path for path, _ in files], [target for _, target in files], cache)
        return _files_picked(files, _items(self._targets, indices), cache)

    def snapshot(self) -> Contents:
        return FileContents(copy_of(self._files), copy_of(self._targets))

    def join(self, picks: list[Picked], order: np.ndarray, cache: native.ImageCache | None) -> Picked:
        paths = [path for pick in picks for path in pick.names]
        targets = [target for pick in picks for target in pick.listed_targets()]
        return _files_picked(_items(paths, order), _items(targets, order), cache)


class ImageRows(ArraySource):
    """An `(N, H, W, C)` array as a source of the field "image"."""

    def __init__(self, images: np.ndarray) -> None:
        self.images = images

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: Any) -> dict[str, np.ndarray]:
        return {"image": self.images[index]}

    def _gather(self, indices: np.ndarray, pool: BufferPool) -> dict[str, np.ndarray]:
        return {"image": np.asarray(pool.gather(self.images, indices))}

    def _image_size(self) -> Size:
        return self.images.shape[1], self.images.shape[2]

    def _row_bytes(self) -> float:
        return np.inf if isinstance(self.images, np.memmap) else self.images[:1].nbytes


def array_contents(images: Any, targets: Any, *, casts: bool) -> ArrayContents | None:
    """None unless `images` are `(N, H, W)` or `(N, H, W, 3)` uint8."""
    if type(images) not in (np.ndarray, np.memmap) or targets is None:
        return None
    if images.dtype != np.uint8 or images.ndim < 3 or images.shape[3:] not in ((), (3,)):
        return None
    return ArrayContents(images[..., None] if images.ndim == 3 else images, targets, casts)


def copy_of(values: Any) -> Any:
    """A copy of a list, an array or a tensor. Anything else is taken not to change."""
    if type(values) is Tensor:
        return values.clone()
    return copy.copy(values) if type(values) in (list, np.ndarray) else values


def _items(container: Any, indices: np.ndarray) -> list[Any]:
    if type(container) not in (list, tuple, range, np.ndarray, Tensor):
        # Its `__getitem__` is the user's code, which is to run where and when torch would run it.
        raise NeedsSamples(f"the dataset keeps its samples in a {type(container).__name__}")
    return list(map(container.__getitem__, indices.tolist()))


def _files_picked(paths: list[Any], targets: list[Any], cache: native.ImageCache | None) -> Picked:
    paths = list(map(os.fspath, paths))
    return Picked(native.ImageFileSource(paths, cache=cache), np.arange(len(paths)), targets, paths)
