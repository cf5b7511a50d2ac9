"""FGVC-Aircraft."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from datarax_compat.datasets._files import (
    line_error,
    read_lines,
    require_folders,
)
from datarax_compat.datasets._labelled_files import LabelledFiles
from datarax_compat.datasets.folder import default_loader
from datarax_compat.datasets.utils import verify_str_arg

__all__ = ["FGVCAircraft"]

_CLASS_LISTS = {"variant": "variants.txt", "family": "families.txt", "manufacturer": "manufacturers.txt"}


class FGVCAircraft(LabelledFiles):
    """Photos of aircraft. A sample is `(RGB PIL image, class index)`.

    Args:
        root: the folder that holds `fgvc-aircraft-2013b/`.
        split: "train", "val", "trainval" or "test".
        annotation_level: what a class is: "variant", "family" or "manufacturer".
        transform: applied to the image.
        target_transform: applied to the label.
        download: whether to download the files if they are missing.
        loader: takes a path, and returns the image.

    Attributes:
        classes, class_to_idx: the class names, and each one's index.
    """

    _URL = "https://www.robots.ox.ac.uk/~vgg/data/fgvc-aircraft/archives/fgvc-aircraft-2013b.tar.gz"

    def __init__(
        self,
        root: str | Path,
        split: str = "trainval",
        annotation_level: str = "variant",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
        loader: Callable[[Any], Any] = default_loader,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self._split = verify_str_arg(split, "split", ("train", "val", "trainval", "test"))
        verify_str_arg(annotation_level, "annotation_level", _CLASS_LISTS)
        self.loader = loader
        self._data_path = os.path.join(self.root, "fgvc-aircraft-2013b")
        require_folders(self._data_path, archives=[(self._URL, None)] if download else [], root=self.root)

        data, names = os.path.join(self._data_path, "data"), _CLASS_LISTS[annotation_level]
        self.classes = [name for _, name in read_lines(os.path.join(data, names))]
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}
        listing = os.path.join(data, f"images_{annotation_level}_{split}.txt")
        self._image_files: list[Any] = []
        self._labels = []
        for number, line in read_lines(listing):
            stem, _, name = line.partition(" ")
            if name not in self.class_to_idx:
                raise line_error(listing, number, line, f"an image's number, a space and a class of {names}")
            self._image_files.append(os.path.join(data, "images", f"{stem}.jpg"))
            self._labels.append(self.class_to_idx[name])

    def extra_repr(self) -> str:
        return ""
