"""A dataset over a table of paths and targets."""

import math
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from datarax_compat.datasets._table_rows import Table, read_table
from datarax_compat.datasets.folder import DatasetFolder, default_loader
from datarax_compat.datasets.vision import VisionDataset

__all__ = ["ImageTable"]

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.A)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.A)
_LOOKS_NUMERIC = re.compile(r"[-+−(]?[$€£]?\s?\d[\d\s.,'’]*\s?[%$€£)-]?")  # noqa: RUF001
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


class ImageTable(DatasetFolder):
    """The images that a CSV or Parquet table lists. A row is a sample, `(RGB PIL image, target)`.

    A column of whole numbers gives those numbers, and one with fractions gives floats. A column of text gives
    each class's index among the sorted names.

    Args:
        table: the file. A CSV has a header, and its cells may be parted by commas, semicolons, tabs or bars.
        root: the folder from which relative paths start. By default, the table's.
        image: the heading of the paths.
        target: the heading of the targets, or a tuple of headings for a tuple of numbers.
        transform: applied to the image.
        target_transform: applied to the target.
        classes: the names that the targets may have, in the order of their labels. Pass the training set's,
            so that a validation set that lacks a class still has the same labels.
        loader: takes a path, and returns the image.

    Attributes:
        classes: the names that the labels stand for. It is empty where the table gives numbers.
        class_to_idx: each name's index.
        samples: `(path, target)` pairs, from which `__getitem__` reads.
        targets: each sample's target.
    """

    def __init__(
        self,
        table: str | Path,
        root: str | Path | None = None,
        image: str = "path",
        target: str | Sequence[str] = "label",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        *,
        classes: Sequence[str] | None = None,
        loader: Callable[[str], Any] = default_loader,
    ) -> None:
        self.table = Path(os.path.expanduser(table))
        root = self.table.parent if root is None else os.path.expanduser(root)
        VisionDataset.__init__(self, root, transform=transform, target_transform=target_transform)
        headings = [target] if isinstance(target, str) else target
        if not (isinstance(headings, list | tuple) and headings) or {*map(type, [image, *headings])} != {str}:
            raise TypeError(
                f"image and target must be headings of the table, but are {image!r} and {target!r}."
            )
        if classes is not None and not isinstance(target, str):
            raise ValueError("classes names the labels of one column, but target is a tuple.")
        if isinstance(classes, str | set) or (classes is not None and len(set(classes)) < len(classes)):
            raise ValueError(f"classes must be a list that has each name once, but is {classes!r}.")
        if not os.path.isdir(root):
            raise FileNotFoundError(f"root must be the folder that the paths start from, and {root} is none.")

        cells = read_table(self.table, [image, *headings])
        if not cells.rows:
            raise ValueError(f"{self.table} has a header, but no rows.")
        paths, *columns = (
            _Column(self.table, heading, cells, at) for at, heading in enumerate([image, *headings])
        )
        self.classes = [] if classes is None else list(classes)
        if not isinstance(target, str):
            self.targets: list[Any] = list(zip(*(column.numbers() for column in columns), strict=True))
        elif not self.classes and columns[0].has_numbers():
            self.targets = columns[0].numbers()
        else:
            self.classes = self.classes or columns[0].classes()
            self.targets = columns[0].labels(self.classes)
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}
        self.samples = self.imgs = list(zip(paths.paths(root), self.targets, strict=True))
        self.loader, self.extensions = loader, None

    def extra_repr(self) -> str:
        return f"Table: {self.table}"


