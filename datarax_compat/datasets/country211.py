"""Country211."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from datarax_compat.datasets._files import require_folders
from datarax_compat.datasets.folder import ImageFolder, default_loader
from datarax_compat.datasets.utils import verify_str_arg

__all__ = ["Country211"]


class Country211(ImageFolder):
    """Photos by the country in which they were taken: an `ImageFolder` of `root/country211/<split>/`.

    `split` is "train", "valid" or "test". `download` says whether to download the folder if it is missing.
    """

    _URL = "https://openaipublic.azureedge.net/clip/data/country211.tgz"
    _MD5 = "84988d7644798601126c29e9877aab6a"

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
        loader: Callable[[str], Any] = default_loader,
    ) -> None:
        self._split = verify_str_arg(split, "split", ("train", "valid", "test"))
        root = str(Path(root).expanduser())
        folder = os.path.join(root, "country211", split)
        require_folders(folder, archives=[(self._URL, self._MD5)] if download else [], root=root)
        super().__init__(folder, transform, target_transform, loader)
        self.root = root
