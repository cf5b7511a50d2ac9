"""CIFAR-10 and CIFAR-100, in their Python format."""

import os
import reprlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from datarax_compat._contents import Contents, array_contents
from datarax_compat.datasets._builtin import builtin, is_builtin
from datarax_compat.datasets._files import first_bad_file, not_found_error
from datarax_compat.datasets._pickles import safe_unpickle
from datarax_compat.datasets.utils import download_and_extract_archive
from datarax_compat.datasets.vision import VisionDataset

__all__ = ["CIFAR10", "CIFAR100"]


@builtin
class CIFAR10(VisionDataset):
    """Small photos in 10 classes. A sample is `(32 x 32 RGB PIL image, class index)`.

    For other files in this format, set `train_list`, `test_list` and `meta` on a subclass.

    Args:
        root: the folder that holds `cifar-10-batches-py/`.
        train: the training set, or the test set.
        transform: applied to the image.
        target_transform: applied to the label.
        download: whether to download the files if they are missing or damaged.

    Attributes:
        data: a `(N, 32, 32, 3)` uint8 NumPy array.
        targets: a list of class indices.
        classes: the class names.
        class_to_idx: each name's index.
    """

    base_folder = "cifar-10-batches-py"
    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    filename = "cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    train_list: ClassVar[list[list[str]]] = [
        ["data_batch_1", "c99cafc152244af753f735de768cd75f"],
        ["data_batch_2", "d4bba439e000b95fd0a9bffe97cbabec"],
        ["data_batch_3", "54ebc095f3ab1f0389bbae665268c751"],
        ["data_batch_4", "634d18415352ddfa80567beed471001a"],
        ["data_batch_5", "482c414d41f54cd18b22e5b47cb7c3cb"],
    ]
    test_list: ClassVar[list[list[str]]] = [["test_batch", "40351d587109b95175f43aff81a1287e"]]
    meta: ClassVar[dict[str, str]] = {
        "filename": "batches.meta",
        "key": "label_names",
        "md5": "5ff9c542aee3614f3951f8cda6e48888",
    }

    def __init__(
        self,
        root: str | Path,
        train: bool = True,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        if not self._check_integrity():
            raise not_found_error(self._batch_problem())
        files = self.train_list if train else self.test_list
        batches = [_read_batch(os.path.join(self.root, self.base_folder, name)) for name, _ in files]
        self.targets: Any = [label for _, labels in batches for label in labels]
        planes = np.concatenate([images for images, _ in batches])
        # Stacking whole planes is several times faster than copying a transposed view.
        self.data: Any = np.stack([planes[:, channel] for channel in range(3)], axis=-1)
        self._load_meta()

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._transformed(Image.fromarray(self.data[index]), self.targets[index])

    def __len__(self) -> int:
        return len(self.data)

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"

    def download(self) -> None:
        """Downloads and unpacks the archive, unless every file is there and whole."""
        if not self._check_integrity() or self._meta_problem():
            download_and_extract_archive(self.url, self.root, filename=self.filename, md5=self.tgz_md5)

    # Subclasses written for torchvision override the next two methods by these names.
    def _check_integrity(self) -> bool:
        return self._batch_problem() is None

    def _load_meta(self) -> None:
        if problem := self._meta_problem():
            raise not_found_error(problem)
        path = os.path.join(self.root, self.base_folder, self.meta["filename"])
        self.classes = _listed(
            _entry(_unpickle(path), path, self.meta["key"]), str | bytes, path, "class names"
        )
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}

    def _batch_problem(self) -> str | None:
        return first_bad_file(os.path.join(self.root, self.base_folder), [*self.train_list, *self.test_list])

    def _meta_problem(self) -> str | None:
        return first_bad_file(
            os.path.join(self.root, self.base_folder), [(self.meta["filename"], self.meta["md5"])]
        )

    def _contents(self) -> Contents | None:
        return array_contents(self.data, self.targets, casts=False) if is_builtin(self) else None


class CIFAR100(CIFAR10):
    """Small photos in 100 classes, in `root/cifar-100-python/`. It is otherwise as `CIFAR10`."""

    base_folder = "cifar-100-python"
    url = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    filename = "cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    train_list: ClassVar[list[list[str]]] = [["train", "16019d7e3df5f24257cddd939b257f8d"]]
    test_list: ClassVar[list[list[str]]] = [["test", "f0ef6b0ae62326f3e7ffdfab6717acfc"]]
    meta: ClassVar[dict[str, str]] = {
        "filename": "meta",
        "key": "fine_label_names",
        "md5": "7973b15100ade9c7d40fb424638fde48",
    }


def _unpickle(path: str) -> Any:
    with open(path, "rb") as file:
        return safe_unpickle(file, path)


def _entry(content: Any, path: str, *keys: str) -> Any:
    present = list(content) if isinstance(content, dict) else []
    for key in keys:
        if key in present:
            return content[key]
    raise KeyError(f"{path} must be a dict with the key {keys[0]!r}, but its keys are {present}.")


def _listed(values: Any, kind: Any, path: str, name: str) -> list[Any]:
    is_list = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.ndim == 1)
    if not (is_list and all(isinstance(value, kind) for value in values)):
        raise ValueError(f"{path} must hold its {name} as a flat list, but has {reprlib.repr(values)}.")
    return list(values)


def _read_batch(path: str) -> tuple[np.ndarray, Any]:
    batch = _unpickle(path)
    images = _entry(batch, path, "data")
    labels = _listed(_entry(batch, path, "labels", "fine_labels"), int | np.integer, path, "labels")
    if not isinstance(images, np.ndarray):
        raise ValueError(f"{path} must hold its data as a NumPy array, not as {type(images).__name__}.")
    if images.size != len(labels) * 3072:
        raise ValueError(
            f"{path} has {len(labels)} labels, so its data must have the shape ({len(labels)}, 3072), "
            f"not {images.shape}."
        )
    return np.asarray(images).reshape(-1, 3, 32, 32), labels
