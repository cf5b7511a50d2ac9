"""The base class of datasets that list their image files and labels."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from datarax_compat._contents import Contents, FileContents
from datarax_compat.datasets._builtin import builtin, is_builtin
from datarax_compat.datasets.folder import _is_rgb_loader
from datarax_compat.datasets.vision import VisionDataset


@builtin
class LabelledFiles(VisionDataset):
    """A dataset whose subclass fills a list of image files, and a list of their labels."""

    # torchvision's private names: it has no public ones, so users' code reads and replaces these.
    _image_files: list[Path]
    _labels: list[int]
    _split: str
    loader: Callable[[str | Path], Any]

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        return self._transformed(self.loader(self._image_files[idx]), self._labels[idx])

    def __len__(self) -> int:
        return len(self._image_files)

    def extra_repr(self) -> str:
        return f"split={self._split}"

    def _contents(self) -> Contents | None:
        if is_builtin(self) and _is_rgb_loader(self.loader):
            return FileContents(self._image_files, self._labels)
        return None
