"""KITTI's object detection."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from datarax_compat.datasets._files import (
    line_error,
    list_folder,
    missing_folder,
    numbered_lines,
    read_text,
    require_folders,
)
from datarax_compat.datasets.utils import download_and_extract_archive
from datarax_compat.datasets.vision import VisionDataset
from native.host import open_image

__all__ = ["Kitti"]


class Kitti(VisionDataset):
    """Street scenes. A sample is `(PIL image, list of objects)`, with None for the list in the test set.

    An object is a dict of "type", "truncated", "occluded", "alpha", "bbox" as XYXY, "dimensions", "location"
    and "rotation_y".

    Args:
        root: the folder that holds `Kitti/raw/`.
        train: whether to read `training/` or `testing/`.
        transform: applied to the image.
        target_transform: applied to the target.
        transforms: takes the image and the target, and returns both. It excludes the other two.
        download: whether to download the files if they are missing.

    Attributes:
        images, targets: the files' paths.
    """

    data_url = "https://s3.eu-central-1.amazonaws.com/avg-kitti/"
    resources: ClassVar[list[str]] = ["data_object_image_2.zip", "data_object_label_2.zip"]
    image_dir_name = "image_2"
    labels_dir_name = "label_2"

    def __init__(
        self,
        root: str | Path,
        train: bool = True,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        transforms: Callable | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transforms, transform, target_transform)
        self.train = train
        self._raw_folder = os.path.join(self.root, type(self).__name__, "raw")
        part = os.path.join(self._raw_folder, "training" if train else "testing")
        images, labels = os.path.join(part, self.image_dir_name), os.path.join(part, self.labels_dir_name)
        self._folders = [images, labels] if train else [images]
        if download:
            self.download()
        require_folders(*self._folders)
        names = list_folder(images)
        self.images = [os.path.join(images, name) for name in names]
        self.targets = [os.path.join(labels, f"{name.partition('.')[0]}.txt") for name in names if train]

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        sample = open_image(self.images[index]), _read_objects(self.targets[index]) if self.train else None
        return sample if self.transforms is None else tuple(self.transforms(*sample))

    def __len__(self) -> int:
        return len(self.images)

    def download(self) -> None:
        """Downloads and unpacks the files, unless they are there."""
        for name in self.resources if missing_folder(*self._folders) else ():
            download_and_extract_archive(self.data_url + name, self._raw_folder)


def _read_objects(path: str) -> list[dict[str, Any]]:
    objects = []
    for number, line in numbered_lines(read_text(path)):
        kind, *fields = line.split()
        try:
            # A detector's results have a score after these.
            values = [float(field) for field in fields[:14]]
            objects.append(
                {
                    "type": kind,
                    "truncated": values[0],
                    "occluded": int(fields[1]),
                    "alpha": values[2],
                    "bbox": values[3:7],
                    "dimensions": values[7:10],
                    "location": values[10:13],
                    "rotation_y": values[13],
                }
            )
        except (IndexError, ValueError):
            raise line_error(path, number, line, "a type and 14 numbers, the second of them whole") from None
    return objects
