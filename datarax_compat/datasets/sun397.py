"""SUN397."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from datarax_compat.datasets._files import read_lines, require_folders
from datarax_compat.datasets._junk import is_junk_folder, reporting_junk
from datarax_compat.datasets._labelled_files import LabelledFiles
from datarax_compat.datasets.folder import default_loader

__all__ = ["SUN397"]


class SUN397(LabelledFiles):
    """Photos of 397 scenes. A sample is `(RGB PIL image, class index)`, in the order that the disk lists.

    Args:
        root: the folder that holds `SUN397/`.
        transform: applied to the image.
        target_transform: applied to the label.
        download: whether to download the files if they are missing.
        loader: takes a path, and returns the image.

    Attributes:
        classes, class_to_idx: the class names, such as "church/indoor", and each one's index.
    """

    _DATASET_URL = "http://vision.princeton.edu/projects/2010/SUN/SUN397.tar.gz"
    _DATASET_MD5 = "8ca2778205c41d23104230ba66911c7a"

    def __init__(
        self,
        root: str | Path,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
        loader: Callable[[str | Path], Any] = default_loader,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.loader = loader
        self._data_dir = Path(self.root, "SUN397")
        require_folders(
            self._data_dir,
            archives=[(self._DATASET_URL, self._DATASET_MD5)] if download else [],
            root=self.root,
        )

        # A class's folder lies under its first letter, and ClassName.txt spells it so: /a/abbey.
        listing = self._data_dir / "ClassName.txt"
        self.classes = [line[len("/a/") :] for _, line in read_lines(listing)]
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}
        self._image_files, self._labels = [], []
        depth = len(self._data_dir.parts)
        with reporting_junk() as skipped:
            for path in self._data_dir.rglob("sun_*.jpg"):
                folders = path.parts[depth:-1]
                if any(map(is_junk_folder, folders)):
                    skipped.append(str(path))
                elif (name := "/".join(folders[1:])) in self.class_to_idx:
                    self._image_files.append(path)
                    self._labels.append(self.class_to_idx[name])
                else:
                    raise KeyError(f"{path} is in no class of {listing}. List its folder, or move it away.")

    def extra_repr(self) -> str:
        return ""
