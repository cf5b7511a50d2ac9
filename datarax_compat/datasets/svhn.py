"""Street View House Numbers."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

import numpy as np

from datarax_compat.datasets._files import first_bad_file, not_found_error, read_mat
from datarax_compat.datasets._planar_arrays import PlanarArrays
from datarax_compat.datasets.utils import download_url, verify_str_arg

__all__ = ["SVHN"]

_SITE = "http://ufldl.stanford.edu/housenumbers"


class SVHN(PlanarArrays):
    """Digits cut from photos of houses. A sample is `(32 x 32 RGB PIL image, digit)`. It needs SciPy.

    Args:
        root: the folder that holds `train_32x32.mat` and the like.
        split: "train", "test" or "extra".
        transform: applied to the image.
        target_transform: applied to the label.
        download: whether to download the split's file if it is missing or damaged.

    Attributes:
        data: a `(N, 3, 32, 32)` uint8 NumPy array.
        labels: a `(N,)` int64 NumPy array. Zero is 0 here, though the files call it 10.
    """

    split_list: ClassVar[dict[str, list[str]]] = {
        "train": [f"{_SITE}/train_32x32.mat", "train_32x32.mat", "e26dedcc434d2e4c54c9b2d4a06d8373"],
        "test": [f"{_SITE}/test_32x32.mat", "test_32x32.mat", "eb5a983be6a315427106f1b164d9cef3"],
        "extra": [f"{_SITE}/extra_32x32.mat", "extra_32x32.mat", "a93ce644f1a588dc4d68dda5feec44a7"],
    }

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.split = verify_str_arg(split, "split", self.split_list)
        self.url, self.filename, self.file_md5 = self.split_list[split]
        if download:
            self.download()
        elif problem := first_bad_file(self.root, [(self.filename, self.file_md5)]):
            raise not_found_error(problem)
        content = read_mat(os.path.join(self.root, self.filename))
        self.data = np.ascontiguousarray(np.moveaxis(content["X"], 3, 0)).transpose(0, 3, 1, 2)
        self.labels = content["y"].ravel().astype(np.int64)
        self.labels[self.labels == 10] = 0

    def download(self) -> None:
        """Downloads the split's file, unless it is there and whole."""
        download_url(self.url, self.root, self.filename, self.file_md5)
