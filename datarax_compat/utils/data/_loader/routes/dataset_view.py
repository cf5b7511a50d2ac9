"""A built-in dataset, seen through the `Subset`s and `ConcatDataset`s around it."""

import array
import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

import native
from datarax_compat._chains import Chain, Steps, TranslationCache, Untraceable, translate
from datarax_compat._contents import ArrayContents, Contents, NeedsSamples, Picked, copy_of
from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor
from datarax_compat.utils.data.dataset import ConcatDataset, Subset
from native._pipeline.job import Job

_WRAPPER_METHODS = {cls: cls.__getitem__ for cls in (Subset, ConcatDataset)}
_SUBSET_GETITEMS = Subset.__getitems__


class _Leaf:
    """A built-in dataset in the tree of wrappers."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents

    def pick(self, indices: np.ndarray, cache: native.ImageCache | None) -> Picked:
        return self.contents.pick(indices, cache)


class _Subset:
    """A `Subset` in the tree of wrappers."""

    def __init__(self, inner: "_Node", indices: Any) -> None:
        if not (type(indices) in (list, tuple, range, np.ndarray, Tensor) or is_torch_tensor(indices)):
            raise NeedsSamples(f"a Subset's indices are a {type(indices).__name__}")
        self.contents: Contents = inner.contents
        self._inner = inner
        self._indices = indices

    def pick(self, indices: np.ndarray, cache: native.ImageCache | None) -> Picked:
        table = self._indices
        if type(table) in (list, tuple, range):
            return self._inner.pick(integers(list(map(table.__getitem__, indices.tolist()))), cache)
        return self._inner.pick(integers(as_numpy(table)[indices]), cache)


class _Concat:
    """A `ConcatDataset` in the tree of wrappers."""

    def __init__(self, parts: list["_Node"], ends: list[int]) -> None:
        self.contents: Contents = parts[0].contents
        self._parts = parts
        self._starts = np.array([0, *ends])

    def pick(self, indices: np.ndarray, cache: native.ImageCache | None) -> Picked:
        owners = np.searchsorted(self._starts[1:], indices, side="right")
        picks = [
            self._parts[owner].pick(indices[owners == owner] - self._starts[owner], cache)
            for owner in np.unique(owners).tolist()
        ]
        if len(picks) == 1:
            return picks[0]
        return self.contents.join(picks, np.argsort(np.argsort(owners, kind="stable")), cache)


_Node = _Leaf | _Subset | _Concat


class DatasetView:
    """A dataset's samples before their transform, and the chain that the transform translates to.

    Args:
        snapshot: keep later edits to the dataset's lists out of the view.

    Attributes:
        target_transform: the one that all parts of the dataset share.
        reads_targets: whether some targets are read with the images, and have yet to be collated.
        has_operators: whether a step is a native operator of the user's.
        has_torchvision: whether a step is an object of torchvision's.
        loading: how the engine gets an image, for `explain()`.
        image_size: the (height, width) that all images share before the transform, if they do.

    Raises:
        NeedsSamples: the dataset or its transform has code of the user's in it.
    """

    def __init__(self, dataset: Any, translations: TranslationCache, snapshot: bool = False) -> None:
        self._dataset = dataset
        self._snapshot = snapshot
        self._leaves: list[tuple[Any, Contents]] = []
        self._root = self._read(dataset)
        first, contents = self._leaves[0]
        steps = [_steps_of(each, translations) for each, _ in self._leaves]
        self._steps = steps[0]
        self.chain = _chain_of(steps[0])
        self.has_operators = steps[0].watch.has_operators
        self.has_torchvision = steps[0].watch.has_torchvision
        self.ends_in_torchvision = steps[0].ends_in_torchvision
        self.image_size = contents.images.shape[1:3] if isinstance(contents, ArrayContents) else None
        self.form = type(contents), contents.form
        self.is_encoded = not isinstance(contents, ArrayContents)
        self.loading = "decode" if self.is_encoded else "load"
        self.is_one_dataset = len(self._leaves) == 1
        self.target_transform = first.target_transform
        self.reads_targets = any(each.reads_targets for _, each in self._leaves)
        for (other, its_contents), its_steps in zip(self._leaves[1:], steps[1:], strict=True):
            if (type(its_contents), its_contents.form) != self.form:
                raise NeedsSamples("the parts of the ConcatDataset hold different kinds of image")
            if _chain_of(its_steps) is not self.chain or other.target_transform is not self.target_transform:
                raise NeedsSamples("the parts of the ConcatDataset have different transforms")

    def is_like(self, other: "DatasetView") -> bool:
        """Whether the same plan and the same functions load both."""
        same = self.chain is other.chain and self.target_transform is other.target_transform
        return same and (self.form, self.reads_targets) == (other.form, other.reads_targets)

    def generators(self) -> set[str]:
        """Those that the chain would draw from if it were called, named as the fields of `Seeds` are."""
        if not self.chain.operator.is_random():
            return set()
        return {name for step in self._steps.watch.transforms for name in _generators_of(step)}

    def keyed_samples(self, job: Job) -> Callable[[int], Any]:
        """What gives the dataset's sample for a row of the job, with the draws that the engine has for it."""
        indices, keys = job.local_indices, list(job.local_keys().each())
        key = keys[0]

        def transform(image: Any) -> Any:
            result = self._steps.keyed(image, key.words)
            return self._steps.transform(image) if result is None else result

        def sample(row: int) -> Any:
            nonlocal key
            key = keys[row]
            return dataset[indices[row]]

        dataset = _with_transform(self._dataset, transform)
        return sample

    def _read(self, dataset: Any) -> _Node:
        kind: Any = type(dataset)
        if kind in _WRAPPER_METHODS and kind.__getitem__ is _WRAPPER_METHODS[kind]:
            if kind is ConcatDataset:
                return _Concat(list(map(self._read, dataset.datasets)), dataset.cumulative_sizes)
            if kind.__getitems__ is _SUBSET_GETITEMS:
                indices = copy_of(dataset.indices) if self._snapshot else dataset.indices
                return _Subset(self._read(dataset.dataset), indices)
        contents = dataset._contents() if hasattr(kind, "_builtin_readers") else None
        if contents is None:
            reason = getattr(kind, "_why_by_sample", lambda _: "")(dataset)
            raise NeedsSamples(reason or f"{kind.__name__} loads its samples with code of its own")
        self._leaves.append((dataset, contents))
        return _Leaf(contents.snapshot() if self._snapshot else contents)

    def pick(self, indices: Any, cache: native.ImageCache | None) -> Picked:
        """The samples that `dataset[i]` would transform, for each i.

        Raises:
            NeedsSamples: it can't be sure what `dataset[i]` does with one of the indices.
        """
        try:
            return self._root.pick(integers(indices), cache)
        except (LookupError, OverflowError, TypeError, ValueError) as error:
            raise NeedsSamples(f"a sample is not a usual one ({type(error).__name__}: {error})") from error


