"""Cityscapes."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from datarax_compat.datasets._files import (
    first_bad_file,
    list_folder,
    missing_folder,
    not_found_error,
    one_or_tuple,
    read_json,
)
from datarax_compat.datasets._junk import reporting_junk
from datarax_compat.datasets.utils import extract_archive, verify_str_arg
from datarax_compat.datasets.vision import VisionDataset
from native.host import open_image, open_rgb

__all__ = ["Cityscapes"]


class CityscapesClass(NamedTuple):
    """One row of the benchmark's table of labels."""

    name: str
    id: int
    train_id: int
    category: str
    category_id: int
    has_instances: bool
    ignore_in_eval: bool
    color: tuple[int, int, int]


# Each category's labels and their colours, in the order of their ids. Evaluation ignores those with a star.
_LABELS = {
    "void": {
        "unlabeled*": (0, 0, 0), "ego vehicle*": (0, 0, 0), "rectification border*": (0, 0, 0),
        "out of roi*": (0, 0, 0), "static*": (0, 0, 0), "dynamic*": (111, 74, 0), "ground*": (81, 0, 81),
    },
    "flat": {
        "road": (128, 64, 128), "sidewalk": (244, 35, 232), "parking*": (250, 170, 160),
        "rail track*": (230, 150, 140),
    },
    "construction": {
        "building": (70, 70, 70), "wall": (102, 102, 156), "fence": (190, 153, 153),
        "guard rail*": (180, 165, 180), "bridge*": (150, 100, 100), "tunnel*": (150, 120, 90),
    },
    "object": {
        "pole": (153, 153, 153), "polegroup*": (153, 153, 153), "traffic light": (250, 170, 30),
        "traffic sign": (220, 220, 0),
    },
    "nature": {"vegetation": (107, 142, 35), "terrain": (152, 251, 152)},
    "sky": {"sky": (70, 130, 180)},
    "human": {"person": (220, 20, 60), "rider": (255, 0, 0)},
    "vehicle": {
        "car": (0, 0, 142), "truck": (0, 0, 70), "bus": (0, 60, 100), "caravan*": (0, 0, 90),
        "trailer*": (0, 0, 110), "train": (0, 80, 100), "motorcycle": (0, 0, 230), "bicycle": (119, 11, 32),
    },
}  # fmt: skip
_SPLITS = {"fine": ("train", "test", "val"), "coarse": ("train", "train_extra", "val")}
_ENDINGS = {
    "instance": "instanceIds.png",
    "semantic": "labelIds.png",
    "polygon": "polygons.json",
    "color": "color.png",
}


def _classes() -> list[CityscapesClass]:
    rows: list[CityscapesClass] = []
    for number, (category, labels) in enumerate(_LABELS.items()):
        countable = category in ("human", "vehicle")
        for label, color in labels.items():
            name, ignored = label.rstrip("*"), label.endswith("*")
            train_id = 255 if ignored else sum(not row.ignore_in_eval for row in rows)
            rows.append(
                CityscapesClass(name, len(rows), train_id, category, number, countable, ignored, color)
            )
    return [*rows, CityscapesClass("license plate", -1, -1, "vehicle", 7, False, True, (0, 0, 142))]


class Cityscapes(VisionDataset):
    """Street scenes. A sample is `(RGB PIL image, target)`, in the order in which the disk lists them.

    Args:
        root: holds `leftImg8bit/` and `gtFine/` or `gtCoarse/`, or the official zip files of those.
        split: "train", "val", and "test" if `mode` is "fine" or "train_extra" if it is "coarse".
        mode: "fine" or "coarse" annotations.
        target_type: "instance", "semantic" or "color" for a PIL image, or "polygon" for the JSON. A list of
            several gives a tuple.
        transform: applied to the image.
        target_transform: applied to the target.
        transforms: takes the image and the target, and returns both. It excludes the other two.

    Attributes:
        images: each image's path.
        targets: for each image, the path of each of its targets.
        classes: the benchmark's table of labels.
    """

    CityscapesClass = CityscapesClass
    classes: ClassVar[list[Any]] = _classes()

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        mode: str = "fine",
        target_type: list[str] | str = "instance",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        transforms: Callable | None = None,
    ) -> None:
        super().__init__(root, transforms, transform, target_transform)
        self.mode = "gt" + verify_str_arg(mode, "mode", _SPLITS).title()
        self.split = verify_str_arg(split, f"With mode={mode!r}, split", _SPLITS[mode])
        self.target_type = [
            verify_str_arg(kind, "target_type", _ENDINGS)
            for kind in ([target_type] if isinstance(target_type, str) else target_type)
        ]
        self.images_dir = os.path.join(self.root, "leftImg8bit", split)
        self.targets_dir = os.path.join(self.root, self.mode, split)
        self._unpack(self.images_dir, f"leftImg8bit_train{'extra' if 'extra' in split else 'valtest'}.zip")
        self._unpack(self.targets_dir, "gtFine_trainvaltest.zip" if mode == "fine" else "gtCoarse.zip")

        self.images: list[str] = []
        self.targets: list[list[str]] = []
        with reporting_junk():
            for city in list_folder(self.images_dir):
                for name in list_folder(os.path.join(self.images_dir, city)):
                    stem = os.path.join(self.targets_dir, city, name.partition("_leftImg8bit")[0])
                    self.images.append(os.path.join(self.images_dir, city, name))
                    self.targets.append([f"{stem}_{self.mode}_{_ENDINGS[kind]}" for kind in self.target_type])

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image = open_rgb(self.images[index])
        target = one_or_tuple(
            [
                read_json(path) if kind == "polygon" else open_image(path)
                for kind, path in zip(self.target_type, self.targets[index], strict=True)
            ]
        )
        if self.transforms is not None:
            image, target = self.transforms(image, target)
        return image, target

    def __len__(self) -> int:
        return len(self.images)

    def extra_repr(self) -> str:
        return f"Split: {self.split}\nMode: {self.mode}\nType: {self.target_type}"

    def _unpack(self, folder: str, archive: str) -> None:
        if missing_folder(folder) and not first_bad_file(self.root, [(archive, None)]):
            extract_archive(Path(self.root, archive))
        if problem := missing_folder(folder):
            raise not_found_error(
                problem, f"Download {archive} from cityscapes-dataset.com into {self.root}."
            )
