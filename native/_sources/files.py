"""A source over image files."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from native import host


class ImageFileSource:
    """Image files of any sizes, decoded to `(H, W, 3)` uint8 in the field "image", with an optional "label".

    A pipeline decodes on its threads, and runs its first stages there until the images share a size.
    """

    def __init__(self, paths: Sequence[str | os.PathLike[str]], labels: Any = None) -> None:
        if isinstance(paths, str | os.PathLike):
            raise TypeError(f"paths must be a list of files, but got the one path {paths!r}.")
        self.paths = paths
        self.labels = None if labels is None else np.asarray(labels)
        if self.labels is not None and len(self.labels) != len(paths):
            raise ValueError(
                f"There are {len(self.labels)} labels for {len(paths)} paths. Give one for each."
            )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> dict[str, Any]:
        image = host.read_rgb(self.paths[index])
        return {"image": image} if self.labels is None else {"image": image, "label": self.labels[index]}