def _generators_of(step: Any) -> tuple[str, ...]:
    """A step that has no operator of its own is one of a container's, and is taken to draw."""
    for kind in step._takes:
        with contextlib.suppress(Untraceable):
            return step._draws_from if translate(step, kind)[0].is_random() else ()
    return step._draws_from


def _with_transform(dataset: Any, transform: Callable[[Any], Any]) -> Any:
    """A shallow copy of a built-in dataset, and of the wrappers around it, that has another transform."""
    clone: Any = object.__new__(type(dataset))
    vars(clone).update(vars(dataset))
    if type(dataset) is Subset:
        clone.dataset = _with_transform(dataset.dataset, transform)
    elif type(dataset) is ConcatDataset:
        clone.datasets = [_with_transform(part, transform) for part in dataset.datasets]
    else:
        clone.transform = transform
    return clone


def decodes_files(dataset: Any) -> bool:
    """Whether it is a built-in dataset of encoded images, or a `Subset` of one."""
    while type(dataset) is Subset:
        dataset = dataset.dataset
    contents = dataset._contents() if hasattr(type(dataset), "_builtin_readers") else None
    return contents is not None and not isinstance(contents, ArrayContents)


def _steps_of(dataset: Any, translations: TranslationCache) -> Steps:
    if dataset.transform is None:
        raise NeedsSamples("the dataset has no transform")
    return translations.steps_of(dataset.transform)


def _chain_of(steps: Steps) -> Chain:
    if not isinstance(chain := steps.chain(), Chain):
        raise NeedsSamples(chain)
    return chain


def integers(indices: Any) -> np.ndarray:
    """Indices as int64, if they are plain integers of 0 or more, which every container reads alike."""
    if not isinstance(indices, np.ndarray):
        kinds = set(map(type, indices))
        if kinds != {int}:
            indices = [_scalar(index) for index in indices]
        indices = np.frombuffer(array.array("q", indices), np.int64)
    if indices.ndim != 1 or not len(indices) or not _is_index(indices.dtype) or indices.min() < 0:
        raise NeedsSamples("the indices are not all integers of 0 or more")
    return indices.astype(np.int64, copy=False)


def _is_index(dtype: np.dtype) -> bool:
    # A tensor of uint8 is a mask.
    return dtype.kind in "iu" and dtype != np.uint8


def _scalar(index: Any) -> int:
    if type(index) is int:
        return index
    if isinstance(index, np.integer | Tensor) or is_torch_tensor(index):
        value = as_numpy(index)
        if not value.ndim and _is_index(value.dtype):
            return int(value)
    raise NeedsSamples(f"an index is a {type(index).__name__}, and not an integer")


def integer_labels(targets: list[Any] | np.ndarray) -> np.ndarray:
    """The targets as `default_collate` would stack them, if they are integers."""
    if isinstance(targets, np.ndarray):
        return targets
    if not set(map(type, targets)) <= {int, np.int64}:
        raise NeedsSamples("the targets are not all integers")
    try:
        return np.array(targets, np.int64)
    except OverflowError as error:
        raise NeedsSamples("a target is too large for 64 bits") from error
