"""Checks and reads the files that a dataset is made of."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from datarax_compat.datasets.utils import calculate_md5

DOWNLOAD = "Pass download=True to download it, or correct root."


def first_fault(folder: str | Path, files: Iterable[Sequence[str | None]]) -> str | None:
    """What is wrong with the first bad file among `(name, MD5 or None)` pairs, if any is bad."""
    for name, md5 in files:
        path = os.path.join(folder, str(name))
        if not os.path.isfile(path):
            return f"{path} is missing"
        if md5 is not None and (found := calculate_md5(path)) != md5:
            return f"{path} has the MD5 {found}, not {md5}"
    return None


def not_found(fault: str | None, fix: str = DOWNLOAD) -> RuntimeError:
    # Scripts and search engines match on the first words, which are the ones torchvision's users know.
    return RuntimeError(f"Dataset not found or corrupted: {fault}. {fix}")
