"""A source over image files."""

import os
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from native import host
from native._sources.protocol import EncodedSource
from native.host._batch import read_files


class ImageFileSource(EncodedSource):
    """Image files of any sizes, decoded to `(H, W, 3)` uint8 in the field "image", with an optional "label".

    A pipeline decodes on its threads, and runs its first stages there until the images share a size.

    Args:
        cache: where a pipeline keeps each decoded image, after those of its first steps that draw nothing.
    """

    def __init__(
        self,
        paths: Sequence[str | os.PathLike[str]],
        labels: Any = None,
        *,
        cache: host.ImageCache | None = None,
    ) -> None:
        if isinstance(paths, str | os.PathLike):
            raise TypeError(f"paths must be a list of files, but got the one path {paths!r}.")
        if not isinstance(cache, host.ImageCache | None):
            raise TypeError(
                f'cache must be an ImageCache, such as native.ImageCache("memory"), but got {cache!r}.'
            )
        self.cache = cache
        # A pandas Series would be indexed by its labels, and so part from `labels`.
        self.paths = list(paths) if hasattr(paths, "iloc") else paths
        self.labels = None if labels is None else np.asarray(labels)
        if self.labels is not None and len(self.labels) != len(paths):
            raise ValueError(
                f"There are {len(self.labels)} labels for {len(paths)} paths. Give one for each."
            )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self._sample(index)

    def _read(self, indices: Sequence[int]) -> list[Any]:
        return read_files([self.paths[index] for index in indices])

    def _read_one(self, index: int) -> bytes | IO[bytes]:
        return self._read([index])[0] or open(self.paths[index], "rb")

    def _field_names(self) -> Sequence[str]:
        return () if self.labels is None else ("label",)

    def _fields(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        if self.labels is None:
            return {}
        labels = self.labels[indices]
        return {"label": labels.astype(object) if labels.dtype.kind in "SU" else labels}

    def _describe(self, index: int) -> str:
        return os.fsdecode(self.paths[index])

    def _cache_id(self, index: int) -> tuple[str | os.PathLike[str], str]:
        return self.paths[index], ""
