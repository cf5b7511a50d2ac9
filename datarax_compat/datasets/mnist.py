"""MNIST, and the datasets in its IDX format."""

import math
import os
import shutil
import string
import struct
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from datarax_compat._contents import Contents, array_contents
from datarax_compat._tensor import Tensor, as_numpy
from datarax_compat.datasets._builtin import builtin, is_builtin
from datarax_compat.datasets._files import DOWNLOAD, first_bad_file, not_found_error
from datarax_compat.datasets.utils import download_and_extract_archive, extract_archive, verify_str_arg
from datarax_compat.datasets.vision import VisionDataset

__all__ = ["EMNIST", "KMNIST", "MNIST", "FashionMNIST", "read_image_file", "read_label_file"]

_IDX_TYPES = {8: "uint8", 9: "int8", 11: "int16", 12: "int32", 13: "float32", 14: "float64"}
# EMNIST's other lower-case letters look like their capitals, and are merged with those.
_MERGED = string.digits + string.ascii_uppercase + "abdefghnqrt"


def read_image_file(path: str) -> Tensor:
    """An IDX file of images, as `(N, H, W)` uint8."""
    return Tensor._wrap(_read_idx(path, rank=3))


def read_label_file(path: str) -> Tensor:
    """An IDX file of labels, as `(N,)` int64."""
    return Tensor._wrap(_read_idx(path, rank=1).astype(np.int64))


def _read_split(images_path: str, labels_path: str) -> tuple[Tensor, Tensor]:
    images, labels = read_image_file(images_path), read_label_file(labels_path)
    if len(images) != len(labels):
        raise not_found_error(
            f"{images_path} has {len(images)} images, but {labels_path} has {len(labels)} labels",
            "Delete both, and pass download=True.",
        )
    return images, labels


def _read_idx(path: str, rank: int) -> np.ndarray:
    fix = "Delete it, and pass download=True."
    with open(path, "rb") as file:
        magic = file.read(4)
        if magic.startswith(b"\x1f\x8b"):
            raise RuntimeError(f"{path} is still compressed. Add .gz to its name, and run gunzip on it.")
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _IDX_TYPES:
            raise RuntimeError(f"{path} is not an IDX file: it starts with {magic!r}. {fix}")
        if magic[2] != 8:
            raise TypeError(f"{path} holds {_IDX_TYPES[magic[2]]}, not uint8. {fix}")
        if magic[3] != rank:
            raise ValueError(f"{path} has {magic[3]} dimensions, not {rank}. {fix}")
        sizes = file.read(4 * rank)
        if len(sizes) < 4 * rank:
            raise RuntimeError(f"{path} ends inside its header. {fix}")
        shape = struct.unpack(f">{rank}I", sizes)
        present = os.fstat(file.fileno()).st_size - file.tell()
        if present != math.prod(shape) or 0 in shape[1:]:
            raise RuntimeError(f"{path} claims the shape {shape}, but holds {present} values. {fix}")
        return np.fromfile(file, np.uint8).reshape(shape)


def _deprecated_alias(old: str, new: str) -> property:
    def get(self: "MNIST") -> Any:
        warnings.warn(f"{old} is an old name. Use {new}.", stacklevel=2)
        return getattr(self, new)

    return property(get, doc=f"An old name for `{new}`.")


@builtin
class MNIST(VisionDataset):
    """Handwritten digits. A sample is `(28 x 28 PIL image of mode L, digit)`.

    Args:
        root: the folder that holds `MNIST/raw/`. A subclass looks under its own name.
        train: the training set, or the test set.
        transform: applied to the image.
        target_transform: applied to the label.
        download: whether to download the files if they are missing.

    Attributes:
        data: a `(N, 28, 28)` uint8 Tensor.
        targets: a `(N,)` int64 Tensor.
    """

    mirrors: ClassVar[list[str]] = [
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "http://yann.lecun.com/exdb/mnist/",
    ]
    resources: ClassVar[list[tuple[str, str]]] = [
        ("train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        ("train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"),
        ("t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
        ("t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"),
    ]
    classes: ClassVar[list[str]] = [
        f"{digit} - {word}"
        for digit, word in enumerate(
            ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
        )
    ]

    train_data = _deprecated_alias("train_data", "data")
    test_data = _deprecated_alias("test_data", "data")
    train_labels = _deprecated_alias("train_labels", "targets")
    test_labels = _deprecated_alias("test_labels", "targets")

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
        if not self._check_exists():
            fix = DOWNLOAD
            if os.path.isdir(self.processed_folder):
                fix += f" The .pt files in {self.processed_folder} need torch, and are not read."
            raise not_found_error(self._file_problem(), fix)
        self.data, self.targets = self._load_data()

    @property
    def raw_folder(self) -> str:
        return os.path.join(self.root, type(self).__name__, "raw")

    @property
    def processed_folder(self) -> str:
        return os.path.join(self.root, type(self).__name__, "processed")

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.classes)}

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        pixels = as_numpy(self.data[index])
        if pixels.dtype != np.uint8 or pixels.ndim != 2:
            raise (TypeError if pixels.ndim == 2 else ValueError)(
                f"{type(self).__name__}.data[{index}] must be (H, W) uint8, but is {pixels.shape} "
                f"{pixels.dtype}. Convert images in transform, not in data."
            )
        return self._transformed(Image.fromarray(pixels), int(as_numpy(self.targets[index])))

    def __len__(self) -> int:
        return len(self.data)

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"

    def download(self) -> None:
        """Downloads and unpacks the files, each from the first mirror that works, unless all are there."""
        if self._check_exists():
            return
        for name, md5 in self.resources:
            failures = []
            for mirror in self.mirrors:
                try:
                    download_and_extract_archive(mirror + name, self.raw_folder, filename=name, md5=md5)
                    break
                except (OSError, RuntimeError) as error:
                    failures.append(f"\n  {mirror}: {error}")
            else:
                raise RuntimeError(
                    f"Could not download {name}. Get it elsewhere, put it in {self.raw_folder}, and run "
                    f"again. The mirrors gave:{''.join(failures)}"
                )

    def _file_problem(self) -> str | None:
        return first_bad_file(self.raw_folder, [(Path(name).stem, None) for name, _ in self.resources])

    # Subclasses written for torchvision override the next two methods by these names.
    def _check_exists(self) -> bool:
        return self._file_problem() is None

    def _load_data(self) -> tuple[Any, Any]:
        stem = os.path.join(self.raw_folder, "train" if self.train else "t10k")
        return _read_split(f"{stem}-images-idx3-ubyte", f"{stem}-labels-idx1-ubyte")

    def _contents(self) -> Contents | None:
        if not is_builtin(self):
            return None
        images = as_numpy(self.data) if type(self.data) is Tensor else self.data
        if getattr(images, "ndim", None) != 3:
            return None
        return array_contents(images, self.targets, casts=True)


