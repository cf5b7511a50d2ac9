"""The base class of image datasets."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from datarax_compat.utils.data.dataset import Dataset

__all__ = ["StandardTransform", "VisionDataset"]

_Sample_co = TypeVar("_Sample_co", covariant=True)


class VisionDataset(Dataset[_Sample_co]):
    """Holds a root folder and transforms. A subclass defines `__getitem__` and `__len__`.

    Args:
        root: the dataset's folder.
        transforms: takes an image and its target, and returns both. It excludes the next two.
        transform: takes and returns an image.
        target_transform: takes and returns a target.
    """

    _repr_indent = 4

    def __init__(
        self,
        root: str | Path | None = None,
        transforms: Callable | None = None,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
    ) -> None:
        if transform is not None or target_transform is not None:
            if transforms is not None:
                raise ValueError(
                    "Pass either transforms, which takes the image and its target together, or transform "
                    "and target_transform, but not both kinds."
                )
            transforms = StandardTransform(transform, target_transform)
        self.root: Any = os.path.expanduser(root) if isinstance(root, str) else root
        self.transforms = transforms
        self.transform = transform
        self.target_transform = target_transform

    def __getitem__(self, index: int) -> _Sample_co:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__.")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__.")

    def __repr__(self) -> str:
        facts = [f"Number of datapoints: {len(self)}"]
        if self.root is not None:
            facts.append(f"Root location: {self.root}")
        facts.extend(self.extra_repr().splitlines())
        if getattr(self, "transforms", None) is not None:
            facts.append(repr(self.transforms))
        return ("\n" + " " * self._repr_indent).join([f"Dataset {type(self).__name__}", *facts])

    def extra_repr(self) -> str:
        """Lines that a subclass adds to `repr`."""
        return ""

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        # Not self.transforms, which misses a transform that is assigned after construction.
        return _apply(self, image, target)


class StandardTransform:
    """Joins an image's transform and a target's into one callable of both."""

    def __init__(self, transform: Callable | None = None, target_transform: Callable | None = None) -> None:
        self.transform = transform
        self.target_transform = target_transform

    def __call__(self, input: Any, target: Any) -> tuple[Any, Any]:
        return _apply(self, input, target)

    def __repr__(self) -> str:
        lines = [type(self).__name__]
        for label, step in (("Transform: ", self.transform), ("Target transform: ", self.target_transform)):
            if step is not None:
                lines.append(label + ("\n" + " " * len(label)).join(repr(step).splitlines()))
        return "\n".join(lines)


def _apply(owner: VisionDataset | StandardTransform, image: Any, target: Any) -> tuple[Any, Any]:
    return (
        image if owner.transform is None else owner.transform(image),
        target if owner.target_transform is None else owner.target_transform(target),
    )
