"""EuroSAT."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from datarax_compat.datasets._files import missing_folder, require_folders
from datarax_compat.datasets.folder import ImageFolder, default_loader
from datarax_compat.datasets.utils import download_and_extract_archive

__all__ = ["EuroSAT"]


class EuroSAT(ImageFolder):
    """Satellite images of ten kinds of land, in RGB: an `ImageFolder` of `root/eurosat/2750/`.

    `download` says whether to download that folder if it is missing.
    """

    _URL = (
        "https://huggingface.co/datasets/torchgeo/eurosat/resolve/"
        "c877bcd43f099cd0196738f714544e355477f3fd/EuroSAT.zip"
    )
    _MD5 = "c8fa014336c82ac7804f0398fcb19387"

    def __init__(
        self,
        root: str | Path,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
        loader: Callable[[str], Any] = default_loader,
    ) -> None:
        root = os.path.expanduser(root)
        self._base_folder = os.path.join(root, "eurosat")
        self._data_folder = os.path.join(self._base_folder, "2750")
        if download:
            self.download()
        require_folders(self._data_folder)
        super().__init__(self._data_folder, transform, target_transform, loader)
        self.root = root

    def download(self) -> None:
        """Downloads and unpacks the images, unless they are there."""
        if missing_folder(self._data_folder):
            download_and_extract_archive(self._URL, self._base_folder, md5=self._MD5)
