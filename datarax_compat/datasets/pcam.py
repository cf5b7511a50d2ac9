"""PatchCamelyon."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from PIL import Image

from datarax_compat.datasets._files import first_bad_file, not_found_error
from datarax_compat.datasets.utils import download_file_from_google_drive, extract_archive, verify_str_arg
from datarax_compat.datasets.vision import VisionDataset
from native.host import add_context

__all__ = ["PCAM"]


def _files(split: str, images: tuple[str, str], targets: tuple[str, str]) -> dict[str, tuple[str, str, str]]:
    """Each file's name, its id on Google Drive, and the MD5 of what that gives."""
    stem = f"camelyonpatch_level_2_split_{split}"
    return {"images": (f"{stem}_x.h5", *images), "targets": (f"{stem}_y.h5", *targets)}


class PCAM(VisionDataset):
    """Patches of lymph nodes. A sample is `(96 x 96 RGB PIL image, 1 if it shows a tumour, or else 0)`.

    It needs h5py.

    Args:
        root: the folder that holds `pcam/`.
        split: "train", "val" or "test".
        transform: applied to the image.
        target_transform: applied to the label.
        download: whether to download the split's files if they are missing. That needs gdown.
    """

    _FILES: ClassVar[dict[str, dict[str, tuple[str, str, str]]]] = {
        "train": _files(
            "train",
            ("1Ka0XfEMiwgCYPdTI-vv6eUElOBnKFKQ2", "1571f514728f59376b705fc836ff4b63"),
            ("1269yhu3pZDP8UYFQs-NYs3FPwuK-nGSG", "35c2d7259d906cfc8143347bb8e05be7"),
        ),
        "test": _files(
            "test",
            ("1qV65ZqZvWzuIVthK8eVDhIwrbnsJdbg_", "d8c2d60d490dbd479f8199bdfa0cf6ec"),
            ("17BHrSrwWKjYsOgTMmoqrIjDy6Fa2o_gP", "60a7035772fbdb7f34eb86d4420cf66a"),
        ),
        "val": _files(
            "valid",
            ("1hgshYGWK8V-eGRy8LToWJJgDU_rXWVJ3", "d5b63470df7cfa627aeec8b9dc0c066e"),
            ("1bH8ZRbhSVAhScTS0p9-ZzGnX91cHT3uO", "2b85f58b927af9964a4c15b8f7e8f179"),
        ),
    }

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self._split = verify_str_arg(split, "split", self._FILES)
        self._base_folder = Path(self.root, "pcam")
        for name, file_id, md5 in self._FILES[split].values():
            if download and not (self._base_folder / name).is_file():
                download_file_from_google_drive(file_id, self._base_folder, f"{name}.gz", md5)
                extract_archive(self._base_folder / f"{name}.gz")
            if problem := first_bad_file(self._base_folder, [(name, None)]):
                raise not_found_error(problem)
        self._labels = self._read("targets", "y", lambda labels: labels[:, 0, 0, 0].tolist())
        if (count := self._read("images", "x", len)) != len(self._labels):
            problem = f"{self._base_folder} has {count} images and {len(self._labels)} labels for {split!r}"
            raise not_found_error(problem, "Delete the split's files, and pass download=True.")

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        label = int(self._labels[idx])
        pixels = self._read("images", "x", lambda images: images[idx])
        return self._transformed(Image.fromarray(pixels).convert("RGB"), label)

    def __len__(self) -> int:
        return len(self._labels)

    def _read(self, kind: str, key: str, take: Callable[[Any], Any]) -> Any:
        path = self._base_folder / self._FILES[self._split][kind][0]
        try:
            h5py = importlib.import_module("h5py")
        except ImportError as error:
            raise RuntimeError(f"Reading {path} needs h5py. Run: pip install h5py") from error
        try:
            # An open file could be neither pickled nor shared with a forked worker.
            with h5py.File(path, "r") as file:
                return take(file[key])
        except (OSError, KeyError, ValueError) as error:
            add_context(error, f"in {path}")
            raise
