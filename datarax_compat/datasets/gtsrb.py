"""The German Traffic Sign Recognition Benchmark."""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from datarax_compat.datasets._files import (
    first_bad_file,
    line_error,
    missing_folder,
    not_found_error,
    parse_unsigned,
)
from datarax_compat.datasets._listed_samples import ListedSamples
from datarax_compat.datasets._table_rows import read_table
from datarax_compat.datasets.folder import default_loader, make_dataset
from datarax_compat.datasets.utils import download_and_extract_archive, verify_str_arg

__all__ = ["GTSRB"]

_TEST_LABELS = "GT-final_test.csv"


class GTSRB(ListedSamples):
    """Photos of 43 traffic signs. A sample is `(RGB PIL image, class index)`.

    Args:
        root: the folder that holds `gtsrb/`.
        split: "train" or "test".
        transform: applied to the image.
        target_transform: applied to the label.
        download: whether to download the split's files if they are missing.
    """

    _BASE_URL = "https://sid.erda.dk/public/archives/daaeac0d7ce1152aea9b61d9f1e19370/"
    _ARCHIVES: ClassVar[dict[str, dict[str, str]]] = {
        "train": {"GTSRB-Training_fixed.zip": "513f3c79a4c5141765e10e952eaa2478"},
        "test": {
            "GTSRB_Final_Test_Images.zip": "c7e4e6327067d32654124b0fe9e82185",
            "GTSRB_Final_Test_GT.zip": "fe31e9c9270bbcd7b84b7f21a9d9d9e5",
        },
    }

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, default_loader, transform, target_transform)
        self._split = verify_str_arg(split, "split", ("train", "test"))
        self._base_folder = Path(self.root, "gtsrb")
        folder = "Training" if split == "train" else "Final_Test/Images"
        self._target_folder = self._base_folder / "GTSRB" / folder
        if download:
            self.download()
        if problem := self._file_problem():
            raise not_found_error(problem)
        if split == "train":
            self._samples = make_dataset(self._target_folder, extensions=".ppm")
        else:
            rows = _read_labels(self._base_folder / _TEST_LABELS)
            self._samples = [(str(self._target_folder / name), label) for name, label in rows]

    def download(self) -> None:
        """Downloads and unpacks the split's files, unless they are there."""
        if self._file_problem():
            for name, md5 in self._ARCHIVES[self._split].items():
                download_and_extract_archive(self._BASE_URL + name, self._base_folder, md5=md5)

    def _file_problem(self) -> str | None:
        tables = [(_TEST_LABELS, None)] if self._split == "test" else []
        return missing_folder(self._target_folder) or first_bad_file(self._base_folder, tables)


def _read_labels(path: Path) -> list[tuple[str, int]]:
    table, rows = read_table(path, ["Filename", "ClassId"]), []
    for number, name, cell in zip(table.rows, *table.columns, strict=True):
        if (label := parse_unsigned(cell.removesuffix(".0"))) < 0 or not name:
            raise line_error(path, number, f"{name} {cell}".strip(), "a Filename and a whole ClassId")
        rows.append((name, label))
    if not rows:
        raise not_found_error(f"{path} lists no images", "Delete it, and pass download=True.")
    return rows
