"""Imagenette."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from datarax_compat.datasets._files import require_folders
from datarax_compat.datasets._junk import reporting_junk
from datarax_compat.datasets._listed_samples import ListedSamples
from datarax_compat.datasets.folder import default_loader, find_classes, make_dataset
from datarax_compat.datasets.utils import verify_str_arg

__all__ = ["Imagenette"]

_SITE = "https://s3.amazonaws.com/fast-ai-imageclas/"


class Imagenette(ListedSamples):
    """Ten of ImageNet's classes. A sample is `(RGB PIL image, class index)`.

    Args:
        root: the folder that holds `imagenette2/`, `imagenette2-320/` or `imagenette2-160/`.
        split: "train" or "val".
        size: "full", or "320px" or "160px" for the shorter side.
        download: whether to download the files if they are missing.
        transform: applied to the image.
        target_transform: applied to the label.
        loader: takes a path, and returns the image.

    Attributes:
        classes, class_to_idx, wnids, wnid_to_idx: as for `ImageNet`.
    """

    _ARCHIVES: ClassVar[dict[str, tuple[str, str]]] = {
        "full": (f"{_SITE}imagenette2.tgz", "fe2fc210e6bb7c5664d602c3cd71e612"),
        "320px": (f"{_SITE}imagenette2-320.tgz", "3df6f0d01a2c9592104656642f5e78a3"),
        "160px": (f"{_SITE}imagenette2-160.tgz", "e793b78cc4c9e9a4ccc0c1155377a412"),
    }
    _WNID_TO_CLASS: ClassVar[dict[str, tuple[str, ...]]] = {
        "n01440764": ("tench", "Tinca tinca"),
        "n02102040": ("English springer", "English springer spaniel"),
        "n02979186": ("cassette player",),
        "n03000684": ("chain saw", "chainsaw"),
        "n03028079": ("church", "church building"),
        "n03394916": ("French horn", "horn"),
        "n03417042": ("garbage truck", "dustcart"),
        "n03425413": ("gas pump", "gasoline pump", "petrol pump", "island dispenser"),
        "n03445777": ("golf ball",),
        "n03888257": ("parachute", "chute"),
    }

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        size: str = "full",
        download: bool = False,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        loader: Callable[[str], Any] = default_loader,
    ) -> None:
        super().__init__(root, loader, transform, target_transform)
        self._split = verify_str_arg(split, "split", ("train", "val"))
        self._size = verify_str_arg(size, "size", self._ARCHIVES)
        url, md5 = self._ARCHIVES[size]
        folder = Path(self.root, Path(url).stem, split)
        require_folders(folder, archives=[(url, md5)] if download else [], root=self.root)

        with reporting_junk():
            self.wnids, self.wnid_to_idx = find_classes(folder)
            if unknown := [wnid for wnid in self.wnids if wnid not in self._WNID_TO_CLASS]:
                raise KeyError(f"{folder} holds {unknown[0]}, which is no Imagenette class. Move it away.")
            self._samples = make_dataset(folder, self.wnid_to_idx, ".jpeg")
        self.classes = [self._WNID_TO_CLASS[wnid] for wnid in self.wnids]
        self.class_to_idx = {name: index for index, names in enumerate(self.classes) for name in names}
