"""CLEVR, as a task of counting."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from datarax_compat.datasets._files import (
    list_folder,
    read_json,
    require_folders,
)
from datarax_compat.datasets._labelled_files import LabelledFiles
from datarax_compat.datasets.folder import default_loader
from datarax_compat.datasets.utils import verify_str_arg

__all__ = ["CLEVRClassification"]


class CLEVRClassification(LabelledFiles):
    """Rendered scenes. A sample is `(RGB PIL image, number of objects)`, with None for that in "test".

    `root` holds `clevr/CLEVR_v1.0/`, and `split` is "train", "val" or "test". The other arguments are as for
    `Food101`.
    """

    _URL = "https://dl.fbaipublicfiles.com/clevr/CLEVR_v1.0.zip"
    _MD5 = "b11922020e72d0cd9154779b2d3d07d2"
    _labels: list[Any]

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
        self._split, self.loader = verify_str_arg(split, "split", ("train", "val", "test")), loader
        base = Path(self.root, "clevr", "CLEVR_v1.0")
        images = base / "images" / split
        require_folders(images, archives=[(self._URL, self._MD5)] if download else [], root=base.parent)
        names = sorted(list_folder(images))
        self._image_files = [images / name for name in names]
        scenes = base / "scenes" / f"CLEVR_{split}_scenes.json"
        self._labels = [None] * len(names) if split == "test" else _object_counts(scenes, names)


def _object_counts(path: Path, images: list[str]) -> list[int]:
    content = read_json(path)
    try:
        counts = {scene["image_filename"]: len(scene["objects"]) for scene in content["scenes"]}
    except (KeyError, TypeError):
        raise ValueError(f'{path} must list "scenes", each with "image_filename" and "objects".') from None
    if unlisted := [name for name in images if name not in counts]:
        raise ValueError(f"{path} has no scene for {unlisted[0]}. Move that file out of the images.")
    return [counts[name] for name in images]
