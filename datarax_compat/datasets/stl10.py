"""STL-10, in its binary format."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

import numpy as np

from datarax_compat.datasets._files import (
    first_bad_file,
    line_error,
    not_found_error,
    parse_unsigned,
    read_lines,
)
from datarax_compat.datasets._planar_arrays import PlanarArrays
from datarax_compat.datasets.utils import download_and_extract_archive, verify_str_arg

__all__ = ["STL10"]

_IMAGE_BYTES = 3 * 96 * 96
_IMAGES_PER_READ = 256


class STL10(PlanarArrays):
    """Photos in 10 classes, and many with no label. A sample is `(96 x 96 RGB PIL image, class index or -1)`.

    Args:
        root: the folder that holds `stl10_binary/`.
        split: "train", "test", "unlabeled" or "train+unlabeled".
        folds: from 0 to 9, to keep only that fold of the labelled training images. None keeps all.
        transform: applied to the image.
        target_transform: applied to the label.
        download: whether to download the files if they are missing or damaged.

    Attributes:
        data: a `(N, 3, 96, 96)` uint8 NumPy array.
        labels: a `(N,)` NumPy array: uint8, or int64 in a split with unlabelled images.
        classes: the class names, if `class_names.txt` is there.
    """

    base_folder = "stl10_binary"
    url = "http://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz"
    filename = "stl10_binary.tar.gz"
    tgz_md5 = "91f7769df0f17e558f3565bffb0c7dfb"
    class_names_file = "class_names.txt"
    folds_list_file = "fold_indices.txt"
    train_list: ClassVar[list[list[str]]] = [
        ["train_X.bin", "918c2871b30a85fa023e0c44e0bee87f"],
        ["train_y.bin", "5a34089d4802c674881badbb80307741"],
        ["unlabeled_X.bin", "5242ba1fed5e4be9e1e742405eb56ca4"],
    ]
    test_list: ClassVar[list[list[str]]] = [
        ["test_X.bin", "7f263ba9f9e0b06b93213547f721ac82"],
        ["test_y.bin", "36f9794fa4beb8a2c72628de14fa638e"],
    ]
    splits = ("train", "train+unlabeled", "unlabeled", "test")

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        folds: int | None = None,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.split = verify_str_arg(split, "split", self.splits)
        if folds is not None and not (isinstance(folds, int) and 0 <= folds < 10):
            raise ValueError(f"folds must be None or an int from 0 to 9, but is {folds!r}.")
        self.folds = folds
        folder = Path(self.root, self.base_folder)
        if download:
            self.download()
        elif problem := first_bad_file(folder, [*self.train_list, *self.test_list]):
            raise not_found_error(problem)

        files = [folder / name for name, _ in (self.test_list if split == "test" else self.train_list)]
        pixels, labels = np.empty((0, 96, 96, 3), np.uint8), np.empty(0, np.uint8)
        if split != "unlabeled":
            pixels, labels = _append_images(pixels, files[0]), np.fromfile(files[1], np.uint8) - 1
            if len(pixels) != len(labels):
                raise not_found_error(
                    f"{files[0]} has {len(pixels)} images, but {files[1]} has {len(labels)} labels"
                )
        if folds is not None and split.startswith("train"):
            chosen = _read_fold(folder / self.folds_list_file, folds, len(pixels))
            pixels, labels = pixels[chosen], labels[chosen]
        if split.endswith("unlabeled"):
            pixels = _append_images(pixels, files[2])
            labels = np.concatenate([labels, np.full(len(pixels) - len(labels), -1, np.int64)])
        self.data, self.labels = pixels.transpose(0, 3, 1, 2), labels
        if (folder / self.class_names_file).is_file():
            self.classes = [name for _, name in read_lines(folder / self.class_names_file)]

    def download(self) -> None:
        """Downloads and unpacks the archive, unless every file is there and whole."""
        if first_bad_file(Path(self.root, self.base_folder), [*self.train_list, *self.test_list]):
            download_and_extract_archive(self.url, self.root, filename=self.filename, md5=self.tgz_md5)


def _append_images(pixels: np.ndarray, path: Path) -> np.ndarray:
    """`pixels`, then the file's images. Reading in parts keeps 2.7 GB from being in memory twice."""
    count, extra = divmod(os.path.getsize(path), _IMAGE_BYTES)
    if extra:
        raise not_found_error(f"{path} ends inside image {count}")
    joined = np.empty((len(pixels) + count, 96, 96, 3), np.uint8)
    joined[: len(pixels)] = pixels
    with open(path, "rb") as file:
        for start in range(len(pixels), len(joined), _IMAGES_PER_READ):
            planes = np.frombuffer(file.read(_IMAGES_PER_READ * _IMAGE_BYTES), np.uint8).reshape(
                -1, 3, 96, 96
            )
            # The file holds each plane column by column.
            for channel in range(3):
                joined[start : start + len(planes), ..., channel] = planes[:, channel].swapaxes(1, 2)
    return joined


def _read_fold(path: Path, fold: int, count: int) -> list[int]:
    folds = []
    for number, line in read_lines(path):
        if not all(0 <= parse_unsigned(field) < count for field in line.split()):
            raise line_error(path, number, line, f"indices below {count} with spaces between them")
        folds.append([int(field) for field in line.split()])
    if fold >= len(folds):
        raise IndexError(f"{path} lists {len(folds)} folds, one to a line, so it has no fold {fold}.")
    return folds[fold]
