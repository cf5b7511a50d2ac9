"""The cells of some columns of a CSV or Parquet table."""

import csv
import io
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from datarax_compat.datasets._files import read_text

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 20


class Table(NamedTuple):
    """Some columns, with the number that a spreadsheet shows for each row."""

    rows: list[int]
    columns: list[list[Any]]
    separator: str | None = None
    """None where the cells have types of their own."""


def read_table(path: Path, headings: Sequence[str]) -> Table:
    with open(path, "rb") as file:
        start = file.read(4)
    if start == b"PK\3\4":
        raise ValueError(f"{path} is a workbook or a zip file. Save the table as CSV, in UTF-8.")
    return (_read_parquet if start == b"PAR1" else _read_csv)(path, headings)


def _read_parquet(path: Path, headings: Sequence[str]) -> Table:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        message = f"Reading {path} needs pyarrow. Run: pip install 'datarax-compat[shards]'"
        raise ModuleNotFoundError(message, name="pyarrow") from error
    try:
        with pyarrow.parquet.ParquetFile(path, pre_buffer=False) as file:
            names = file.schema_arrow.names
            if (places := _places(path, names, headings)) is None:
                raise _no_headings(path, headings, names)
            # pyarrow's own threads would not survive a fork.
            table = file.read([names[place] for place in set(places)], use_threads=False)
    except (pyarrow.ArrowException, OSError) as error:
        raise OSError(f"{path} is truncated or damaged: {error}. Copy or write it again.") from error
    columns = [table.column(names[place]).to_pylist() for place in places]
    return Table(list(range(1, table.num_rows + 1)), columns)


def _read_csv(path: Path, headings: Sequence[str]) -> Table:
    text = read_text(path)
    separator, first, header, places = _find_header(path, text, headings)
    table = Table([], [[] for _ in headings], separator)
    rows, number = _rows(text, separator, strict=True), first
    try:
        for number, cells in enumerate(itertools.islice(rows, first, None), first + 1):
            # Tables that were joined with `cat` repeat their header.
            if not any(cells) or cells == header:
                continue
            if any(cells[len(header) :]):
                raise ValueError(
                    f"{path}, row {number}: there are {len(cells)} cells under {len(header)} headings. Put "
                    f"quotes around any cell that has {separator!r} in it."
                )
            table.rows.append(number)
            for column, place in zip(table.columns, places, strict=True):
                column.append(cells[place] if place < len(cells) else "")
    except csv.Error as error:
        raise ValueError(f"{path}, row {number + 1}: {error}. Look for a stray or missing quote.") from None
    return table


def _rows(text: str, separator: str, strict: bool) -> Iterator[list[str]]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )
    return ([cell.strip() for cell in cells] for cells in reader)


def _find_header(path: Path, text: str, headings: Sequence[str]) -> tuple[str, int, list[str], list[int]]:
    """The header is the first row that has the headings, and its separator is the table's."""
    start, seen = text[: csv.field_size_limit()], []
    for separator in _SEPARATORS:
        for number, cells in enumerate(
            itertools.islice(_rows(start, separator, False), _MOST_TITLE_LINES), 1
        ):
            if (places := _places(path, cells, headings)) is not None:
                return separator, number, cells, places
            seen.append(cells)
    raise _no_headings(path, headings, max(seen, key=len, default=[]))


def _places(path: Path, cells: Sequence[str], headings: Sequence[str]) -> list[int] | None:
    """Where each heading stands, as it is spelled or else in another case."""
    found = [
        [at for at, cell in enumerate(cells) if cell == heading]
        or [at for at, cell in enumerate(cells) if cell.casefold() == heading.strip().casefold()]
        for heading in headings
    ]
    if not all(found):
        return None
    for heading, places in zip(headings, found, strict=True):
        if len(places) > 1:
            raise ValueError(f"{path} has {len(places)} columns called {heading!r}. Rename all but one.")
    return [places[0] for places in found]


def _no_headings(path: Path, headings: Sequence[str], cells: Sequence[str]) -> ValueError:
    return ValueError(
        f"{path} has no header with the columns {', '.join(map(repr, headings))}. It starts with "
        f"{str(list(cells))[:200]}. Correct the header, or name an ImageTable's columns in "
        "image= and target=."
    )
