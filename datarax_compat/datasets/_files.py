"""Checks and reads the files that a dataset is made of."""

import io
import json
import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from datarax_compat.datasets._junk import FILE_PREFIX, is_junk_folder, reporting_junk
from datarax_compat.datasets.utils import calculate_md5, download_and_extract_archive

DOWNLOAD = "Pass download=True to download it, or correct root."
_JUNK_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")


def first_bad_file(folder: str | Path, files: Iterable[Sequence[str | None]]) -> str | None:
    """What is wrong with the first bad file among `(name, MD5 or None)` pairs, if any is bad."""
    for name, md5 in files:
        path = os.path.join(folder, str(name))
        if not os.path.isfile(path):
            return f"{path} is missing"
        if md5 is not None and (found := calculate_md5(path)) != md5:
            return f"{path} has the MD5 {found}, not {md5}"
    return None


def missing_folder(*folders: str | Path) -> str | None:
    return next((f"{folder} is missing" for folder in folders if not os.path.isdir(folder)), None)


def require_folders(
    *folders: str | Path, archives: Iterable[tuple[str, str | None]] = (), root: str | Path = ""
) -> None:
    """Raises unless they exist, once any `archives`, each a URL and its MD5, have been unpacked in `root`."""
    for url, md5 in archives if missing_folder(*folders) else ():
        download_and_extract_archive(url, root, md5=md5)
    if problem := missing_folder(*folders):
        raise not_found_error(problem)


def list_folder(folder: str | Path) -> list[str]:
    """`os.listdir`, in its order, less what other programs left there."""
    names = []
    with reporting_junk() as skipped:
        for name in os.listdir(folder):
            if name.startswith(FILE_PREFIX) or name in _JUNK_FILES or is_junk_folder(name):
                skipped.append(os.path.join(folder, name))
            else:
                names.append(name)
    return names


def one_or_tuple(parts: Sequence[Any]) -> Any:
    """The target of a dataset that offers several kinds: the only part, a tuple of more, or None."""
    return parts[0] if len(parts) == 1 else tuple(parts) or None


def not_found_error(problem: str | None, fix: str = DOWNLOAD) -> RuntimeError:
    # Scripts and search engines match on the first words, which are the ones torchvision's users know.
    return RuntimeError(f"Dataset not found or corrupted: {problem}. {fix}")


def read_text(path: str | Path) -> str:
    """UTF-8 or UTF-16, with or without a byte order mark, whatever the locale."""
    data = Path(path).read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from error
    if "\0" in text:
        raise ValueError(f"{path} holds zero bytes, so it is damaged or not UTF-8. Save the file as UTF-8.")
    return text


def read_lines(path: str | Path) -> list[tuple[int, str]]:
    """The `numbered_lines` of a file that is expected to list something."""
    if not (text := read_text(path)).strip():
        warnings.warn(f"{path} is empty. If it should list something, get it again.", stacklevel=2)
    return numbered_lines(text)


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The number, from 1, and the stripped text of each line that is not blank."""
    # `splitlines` would also end a line at the Unicode separators that a caption may hold.
    lines = enumerate(map(str.strip, io.StringIO(text, newline=None)), 1)
    return [(number, line) for number, line in lines if line]


def line_error(path: str | Path, number: int, line: str, expected: str) -> ValueError:
    shown = line if len(line) <= 80 else line[:77] + "..."
    return ValueError(
        f"{path}, line {number}: expected {expected}, but found {shown!r}. Correct or remove it."
    )


def parse_unsigned(field: str) -> int:
    """The number that `field` spells in digits, or -1 if it is anything else or too long for an int64."""
    return int(field) if field.isdecimal() and len(field) < 19 else -1


def read_json(path: str | Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise json.JSONDecodeError(f"{path} is not valid JSON. {error.msg}", error.doc, error.pos) from None
    except (RecursionError, ValueError) as error:
        raise ValueError(f"Cannot read {path}: {error}. Correct or replace it.") from None


def read_mat(path: str | Path, **options: Any) -> dict[str, Any]:
    try:
        from scipy.io import loadmat
    except ImportError as error:
        raise ModuleNotFoundError(
            f"Reading {path} needs SciPy. Run: pip install scipy", name="scipy"
        ) from error
    return loadmat(os.fspath(path), **options)
