"""FER2013."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from datarax_compat._tensor import as_numpy
from datarax_compat._tensor.core import wrap
from datarax_compat.datasets._files import first_bad_file, not_found_error, read_text
from datarax_compat.datasets.utils import verify_str_arg
from datarax_compat.datasets.vision import VisionDataset

__all__ = ["FER2013"]

_USAGES = {"train": ("Training",), "test": ("PublicTest", "PrivateTest")}
_SOURCE = (
    "https://www.kaggle.com/c/challenges-in-representation-learning-facial-expression-recognition-challenge"
)


class FER2013(VisionDataset):
    """Faces with seven emotions. A sample is `(48 x 48 grey PIL image, class index)`.

    Args:
        root: the folder that holds `fer2013/`. The first that is there of `fer2013.csv`, `icml_face_data.csv`
            and `<split>.csv` is read. `test.csv` has no labels, so its targets are None.
        split: "train" or "test".
        transform: applied to the image.
        target_transform: applied to the label.
    """

    _RESOURCES: ClassVar[dict[str, tuple[str, str]]] = {
        "train": ("train.csv", "3f0dfb3d3fd99c811a1299cb947e3131"),
        "test": ("test.csv", "b02c2298636a634e8c2faabbf3ea9a23"),
        "fer": ("fer2013.csv", "f8428a1edbd21e88f42c73edd2a14f95"),
        "icml": ("icml_face_data.csv", "b114b9e04e6949e5fe8b6a98b3892b1d"),
    }

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self._split = verify_str_arg(split, "split", _USAGES)
        folder = Path(self.root, "fer2013")
        kind = next((each for each in ("fer", "icml") if (folder / self._RESOURCES[each][0]).exists()), split)
        if problem := first_bad_file(folder, [self._RESOURCES[kind]]):
            raise not_found_error(problem, f"Download it from {_SOURCE}, and don't save it again.")
        # One of the files has a space after each comma of its heading.
        lines = read_text(folder / self._RESOURCES[kind][0]).splitlines()
        self._samples = [
            (wrap(_face(row["pixels"])), None if kind == "test" else int(row["emotion"]))
            for row in csv.DictReader(lines, skipinitialspace=True)
            if kind == split or row["Usage"] in _USAGES[split]
        ]

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        pixels, label = self._samples[idx]
        return self._transformed(Image.fromarray(as_numpy(pixels)), label)

    def __len__(self) -> int:
        return len(self._samples)

    def extra_repr(self) -> str:
        return f"split={self._split}"


def _face(levels: str) -> np.ndarray:
    return np.fromstring(levels, np.uint8, sep=" ").reshape(48, 48)
