"""Unpacks archives, without writing outside the destination or leaving half a file."""

import bz2
import gzip
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

_TAR_ENDINGS = (".tar", ".tar.gz", ".tar.bz2", ".tar.xz", ".tgz", ".tbz", ".tbz2")
_ZIP_ENDINGS = (".zip", ".zip.bz2", ".zip.xz")
_STREAMS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_CORRUPTION_ERRORS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
)


def unpack(archive: Path, folder: Path) -> Path:
    """Returns `folder`, or the file in it when the archive is a single compressed file."""
    if not archive.name.endswith((*_TAR_ENDINGS, *_ZIP_ENDINGS, *_STREAMS)):
        known = ", ".join((*_TAR_ENDINGS, ".zip", *_STREAMS))
        raise RuntimeError(f"Cannot tell how to extract {archive}. Its name must end in one of {known}.")
    folder.mkdir(parents=True, exist_ok=True)
    result = folder
    # Datasets take a file or folder that exists to be whole, so nothing gets its name until all is out.
    with tempfile.TemporaryDirectory(prefix=".extracting-", dir=folder) as staging:
        try:
            if archive.name.endswith(_TAR_ENDINGS):
                _untar(archive, staging)
            elif archive.name.endswith(_ZIP_ENDINGS):
                _unzip(archive, staging)
            else:
                result = folder / archive.stem
                with (
                    _STREAMS[archive.suffix](archive) as source,
                    open(Path(staging, archive.stem), "wb") as file,
                ):
                    shutil.copyfileobj(source, file)
        except _CORRUPTION_ERRORS as error:
            raise type(error)(
                f"Cannot extract {archive}: {error}. Delete it, and download it again."
            ) from error
        _merge(Path(staging), folder)
    return result


def _untar(archive: Path, staging: str) -> None:
    # Python has tar filters from 3.11.4 on. Without them, links cannot be checked and are refused.
    filters = hasattr(tarfile, "data_filter")

    def checked(members: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
        for member in members:
            _check_name(archive, member.name)
            if member.isdev() or ((member.issym() or member.islnk()) and not filters):
                raise _unsafe_member_error(archive, member.name, "is not a plain file or folder")
            if filters:
                try:
                    tarfile.data_filter(member, staging)
                except tarfile.FilterError as error:
                    raise _unsafe_member_error(
                        archive, member.name, "leads outside the destination"
                    ) from error
            yield member

    with tarfile.open(archive) as tar:
        options: dict[str, Any] = {"filter": "data"} if filters else {}
        tar.extractall(staging, checked(tar), **options)


def _unzip(archive: Path, staging: str) -> None:
    with zipfile.ZipFile(archive) as members:
        for name in members.namelist():
            _check_name(archive, name)
        members.extractall(staging)


def _check_name(archive: Path, name: str) -> None:
    # A Windows path splits at both kinds of slash, so this covers every system.
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts:
        raise _unsafe_member_error(archive, name, "leads outside the destination")


def _unsafe_member_error(archive: Path, name: str, problem: str) -> RuntimeError:
    return RuntimeError(
        f"Refused to extract {archive}: its member {name!r} {problem}. "
        "Get the archive from a source you trust."
    )


def _merge(source: Path, destination: Path) -> None:
    for entry in list(source.iterdir()):
        target = destination / entry.name
        if entry.is_dir() and not entry.is_symlink() and target.is_dir():
            _merge(entry, target)
        else:
            os.replace(entry, target)
