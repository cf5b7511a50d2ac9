"""The base of datasets that torchvision keeps as one list of `(path, label)` pairs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from datarax_compat.datasets.folder import DatasetFolder
from datarax_compat.datasets.vision import VisionDataset


class ListedSamples(DatasetFolder):
    """A `DatasetFolder` whose subclass fills `_samples` itself, instead of having a folder scanned."""

    # torchvision's private name: it has no public one, so users' code reads and replaces this.
    _samples: list[tuple[str, Any]]

    def __init__(
        self,
        root: str | Path,
        loader: Callable[[str], Any],
        transform: Callable | None,
        target_transform: Callable | None,
    ) -> None:
        VisionDataset.__init__(self, root, transform=transform, target_transform=target_transform)
        self.loader = loader

    @property
    def samples(self) -> list[tuple[str, Any]]:
        return self._samples

    @samples.setter
    def samples(self, samples: list[tuple[str, Any]]) -> None:
        self._samples = samples