class _Column:
    """One column's cells, none of which is empty."""

    def __init__(self, path: Path, heading: str, table: Table, position: int) -> None:
        self._path, self._heading, self._table = path, heading, table
        self.cells = table.columns[position]
        for at, cell in enumerate(self.cells):
            if cell in (None, "") or (isinstance(cell, float) and math.isnan(cell)):
                raise self._error(at, "is empty. Fill it, or remove the row")
            if not isinstance(cell, str | int | float):
                raise self._error(at, f"is a {type(cell).__name__}. It must be a number or text")
            if isinstance(cell, str) and _SPREADSHEET_ERROR.fullmatch(cell):
                raise self._error(at, f"is the failed formula {cell}. Correct it, or remove the row")

    def paths(self, root: str | Path) -> list[str]:
        for at, cell in enumerate(self.cells):
            if not isinstance(cell, str):
                raise self._error(at, f"is {cell!r}, which is no path. Name the column of paths in image=")
        # A table that was made on Windows parts its folders with backslashes.
        paths = [os.path.join(root, cell.replace("\\", "/")) for cell in self.cells]
        for at, cell in enumerate(self.cells):
            # Only names with no ending are looked for now, since a million looks would be slow.
            if "." not in cell and not os.path.exists(paths[at]):
                raise self._error(
                    at, f"is {cell!r}, which is no file in {root}. Add its ending, or remove the row"
                )
        return paths

    def classes(self) -> list[str]:
        """The sorted names. Two spellings of a name would be two classes, and shift the later labels."""
        spellings: dict[str, str] = {}
        for name in dict.fromkeys(names := list(map(_name_of, self.cells))):
            plain = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
            if (first := spellings.setdefault(plain, name)) != name:
                raise self._error(
                    names.index(name),
                    f"is {name!r}, and an earlier row has {first!r}. Spell them alike or, if they are two "
                    "classes, list the classes in classes=",
                )
        return sorted(spellings.values())

    def labels(self, classes: Sequence[Any]) -> list[int]:
        by_name = {_name_of(name): label for label, name in enumerate(classes)}
        labels = [by_name.get(_name_of(cell), -1) for cell in self.cells]
        if -1 in labels:
            at = labels.index(-1)
            raise self._error(at, f"is {self.cells[at]!r}, which is not among classes. Correct it, or add it")
        return labels

    def has_numbers(self) -> bool:
        """Whether most of its values are. A stray word among them is then an error, and not a class."""
        distinct = set(self.cells)
        count = sum(
            not isinstance(cell, str) or bool(_NUMBER.fullmatch(cell) or _LOOKS_NUMERIC.fullmatch(cell))
            for cell in distinct
        )
        return 2 * count >= len(distinct)

    def numbers(self) -> list[Any]:
        """Parquet's as they are. A CSV's as integers if all are whole, as "3.0" is, and else as floats."""
        texts = {cell for cell in self.cells if isinstance(cell, str)}
        for at, cell in enumerate(self.cells):
            if cell in texts and not _NUMBER.fullmatch(cell):
                raise self._error(
                    at,
                    f"is {cell!r}, among numbers. Write it as a plain number or, if the column names "
                    "classes, list them in classes=",
                )
        self._check_decimal_marks(texts)
        values = {
            text: int(text) if text.lstrip("+-").isdecimal() else float(text.replace(",", "."))
            for text in texts
        }
        numbers = [values.get(cell, cell) for cell in self.cells]
        is_whole = all(isinstance(number, int) or (texts and number.is_integer()) for number in numbers)
        return list(map(int if is_whole else float, numbers))

    def _check_decimal_marks(self, texts: set[str]) -> None:
        """Raises for a cell such as "1,250", unless another shows the comma to be a decimal mark."""
        marks = {
            mark for text in texts if not _MAYBE_THOUSANDS.fullmatch(text) for mark in ".," if mark in text
        }
        # Spreadsheets part cells with semicolons where the comma is the decimal mark.
        marks = marks or (set() if self._table.separator == ";" else {"."})
        for at, cell in enumerate(self.cells):
            if (
                cell in texts
                and _MAYBE_THOUSANDS.fullmatch(cell)
                and (cell[-4] not in marks or len(marks) > 1)
            ):
                raise self._error(
                    at,
                    f"is {cell!r}, in which {cell[-4]!r} may mark thousands. Save the numbers without it",
                )

    def _error(self, at: int, problem: str) -> ValueError:
        return ValueError(f"{self._path}, row {self._table.rows[at]}: {self._heading!r} {problem}.")


def _name_of(cell: Any) -> str:
    # macOS writes an accent as a character of its own, and other systems don't.
    return unicodedata.normalize("NFC", str(cell))
