"""WIDER FACE."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from datarax_compat._tensor.core import wrap
from datarax_compat.datasets._files import (
    line_error,
    missing_folder,
    parse_unsigned,
    read_lines,
    require_folders,
)
from datarax_compat.datasets.utils import (
    download_and_extract_archive,
    download_file_from_google_drive,
    extract_archive,
    verify_str_arg,
)
from datarax_compat.datasets.vision import VisionDataset
from native.host import open_image

__all__ = ["WIDERFace"]

_ATTRIBUTES = ("blur", "expression", "illumination", "occlusion", "pose", "invalid")
"""In the order in which torchvision names the columns that follow a box."""


class WIDERFace(VisionDataset):
    """Photos with many faces. A sample is `(PIL image, target)`, and the target is None in "test".

    A target is a dict of int64 Tensors with a row for each face: "bbox" as XYWH, "blur", "expression",
    "illumination", "occlusion", "pose" and "invalid". A photo with no faces has one row of zeros.

    Args:
        root: the folder that holds `widerface/`.
        split: "train", "val" or "test".
        transform: applied to the image.
        target_transform: applied to the target.
        download: whether to download the files if they are missing. That needs gdown.

    Attributes:
        img_info: each image's "img_path" and "annotations".
    """

    BASE_FOLDER = "widerface"
    FILE_LIST: ClassVar[list[tuple[str, str, str]]] = [
        ("15hGDLhsx8bLgLcIRD5DhYt5iBxnjNF1M", "3fedf70df600953d25982bcd13d91ba2", "WIDER_train.zip"),
        ("1GUCogbp16PMGa39thoMMeWxp7Rp5oM8Q", "dfa7d7e790efa35df3788964cf0bbaea", "WIDER_val.zip"),
        ("1HIfDbVEWKmsYKJZm4lchTBDLW5N7dY5T", "e5d8f4248ed24c334bbd12f49c29dd40", "WIDER_test.zip"),
    ]
    ANNOTATIONS_FILE = (
        "http://shuoyang1213.me/WIDERFACE/support/bbx_annotation/wider_face_split.zip",
        "0e3767bcf0e326556d407bf5bff5d27c",
        "wider_face_split.zip",
    )

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
    ) -> None:
        folder = os.path.join(root, self.BASE_FOLDER)
        super().__init__(folder, transform=transform, target_transform=target_transform)
        self.split = verify_str_arg(split, "split", ("train", "val", "test"))
        self._lists, self._images = Path(self.root, "wider_face_split"), Path(self.root, f"WIDER_{split}")
        if download:
            self.download()
        require_folders(self._images, self._lists)
        self.img_info: list[dict[str, Any]] = []
        if split == "test":
            self.parse_test_annotations_file()
        else:
            self.parse_train_val_annotations_file()

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        entry = self.img_info[index]
        return self._transformed(open_image(entry["img_path"]), entry.get("annotations"))

    def __len__(self) -> int:
        return len(self.img_info)

    def extra_repr(self) -> str:
        return f"Split: {self.split}"

    def parse_test_annotations_file(self) -> None:
        """Adds the test images to `img_info`."""
        lines = read_lines(self._lists / "wider_face_test_filelist.txt")
        self.img_info += [{"img_path": self._path(name)} for _, name in lines]

    def parse_train_val_annotations_file(self) -> None:
        """Adds the split's images to `img_info`. Each has a line for its name, its count and every face."""
        path = self._lists / f"wider_face_{self.split}_bbx_gt.txt"
        lines = iter(read_lines(path))

        def next_line(name: str) -> tuple[int, str]:
            if (found := next(lines, None)) is None:
                raise ValueError(f"{path} ends among the faces of {name}. Get it again.")
            return found

        for _, name in lines:
            number, line = next_line(name)
            if (count := parse_unsigned(line)) < 0:
                raise line_error(path, number, line, f"the number of faces in {name}")
            rows = np.array([_face(path, *next_line(name)) for _ in range(max(count, 1))])
            columns = dict(zip(("bbox", *_ATTRIBUTES), (rows[:, :4], *rows.T[4:]), strict=True))
            target = {key: wrap(column.copy()) for key, column in columns.items()}
            self.img_info.append({"img_path": self._path(name), "annotations": target})

    def download(self) -> None:
        """Downloads and unpacks the files of every split, unless they are there."""
        for file_id, md5, name in self.FILE_LIST:
            if missing_folder(Path(self.root, name).with_suffix("")):
                download_file_from_google_drive(file_id, self.root, name, md5)
                extract_archive(Path(self.root, name))
        if missing_folder(self._lists):
            download_and_extract_archive(self.ANNOTATIONS_FILE[0], self.root, md5=self.ANNOTATIONS_FILE[1])

    def _path(self, name: str) -> str:
        return os.path.abspath(self._images / "images" / name)


def _face(path: Path, number: int, line: str) -> np.ndarray:
    try:
        return np.array(line.split(), np.int64).reshape(4 + len(_ATTRIBUTES))
    except (OverflowError, ValueError):
        raise line_error(path, number, line, "a face's ten whole numbers") from None