class FashionMNIST(MNIST):
    """Zalando's pictures of clothes, in `root/FashionMNIST/raw/`. It is otherwise as `MNIST`."""

    mirrors: ClassVar[list[str]] = ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"]
    resources: ClassVar[list[tuple[str, str]]] = [
        ("train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
        ("train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"),
        ("t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"),
        ("t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"),
    ]
    classes: ClassVar[list[str]] = [
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ]


class KMNIST(MNIST):
    """Cursive Japanese characters, in `root/KMNIST/raw/`. It is otherwise as `MNIST`."""

    mirrors: ClassVar[list[str]] = ["http://codh.rois.ac.jp/kmnist/dataset/kmnist/"]
    resources: ClassVar[list[tuple[str, str]]] = [
        ("train-images-idx3-ubyte.gz", "bdb82020997e1d708af4cf47b453dcf7"),
        ("train-labels-idx1-ubyte.gz", "e144d726b3acfaa3e44228e80efcd344"),
        ("t10k-images-idx3-ubyte.gz", "5c965bf0a639b31b8f53240b1b52f4d7"),
        ("t10k-labels-idx1-ubyte.gz", "7320c461ea6c1c855c0b718fb2a4b134"),
    ]
    classes: ClassVar[list[str]] = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]


class EMNIST(MNIST):
    """Handwritten digits and letters, in `root/EMNIST/raw/`. The images are transposed, as in the files.

    Args:
        root: the folder that holds `EMNIST/raw/`.
        split: "byclass", "bymerge", "balanced", "letters", "digits" or "mnist".
        kwargs: `MNIST`'s other arguments.
    """

    url = "https://biometrics.nist.gov/cs_links/EMNIST/gzip.zip"
    md5 = "58c8d27c78d21e728a6bc7b3cc06412e"
    classes_split_dict: ClassVar[dict[str, list[str]]] = {
        "byclass": list(string.digits + string.ascii_uppercase + string.ascii_lowercase),
        "bymerge": list(_MERGED),
        "balanced": list(_MERGED),
        "letters": ["N/A", *string.ascii_lowercase],
        "digits": list(string.digits),
        "mnist": list(string.digits),
    }
    splits = tuple(classes_split_dict)

    def __init__(self, root: str | Path, split: str, **kwargs: Any) -> None:
        self.split = verify_str_arg(split, "split", self.splits)
        self.training_file, self.test_file = f"training_{split}.pt", f"test_{split}.pt"
        super().__init__(root, **kwargs)
        self.classes = self.classes_split_dict[split]  # type: ignore[misc]

    @property
    def images_file(self) -> str:
        return self._file("images-idx3")

    @property
    def labels_file(self) -> str:
        return self._file("labels-idx1")

    def download(self) -> None:
        """Downloads and unpacks the files of every split, unless this one's are there."""
        if self._check_exists():
            return
        download_and_extract_archive(self.url, self.raw_folder, md5=self.md5)
        inner = Path(self.raw_folder, "gzip")
        for archive in inner.glob("*.gz"):
            extract_archive(archive, self.raw_folder)
        shutil.rmtree(inner)

    def _file(self, kind: str) -> str:
        name = f"emnist-{self.split}-{'train' if self.train else 'test'}-{kind}-ubyte"
        return os.path.join(self.raw_folder, name)

    def _file_problem(self) -> str | None:
        return first_bad_file("", [(self.images_file, None), (self.labels_file, None)])

    def _load_data(self) -> tuple[Any, Any]:
        return _read_split(self.images_file, self.labels_file)
