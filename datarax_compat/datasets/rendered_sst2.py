"""Rendered SST2."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from datarax_compat.datasets._files import require_folders
from datarax_compat.datasets._listed_samples import ListedSamples
from datarax_compat.datasets.folder import default_loader, make_dataset
from datarax_compat.datasets.utils import verify_str_arg

__all__ = ["RenderedSST2"]

_FOLDERS = {"train": "train", "val": "valid", "test": "test"}


class RenderedSST2(ListedSamples):
    """Pictures of sentences from film reviews. A sample is `(RGB PIL image, 0 if negative or 1 if positive)`.

    `root` holds `rendered-sst2/`, and `split` is "train", "val" or "test". The other arguments are as for
    `Food101`.
    """

    _URL = "https://openaipublic.azureedge.net/clip/data/rendered-sst2.tgz"
    _MD5 = "2384d08e9dcfa4bd55b324e610496ee5"

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
        loader: Callable[[str], Any] = default_loader,
    ) -> None:
        super().__init__(root, loader, transform, target_transform)
        self._split = verify_str_arg(split, "split", _FOLDERS)
        self.classes = ["negative", "positive"]
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}
        folder = Path(self.root, "rendered-sst2", _FOLDERS[split])
        needed = [folder / name for name in self.classes]
        require_folders(*needed, archives=[(self._URL, self._MD5)] if download else [], root=self.root)
        self._samples = make_dataset(folder, self.class_to_idx, extensions="png")

    def extra_repr(self) -> str:
        return f"split={self._split}"
