"""CelebA."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from datarax_compat._tensor import Tensor
from datarax_compat.datasets._files import (
    first_bad_file,
    missing_folder,
    not_found_error,
    one_or_tuple,
    read_text,
)
from datarax_compat.datasets.utils import download_file_from_google_drive, extract_archive, verify_str_arg
from datarax_compat.datasets.vision import VisionDataset
from native.host import open_image

__all__ = ["CelebA"]

_SPLITS = ("train", "valid", "test", "all")
_IMAGES = "img_align_celeba"
_ATTRIBUTE_OF = {"attr": "attr", "identity": "identity", "bbox": "bbox", "landmarks": "landmarks_align"}


class CelebA(VisionDataset):
    """Aligned photos of faces. A sample is `(PIL image, target)`.

    Args:
        root: the folder that holds `celeba/`.
        split: "train", "valid", "test" or "all".
        target_type: "attr" for 40 flags of 0 or 1, "identity" for the person's number, "bbox" for x, y,
            width and height in the unaligned photo, or "landmarks" for five points as x, y, x, y and so on.
            A list of several gives a tuple, and an empty list gives None.
        transform: applied to the image.
        target_transform: applied to the target.
        download: whether to download the files if they are missing or damaged. It needs gdown.

    Attributes:
        filename: each image's name.
        attr, identity, bbox, landmarks_align: int64 Tensors with a row for each image.
        attr_names: the heading of the attributes' table.
    """

    base_folder = "celeba"
    file_list: ClassVar[list[tuple[str, str, str]]] = [
        ("0B7EVK8r0v71pZjFTYXZWM3FlRnM", "00d2c5bc6d35e252742224ab0c1e8fcb", "img_align_celeba.zip"),
        ("0B7EVK8r0v71pblRyaVFSWGxPY0U", "75e246fa4810816ffd6ee81facbd244c", "list_attr_celeba.txt"),
        ("1_ee_0u7vcNLOfNLegJRHmolfH5ICW-XS", "32bd1bd63d3c78cd57e08160ec5ed1e2", "identity_CelebA.txt"),
        ("0B7EVK8r0v71pbThiMVRxWXZ4dU0", "00566efa6fedff7a56946cd1c10f1c16", "list_bbox_celeba.txt"),
        (
            "0B7EVK8r0v71pd0FJY3Blby1HUTQ",
            "cc24ecafdb5b50baae59b03474781f8c",
            "list_landmarks_align_celeba.txt",
        ),
        ("0B7EVK8r0v71pY0NSMzRuSXJEVkk", "d32c9cbf5e040fd4025c592c306e6668", "list_eval_partition.txt"),
    ]

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        target_type: list[str] | str = "attr",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.split = split
        part = verify_str_arg(split.lower() if isinstance(split, str) else split, "split", _SPLITS)
        self.target_type = [
            verify_str_arg(kind, "target_type", _ATTRIBUTE_OF)
            for kind in ([target_type] if isinstance(target_type, str) else target_type)
        ]
        if target_transform is not None and not self.target_type:
            raise RuntimeError("target_type is empty, so there is nothing for target_transform. Drop one.")
        if download:
            self.download()
        if not self._check_integrity():
            raise not_found_error(self._file_problem())

        folder = Path(self.root, self.base_folder)
        _, names, parts = _read_table(folder / "list_eval_partition.txt", headed=False)
        chosen = np.flatnonzero((parts[:, 0] == _SPLITS.index(part)) | (part == "all"))
        self.filename = [names[row] for row in chosen]

        def rows_of(name: str, headed: bool = True) -> tuple[list[str], np.ndarray]:
            heading, images, values = _read_table(folder / name, headed)
            if images != names:
                raise not_found_error(f"{folder / name} lists other images than list_eval_partition.txt")
            return heading, values[chosen]

        self.attr_names, signs = rows_of("list_attr_celeba.txt")
        self.attr = Tensor._wrap((signs + 1) // 2)
        self.identity = Tensor._wrap(rows_of("identity_CelebA.txt", headed=False)[1])
        self.bbox = Tensor._wrap(rows_of("list_bbox_celeba.txt")[1])
        self.landmarks_align = Tensor._wrap(rows_of("list_landmarks_align_celeba.txt")[1])

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image = open_image(os.path.join(self.root, self.base_folder, _IMAGES, self.filename[index]))
        parts = [
            getattr(self, _ATTRIBUTE_OF[kind])[index, 0 if kind == "identity" else slice(None)]
            for kind in self.target_type
        ]
        return self._transformed(image, one_or_tuple(parts))

    def __len__(self) -> int:
        return len(self.attr)

    def extra_repr(self) -> str:
        return f"Target type: {self.target_type}\nSplit: {self.split}"

    def download(self) -> None:
        """Downloads whichever of the images and the tables are missing or damaged."""
        if self._check_integrity():
            return
        folder = Path(self.root, self.base_folder)
        for file_id, md5, name in self.file_list:
            is_archive = name.endswith(".zip")
            if not is_archive or missing_folder(folder / _IMAGES):
                download_file_from_google_drive(file_id, folder, name, md5)
                if is_archive:
                    extract_archive(folder / name)

    def _file_problem(self) -> str | None:
        folder = Path(self.root, self.base_folder)
        tables = [(name, md5) for _, md5, name in self.file_list if not name.endswith((".zip", ".7z"))]
        return missing_folder(folder / _IMAGES) or first_bad_file(folder, tables)

    # The official download often fails, so users override this, by torchvision's name, to take other copies.
    def _check_integrity(self) -> bool:
        return self._file_problem() is None


def _read_table(path: Path, headed: bool) -> tuple[list[str], list[str], np.ndarray]:
    """The heading, and each row's image and integers. A headed table starts with its count of rows."""
    # Not stripped: the official heading ends in a space, from which torchvision makes a 41st, empty name.
    lines = [line for line in read_text(path).splitlines() if line.strip()]
    heading = re.split(" +", lines[1].lstrip()) if headed and len(lines) > 1 else []
    rows = [line.split(None, 1) for line in lines[2 if headed else 0 :]]
    try:
        names, numbers = zip(*rows, strict=True)
        return heading, list(names), np.loadtxt(numbers, np.int64, comments=None, ndmin=2)
    except ValueError as error:
        raise not_found_error(
            f"each row of {path} must be an image's name and then integers ({error})"
        ) from error
