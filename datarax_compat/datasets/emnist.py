"""EMNIST."""

import os
import shutil
import string
from pathlib import Path
from typing import Any, ClassVar

from datarax_compat.datasets._files import first_fault, not_found
from datarax_compat.datasets.mnist import MNIST, read_image_file, read_label_file
from datarax_compat.datasets.utils import download_and_extract_archive, extract_archive, verify_str_arg

__all__ = ["EMNIST"]

# The other lower-case letters look like their capitals, and are merged with those.
_MERGED = string.digits + string.ascii_uppercase + "abdefghnqrt"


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

    def _fault(self) -> str | None:
        return first_fault("", [(self.images_file, None), (self.labels_file, None)])

    def _load_data(self) -> tuple[Any, Any]:
        images, labels = read_image_file(self.images_file), read_label_file(self.labels_file)
        if len(images) != len(labels):
            fault = f"{self.labels_file} has {len(labels)} labels for {len(images)} images"
            raise not_found(fault, "Delete it, and pass download=True.")
        return images, labels
