"""Food-101."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from datarax_compat.datasets._files import read_json, require_folders
from datarax_compat.datasets._labelled_files import LabelledFiles
from datarax_compat.datasets.folder import default_loader
from datarax_compat.datasets.utils import verify_str_arg

__all__ = ["Food101"]


def _is_list_of_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


class Food101(LabelledFiles):
    """Photos of 101 dishes. A sample is `(RGB PIL image, class index)`.

    Args:
        root: the folder that holds `food-101/`.
        split: "train" or "test".
        transform: applied to the image.
        target_transform: applied to the label.
        download: whether to download the files if they are missing.
        loader: takes a path, and returns the image.

    Attributes:
        classes: the sorted class names.
        class_to_idx: each name's index.
    """

    _URL = "http://data.vision.ee.ethz.ch/cvl/food-101.tar.gz"
    _MD5 = "85eeb15f3717b99a5da872d97d918f87"

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
        loader: Callable[[str | Path], Any] = default_loader,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self._split = verify_str_arg(split, "split", ("train", "test"))
        self.loader = loader
        self._base_folder = Path(self.root, "food-101")
        self._meta_folder, self._images_folder = self._base_folder / "meta", self._base_folder / "images"
        require_folders(
            self._meta_folder,
            self._images_folder,
            archives=[(self._URL, self._MD5)] if download else [],
            root=self.root,
        )

        path = self._meta_folder / f"{split}.json"
        listing = read_json(path)
        if not (isinstance(listing, dict) and all(map(_is_list_of_names, listing.values()))):
            raise ValueError(f'{path} must map each class to a list of images, as in {{"pho": ["pho/1"]}}.')
        self.classes = sorted(listing)
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}
        self._image_files = [
            self._images_folder / f"{stem}.jpg" for stems in listing.values() for stem in stems
        ]
        self._labels = [self.class_to_idx[name] for name, stems in listing.items() for _ in stems]
