"""Stanford Cars."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from datarax_compat.datasets._files import first_bad_file, missing_folder, not_found_error, read_mat
from datarax_compat.datasets._listed_samples import ListedSamples
from datarax_compat.datasets.folder import default_loader
from datarax_compat.datasets.utils import verify_str_arg

__all__ = ["StanfordCars"]

_ANNOTATIONS = {"train": "devkit/cars_train_annos.mat", "test": "cars_test_annos_withlabels.mat"}
_BY_HAND = "Download it by hand: devkit/, cars_train/, cars_test/ and cars_test_annos_withlabels.mat."


class StanfordCars(ListedSamples):
    """Photos of 196 models of car. A sample is `(RGB PIL image, class index from 0)`. It needs SciPy.

    Args:
        root: the folder that holds `stanford_cars/`.
        split: "train" or "test".
        transform: applied to the image.
        target_transform: applied to the label.
        download: must be false, since the dataset's own site is gone.
        loader: takes a path, and returns the image.

    Attributes:
        classes, class_to_idx: the class names, and each one's index.
    """

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
        loader: Callable[[str], Any] = default_loader,
    ) -> None:
        super().__init__(root, loader, transform, target_transform)
        self._split = verify_str_arg(split, "split", _ANNOTATIONS)
        self._base_folder = base = Path(self.root, "stanford_cars")
        if download:
            self.download()
        images, tables = base / f"cars_{split}", [_ANNOTATIONS[split], "devkit/cars_meta.mat"]
        if problem := missing_folder(images) or first_bad_file(base, [(name, None) for name in tables]):
            raise not_found_error(problem, _BY_HAND)

        annotations, meta = (read_mat(base / name, squeeze_me=True) for name in tables)
        rows = annotations["annotations"].ravel()
        if "class" not in rows.dtype.names:
            raise not_found_error(f"{base / tables[0]} has no classes", "Use the file that has the labels.")
        # MATLAB counts from 1.
        self._samples = [(str(images / row["fname"]), int(row["class"]) - 1) for row in rows]
        self.classes = meta["class_names"].tolist()
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}

    def download(self) -> None:
        """Raises a `ValueError`, as torchvision's does."""
        raise ValueError(f"Stanford Cars has no official address any more. Leave out download. {_BY_HAND}")
