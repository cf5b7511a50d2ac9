"""The Semantic Boundaries Dataset."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from datarax_compat.datasets._files import first_bad_file, not_found_error, read_lines, read_mat
from datarax_compat.datasets.utils import download_and_extract_archive, download_url, verify_str_arg
from datarax_compat.datasets.vision import VisionDataset
from native.host import add_context, open_rgb

__all__ = ["SBDataset"]


class SBDataset(VisionDataset):
    """More masks for Pascal VOC's images. A sample is `(RGB PIL image, target)`. It needs SciPy.

    Args:
        root: the folder that holds `img/`, `cls/` and the lists of images.
        image_set: "train", "val", or "train_noval", which has none of VOC 2012's validation images.
        mode: "segmentation" for a PIL mask of the classes, or "boundaries" for a `(20, H, W)` NumPy array.
        download: whether to download the files if they are missing.
        transforms: takes the image and the target, and returns both.

    Attributes:
        images, masks: the files' paths.
    """

    url = (
        "https://www2.eecs.berkeley.edu/Research/Projects/CS/vision/grouping/semantic_contours/benchmark.tgz"
    )
    md5 = "82b4d87ceb2ed10f6038a1cba92111cb"
    filename = "benchmark.tgz"
    voc_train_url = "https://www.cs.cornell.edu/~bharathh/train_noval.txt"
    voc_split_filename = "train_noval.txt"
    voc_split_md5 = "79bff800c5f0b1ec6b21080a3c066722"

    def __init__(
        self,
        root: str | Path,
        image_set: str = "train",
        mode: str = "boundaries",
        download: bool = False,
        transforms: Callable | None = None,
    ) -> None:
        super().__init__(root, transforms)
        self.image_set = verify_str_arg(image_set, "image_set", ("train", "val", "train_noval"))
        self.mode = verify_str_arg(mode, "mode", ("segmentation", "boundaries"))
        self.num_classes = 20
        if download:
            self._download()
        if problem := first_bad_file(self.root, [(f"{image_set}.txt", None)]):
            raise not_found_error(problem)
        stems = [stem for _, stem in read_lines(Path(self.root, f"{image_set}.txt"))]
        self.images = [os.path.join(self.root, "img", f"{stem}.jpg") for stem in stems]
        self.masks = [os.path.join(self.root, "cls", f"{stem}.mat") for stem in stems]

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        sample = open_rgb(self.images[index]), self._read_target(self.masks[index])
        return sample if self.transforms is None else tuple(self.transforms(*sample))

    def __len__(self) -> int:
        return len(self.images)

    def extra_repr(self) -> str:
        return f"Image set: {self.image_set}\nMode: {self.mode}"

    def _read_target(self, path: str) -> Any:
        try:
            truth = read_mat(path)["GTcls"][0, 0]
            if self.mode == "segmentation":
                return Image.fromarray(truth["Segmentation"])
            return np.stack([truth["Boundaries"][label, 0].toarray() for label in range(self.num_classes)])
        except Exception as error:
            add_context(error, f"in {path}")
            raise

    def _download(self) -> None:
        # The images are moved last, since their folder says that all is there.
        if not Path(self.root, "img").is_dir():
            download_and_extract_archive(self.url, self.root, filename=self.filename, md5=self.md5)
            for name in ("train.txt", "val.txt", "cls", "inst", "img"):
                if not (place := Path(self.root, name)).exists():
                    Path(self.root, "benchmark_RELEASE", "dataset", name).rename(place)
        if self.image_set == "train_noval":
            download_url(self.voc_train_url, self.root, self.voc_split_filename, self.voc_split_md5)
