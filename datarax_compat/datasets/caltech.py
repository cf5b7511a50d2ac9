"""Caltech 101 and Caltech 256."""

import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from datarax_compat.datasets._files import (
    list_folder,
    missing_folder,
    one_or_tuple,
    read_mat,
    require_folders,
)
from datarax_compat.datasets._junk import reporting_junk
from datarax_compat.datasets.folder import IMG_EXTENSIONS
from datarax_compat.datasets.utils import download_and_extract_archive, extract_archive, verify_str_arg
from datarax_compat.datasets.vision import VisionDataset
from native.host import open_image

__all__ = ["Caltech101", "Caltech256"]

_ANNOTATION_FOLDERS = {
    "Faces": "Faces_2",
    "Faces_easy": "Faces_3",
    "Motorbikes": "Motorbikes_16",
    "airplanes": "Airplanes_Side_2",
}
_NUMBERED = re.compile(r"(?:image|\d{3})_(\d{4})\.jpg")


def _image_numbers(folder: str) -> list[int]:
    """The sorted numbers of a category's images. The official folders hold a few other files too."""
    numbers = []
    for name in list_folder(folder):
        if match := _NUMBERED.fullmatch(name):
            numbers.append(int(match[1]))
        elif name.lower().endswith(IMG_EXTENSIONS):
            raise RuntimeError(
                f"{os.path.join(folder, name)} has no image number in its name, and samples are found by "
                "that. Name it like its neighbours, or move it away."
            )
    return sorted(numbers)


class _Caltech(VisionDataset):
    """The base of both datasets, which have a folder for each category, with images numbered from 1."""

    _IMAGES: str

    def _list(self, download: bool) -> None:
        if download:
            self.download()
        require_folders(folder := os.path.join(self.root, self._IMAGES))
        self.index: list[int] = []
        self.y: list[int] = []
        with reporting_junk():
            self.categories = sorted(set(list_folder(folder)) - {"BACKGROUND_Google"})
            for label, category in enumerate(self.categories):
                numbers = _image_numbers(os.path.join(folder, category))
                self.index += numbers
                self.y += [label] * len(numbers)

    def _open(self, index: int, prefix: str) -> Any:
        name = f"{prefix}_{self.index[index]:04d}.jpg"
        return open_image(os.path.join(self.root, self._IMAGES, self.categories[self.y[index]], name))

    def __len__(self) -> int:
        return len(self.index)

    def download(self) -> None:
        """Downloads and unpacks the images, unless they are there."""
        if missing_folder(os.path.join(self.root, self._IMAGES)):
            self._download()

    def _download(self) -> None:
        raise NotImplementedError


class Caltech101(_Caltech):
    """Photos of 101 kinds of object. A sample is `(PIL image, target)`. Some images are grey, and stay so.

    Args:
        root: the folder that holds `caltech101/`.
        target_type: "category" for the class index, or "annotation" for the object's outline as a `(2, N)`
            NumPy array, which needs SciPy. A list of both gives a tuple.
        transform: applied to the image.
        target_transform: applied to the target.
        download: whether to download the files if they are missing.

    Attributes:
        categories: the sorted class names.
        y, index: each image's class, and its number within the class.
    """

    _IMAGES = "101_ObjectCategories"
    _URL = "https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip"
    _MD5 = "3138e1922a9193bfa496528edbbc45d0"

    def __init__(
        self,
        root: str | Path,
        target_type: list[str] | str = "category",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
    ) -> None:
        folder = os.path.join(root, "caltech101")
        super().__init__(folder, transform=transform, target_transform=target_transform)
        self.target_type = [
            verify_str_arg(kind, "target_type", ("category", "annotation"))
            for kind in ([target_type] if isinstance(target_type, str) else target_type)
        ]
        self._list(download)
        self.annotation_categories = [_ANNOTATION_FOLDERS.get(name, name) for name in self.categories]

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        parts = [self.y[index] if kind == "category" else self._outline(index) for kind in self.target_type]
        return self._transformed(self._open(index, "image"), one_or_tuple(parts))

    def extra_repr(self) -> str:
        return f"Target type: {self.target_type}"

    def _outline(self, index: int) -> Any:
        folder = Path(self.root, "Annotations", self.annotation_categories[self.y[index]])
        return read_mat(folder / f"annotation_{self.index[index]:04d}.mat")["obj_contour"]

    def _download(self) -> None:
        download_and_extract_archive(self._URL, self.root, md5=self._MD5, remove_finished=True)
        inner = Path(self.root, "caltech-101")
        # The images come last, since their folder says that all is there.
        for archive in [*inner.glob("[!.]*.tar"), *inner.glob("[!.]*.gz")]:
            extract_archive(archive, self.root)
        shutil.rmtree(inner)


class Caltech256(_Caltech):
    """Photos of 256 kinds of object, and of clutter. A sample is `(PIL image, class index)`.

    `root` holds `caltech256/`. The other arguments and the attributes are as for `Caltech101`.
    """

    _IMAGES = "256_ObjectCategories"
    _URL = "https://data.caltech.edu/records/nyy15-4j048/files/256_ObjectCategories.tar"
    _MD5 = "67b4f42ca05d46448c6bb8ecd2220f6d"

    def __init__(
        self,
        root: str | Path,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
    ) -> None:
        folder = os.path.join(root, "caltech256")
        super().__init__(folder, transform=transform, target_transform=target_transform)
        self._list(download)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._transformed(self._open(index, f"{self.y[index] + 1:03d}"), self.y[index])

    def _download(self) -> None:
        download_and_extract_archive(self._URL, self.root, md5=self._MD5)
