"""The Describable Textures Dataset."""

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

__all__ = ["DTD"]


class DTD(LabelledFiles):
    """Photos of 47 textures. A sample is `(RGB PIL image, class index)`.

    Args:
        root: the folder that holds `dtd/dtd/`.
        split: "train", "val" or "test".
        partition: which of the ten official ways to split the images, from 1.
        transform: applied to the image.
        target_transform: applied to the label.
        download: whether to download the files if they are missing.
        loader: takes a path, and returns the image.

    Attributes:
        classes, class_to_idx: the sorted class names, and each one's index.
    """

    _URL = "https://www.robots.ox.ac.uk/~vgg/data/dtd/download/dtd-r1.0.1.tar.gz"
    _MD5 = "fff73e5086ae6bdbea199a49dfb8a4c1"

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        partition: int = 1,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
        loader: Callable[[str | Path], Any] = default_loader,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self._split = verify_str_arg(split, "split", ("train", "val", "test"))
        if partition not in range(1, 11):
            raise ValueError(f"partition must be an integer from 1 to 10, but is {partition!r}.")
        self._partition, self.loader = partition, loader
        self._base_folder = Path(self.root, type(self).__name__.lower())
        self._data_folder = self._base_folder / "dtd"
        self._meta_folder, self._images_folder = self._data_folder / "labels", self._data_folder / "images"
        require_folders(
            self._data_folder, archives=[(self._URL, self._MD5)] if download else [], root=self._base_folder
        )

        listing = self._meta_folder / f"{split}{partition}.txt"
        self._image_files = []
        for number, line in read_lines(listing):
            if len(line.split("/")) != 2:
                raise line_error(listing, number, line, "a class and a file, as in 'banded/banded_0002.jpg'")
            self._image_files.append(self._images_folder / line)
        names = [path.parent.name for path in self._image_files]
        self.classes = sorted(set(names))
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}
        self._labels = [self.class_to_idx[name] for name in names]

    def extra_repr(self) -> str:
        return f"split={self._split}, partition={self._partition}"
