"""Going through the samples for something other than their pixels. One bad sample doesn't stop that."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from PIL import Image

from native._sources.shards.file import StorageError
from native._sources.shards.shard import MissingValueError


def values_of(
    read: Callable[[int, Sequence[int]], list[Any]], indices: Iterable[int], fields: Sequence[tuple[str, int]]
) -> Iterator[tuple[int, list[Any]]]:
    """Each index and its values, with None for one that is null or missing, or can't be read.

    `fields` holds each one's name, and the position that `read` takes for it.
    """
    first_missing: dict[str, str] = {}
    found, faults, first_fault = set(), 0, ""
    for index in indices:
        values: list[Any] = [None] * len(fields)
        for at, (field, position) in enumerate(fields):
            try:
                (values[at],) = read(index, (position,))
                found.add(field)
            except StorageError:
                raise
            except MissingValueError as error:
                first_missing.setdefault(field, str(error))
            except (OSError, ValueError) as error:
                faults, first_fault = faults + 1, first_fault or str(error)
        yield index, values
    for field in first_missing.keys() - found:
        raise ValueError(f"No sample has the field {field!r}. {first_missing[field]}")
    if faults:
        message = f"{faults} values can't be read, and count as None. The first: {first_fault}"
        warnings.warn(message, stacklevel=3)


def image_size(read: Callable[[int], bytes], index: int) -> tuple[int, int]:
    """The height and width in a sample's header, or zeros."""
    try:
        return Image.open(io.BytesIO(read(index))).size[::-1]
    except StorageError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        # The sample fails when it is loaded, with its own error.
        return 0, 0
