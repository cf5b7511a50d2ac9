"""Places365."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

from datarax_compat.datasets._files import first_bad_file, missing_folder, not_found_error, read_lines
from datarax_compat.datasets._listed_samples import ListedSamples
from datarax_compat.datasets.folder import default_loader
from datarax_compat.datasets.utils import download_and_extract_archive, verify_str_arg
from datarax_compat.datasets.vision import StandardTransform

__all__ = ["Places365"]


class Places365(ListedSamples):
    """Photos of 365 scenes. A sample is `(RGB PIL image, class index)`, or has None in the test split.

    Args:
        root: the folder that holds the lists of files and the split's folder of images.
        split: "train-standard", "train-challenge", "val" or "test".
        small: whether to use the copies of 256 x 256 pixels.
        download: whether to download the files if they are missing, or a list is damaged.
        transform: applied to the image.
        target_transform: applied to the label.
        loader: takes a path, and returns the image.

    Attributes:
        classes, class_to_idx: the sorted class names, and each one's index.
        imgs: `(path, class index)` pairs, from which `__getitem__` reads.
        targets: each sample's class index.
    """

    _BASE_URL = "http://data.csail.mit.edu/places/places365/"
    _DEVKIT_META: ClassVar[dict[str, tuple[str, str]]] = {
        "standard": ("filelist_places365-standard.tar", "35a0585fee1fa656440f3ab298f8479c"),
        "challenge": ("filelist_places365-challenge.tar", "70a8307e459c3de41690a7c76c931734"),
    }
    _CATEGORIES_META = ("categories_places365.txt", "06c963b85866bd0649f97cb43dd16673")
    _FILE_LIST_META: ClassVar[dict[str, tuple[str, str]]] = {
        "train-standard": ("places365_train_standard.txt", "30f37515461640559006b8329efbed1a"),
        "train-challenge": ("places365_train_challenge.txt", "b2931dc997b8c33c27e7329c073a6b57"),
        "val": ("places365_val.txt", "e9f2fd57bfd9d07630173f4e8708e4b1"),
        "test": ("places365_test.txt", "2fce8233fe493576d724142e45d93653"),
    }
    _IMAGES_META: ClassVar[dict[tuple[str, bool], tuple[str, str]]] = {
        ("train-standard", False): ("train_large_places365standard.tar", "67e186b496a84c929568076ed01a8aa1"),
        ("train-standard", True): ("train_256_places365standard.tar", "53ca1c756c3d1e7809517cc47c5561c5"),
        ("train-challenge", False): (
            "train_large_places365challenge.tar",
            "605f18e68e510c82b958664ea134545f",
        ),
        ("train-challenge", True): ("train_256_places365challenge.tar", "741915038a5e3471ec7332404dfb64ef"),
        ("val", False): ("val_large.tar", "9b71c4993ad89d2d8bcbdc4aef38042f"),
        ("val", True): ("val_256.tar", "e27b17d8d44f4af9a78502beb927f808"),
        ("test", False): ("test_large.tar", "41a4b6b724b1d2cd862fb3871ed59913"),
        ("test", True): ("test_256.tar", "f532f6ad7b582262a2ec8009075e186b"),
    }

    def __init__(
        self,
        root: str | Path,
        split: str = "train-standard",
        small: bool = False,
        download: bool = False,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        loader: Callable[[str], Any] = default_loader,
    ) -> None:
        super().__init__(root, loader, transform, target_transform)
        self.split, self.small = verify_str_arg(split, "split", self._FILE_LIST_META), small
        self.classes, self.class_to_idx = self.load_categories(download)
        self.imgs, self.targets = self.load_file_list(download)
        if download:
            self.download_images()

    @property
    def imgs(self) -> list[tuple[str, Any]]:
        return self._samples

    @imgs.setter
    def imgs(self, samples: list[tuple[str, Any]]) -> None:
        self._samples = samples

    # torchvision's Places365 applies `transforms`, so assigning to that must not pass without effect.
    @property
    def transforms(self) -> Callable | None:
        steps = self.transform, self.target_transform
        return None if steps == (None, None) else StandardTransform(*steps)

    @transforms.setter
    def transforms(self, joint: Any) -> None:
        if joint is not None and type(joint) is not StandardTransform:
            raise TypeError("Places365 takes no joint transforms. Assign to transform and target_transform.")
        joint = joint or StandardTransform()
        self.transform, self.target_transform = joint.transform, joint.target_transform

    @property
    def variant(self) -> str:
        return "challenge" if self.split == "train-challenge" else "standard"

    @property
    def images_dir(self) -> str:
        size = "256" if self.small else "large"
        name = f"data_{size}_{self.variant}" if self.split.startswith("train") else f"{self.split}_{size}"
        return os.path.join(self.root, name)

    def load_categories(self, download: bool = True) -> tuple[list[str], dict[str, int]]:
        """The sorted class names, and each one's index."""
        labels = {name: int(label) for name, label in self._rows(self._CATEGORIES_META, download)}
        return sorted(labels), labels

    def load_file_list(self, download: bool = True) -> tuple[list[tuple[str, Any]], list[Any]]:
        """The `(path, class index)` pairs, and the indices alone."""
        folder = os.path.join(self.images_dir, "")
        samples = [
            (folder + name.lstrip("/").replace("/", os.sep), int(label[0]) if label else None)
            for name, *label in self._rows(self._FILE_LIST_META[self.split], download)
        ]
        return samples, [label for _, label in samples]

    def download_devkit(self) -> None:
        """Downloads and unpacks the lists of classes and files."""
        name, md5 = self._DEVKIT_META[self.variant]
        download_and_extract_archive(self._BASE_URL + name, self.root, md5=md5)

    def download_images(self) -> None:
        """Downloads and unpacks the split's images, unless they are there."""
        if missing_folder(self.images_dir):
            name, md5 = self._IMAGES_META[self.split, self.small]
            download_and_extract_archive(self._BASE_URL + name, self.root, md5=md5)
            if self.split.startswith("train"):
                # The two training sets unpack to one name.
                os.rename(self.images_dir.removesuffix(f"_{self.variant}"), self.images_dir)

    def extra_repr(self) -> str:
        return f"Split: {self.split}\nSmall: {self.small}"

    def _rows(self, table: tuple[str, str], download: bool) -> Iterator[list[str]]:
        if problem := first_bad_file(self.root, [table]):
            if not download:
                raise not_found_error(problem)
            self.download_devkit()
        return (line.split() for _, line in read_lines(os.path.join(self.root, table[0])))
