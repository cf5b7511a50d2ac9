"""Helpers for writing a dataset: checksums, downloads, archives and argument checks."""

import hashlib
import importlib
import os
import urllib.parse
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

__all__ = [
    "calculate_md5",
    "check_integrity",
    "check_md5",
    "download_and_extract_archive",
    "download_file_from_google_drive",
    "download_url",
    "extract_archive",
    "list_dir",
    "list_files",
    "verify_str_arg",
]


def calculate_md5(fpath: str | Path, chunk_size: int = 1024 * 1024) -> str:
    """The file's MD5 in hex, read `chunk_size` bytes at a time."""
    digest = hashlib.md5(usedforsecurity=False)
    with open(fpath, "rb") as file:
        for chunk in iter(lambda: file.read(chunk_size), b""):
            digest.update(chunk)
    return digest.hexdigest()


def check_md5(fpath: str | Path, md5: str, **kwargs: Any) -> bool:
    """Whether the file has this MD5. `kwargs` go to `calculate_md5`."""
    return calculate_md5(fpath, **kwargs) == md5


def check_integrity(fpath: str | Path, md5: str | None = None) -> bool:
    """Whether the file exists and, if `md5` is given, has that checksum."""
    return os.path.isfile(fpath) and (md5 is None or check_md5(fpath, md5))


def download_url(
    url: str,
    root: str | Path,
    filename: str | Path | None = None,
    md5: str | None = None,
    max_redirect_hops: int = 3,
) -> None:
    """Downloads `url` to `root/filename`, unless a file that passes `check_integrity` is there.

    The file gets its name only when it is whole and its checksum is right. `filename` defaults to the last
    part of the URL. An opener given to `urllib.request.install_opener` is used.

    Raises:
        urllib.error.URLError: the server can't be reached, refuses, or breaks off.
        RuntimeError: the checksum is wrong.
        RecursionError: the redirects take more than `max_redirect_hops` hops. A hop is up to ten of them.
    """
    # urllib.request brings in ssl and email, which only a download should pay for.
    from datarax_compat.datasets._download import fetch

    path = Path(os.path.expanduser(root), filename or os.path.basename(url))
    parts = urllib.parse.urlsplit(url)
    if parts.hostname in ("drive.google.com", "docs.google.com") and parts.path.startswith("/file/d/"):
        download_file_from_google_drive(parts.path.split("/")[3], path.parent, path.name, md5)
    else:
        _save(lambda file: fetch(url, file, path.name, max_redirect_hops), url, path, md5)


def download_file_from_google_drive(
    file_id: str, root: str | Path, filename: str | Path | None = None, md5: str | None = None
) -> None:
    """`download_url` for a file on Google Drive. It needs gdown. `filename` defaults to `file_id`."""
    path = Path(os.path.expanduser(root), filename or file_id)
    source = f"the Google Drive file {file_id}"

    def fetch(file: IO[bytes]) -> None:
        try:
            gdown = importlib.import_module("gdown")
        except ImportError as error:
            raise RuntimeError(
                f"Downloading {source} needs gdown. Run: pip install gdown. Or save the file as {path}."
            ) from error
        if gdown.download(id=file_id, output=file) is None:
            raise RuntimeError(f"gdown could not download {source}. Get it elsewhere, and save it as {path}.")

    _save(fetch, source, path, md5)


def _save(write: Callable[[IO[bytes]], None], source: str, path: Path, md5: str | None) -> None:
    if check_integrity(path, md5):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    # A name of its own, because every process of a distributed job may download at once.
    partial = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with open(partial, "wb") as file:
            write(file)
        if md5 is not None and (found := calculate_md5(partial)) != md5:
            raise RuntimeError(
                f"The download of {source} is corrupted: its MD5 is {found}, not {md5}. "
                f"Try again, or get the file elsewhere and save it as {path}."
            )
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def extract_archive(
    from_path: str | Path, to_path: str | Path | None = None, remove_finished: bool = False
) -> str | Path:
    """Extracts a tar or zip archive, or one `.gz`, `.bz2` or `.xz` file, by default beside it.

    Returns the folder, or the one file, as the type of `from_path`. If a member leads outside the folder, a
    `RuntimeError` is raised and nothing is extracted.
    """
    from datarax_compat.datasets._archive import unpack

    archive = Path(from_path)
    result = unpack(archive, archive.parent if to_path is None else Path(to_path))
    if remove_finished:
        archive.unlink()
    return str(result) if isinstance(from_path, str) else result


def download_and_extract_archive(
    url: str,
    download_root: str | Path,
    extract_root: str | Path | None = None,
    filename: str | Path | None = None,
    md5: str | None = None,
    remove_finished: bool = False,
) -> None:
    """`download_url`, then `extract_archive` into `extract_root`, by default `download_root`."""
    folder = os.path.expanduser(download_root)
    filename = filename or os.path.basename(url)
    download_url(url, folder, filename, md5)
    destination = folder if extract_root is None else os.path.expanduser(extract_root)
    extract_archive(os.path.join(folder, filename), destination, remove_finished)


def list_dir(root: str | Path, prefix: bool = False) -> list[str]:
    """The folders in `root`, in the disk's order: their names, or with `prefix` their paths."""
    with os.scandir(os.path.expanduser(root)) as entries:
        return [entry.path if prefix else entry.name for entry in entries if entry.is_dir()]


def list_files(root: str | Path, suffix: str | tuple[str, ...], prefix: bool = False) -> list[str]:
    """As `list_dir`, for the files whose names end in `suffix`."""
    with os.scandir(os.path.expanduser(root)) as entries:
        files = [entry for entry in entries if entry.is_file() and entry.name.endswith(suffix)]
    return [entry.path if prefix else entry.name for entry in files]


def verify_str_arg(
    value: str,
    arg: str | None = None,
    valid_values: Iterable[str] | None = None,
    custom_msg: str | None = None,
) -> str:
    """Returns `value` if it is a string among `valid_values`, and otherwise raises a `ValueError`.

    `arg` names the argument in the message. `custom_msg` replaces the message for an unknown string.
    """
    name = arg or "The argument"
    if not isinstance(value, str):
        raise ValueError(f"{name} must be a str, but is {value!r}, of type {type(value).__name__}.")
    if valid_values is not None and value not in (choices := list(valid_values)):
        default = f"{name} must be one of {', '.join(map(repr, choices))}, but is {value!r}."
        raise ValueError(default if custom_msg is None else custom_msg)
    return value
