"""Tar files, in WebDataset's layout or as folders of images."""

import itertools
import tarfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from native._sources.shards.archive import (
    MISSING,
    REPEATED,
    ArchiveShard,
    check_endings,
    folder_of,
    is_label,
    label_in,
    packed,
    unpacked,
)
from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import Cursor, ShardFile
from native._sources.shards.listed import ListedShard, Listing, is_listed, refuse_link
from native._sources.shards.shard import NO_LABEL, Offsets, Places, Request, label_offsets

_COLUMNS = [("offset", "<i8"), ("size", "<i8")]
_LINE = np.dtype([("row", "<u4"), *_COLUMNS])
_BLOCK = tarfile.BLOCKSIZE
_LONGEST_EXTENSION = 1 << 20
_LONGEST_PADDING = 1 << 20
"""`tar` pads an archive with up to 10 KiB of zeros, unless it is asked for larger records."""
_JUNK_FOLDERS = ("__MACOSX/", ".ipynb_checkpoints/")
_WITHOUT_LINKS = "tar --dereference, and without --sparse"


class _Member(NamedTuple):
    """A folder's name ends in a slash. A member with no content of its own has a negative offset."""

    name: str
    offset: int = MISSING
    size: int = 0
    label: bytes | None = None


class TarShard(ArchiveShard):
    """WebDataset's layout: a sample's members are neighbours, and a name's first dot ends its key."""

    _HINT = ' A sample\'s files must be neighbours, as `tar --sort=name` makes them. "jpg;png" names either.'

    def __init__(self, file: ShardFile, offsets: Offsets, request: Request, decoded: DecodedCache) -> None:
        super().__init__(file, offsets, request, decoded)
        self.length, self._packed_keys = offsets["length"], offsets["keys"]
        self._has_places = request.by_folder or request.root is not None
        self._members = {}
        for position, numbers in self._wanted.items():
            members = self._members[position] = np.zeros(self.length, _LINE)
            members["offset"] = MISSING
            for number in reversed(numbers):
                table = offsets[f"members:{self._endings[number]}"]
                members[table["row"]] = table
                # The column is reused for the member's ending.
                members["row"][table["row"]] = number

    @staticmethod
    def scan(file: ShardFile) -> Offsets:
        keys: list[str] = []
        tables: dict[str, list[tuple[int, int, int]]] = {}
        labels: dict[str, dict[int, int]] = {}
        for key, sample in _samples_in(file):
            for field, member in sample.items():
                tables.setdefault(field, []).append((len(keys), member.offset, member.size))
                check_endings(file, len(tables), field)
                if (label := label_in(member.label)) != NO_LABEL:
                    labels.setdefault(field, {})[len(keys)] = label
            keys.append(key)
        return {
            "length": len(keys),
            "endings": list(tables),
            "keys": packed(keys),
            **{f"members:{field}": np.array(lines, _LINE) for field, lines in tables.items()},
            **label_offsets(labels, len(keys)),
        }

    def _unpack_keys(self) -> list[str]:
        return unpacked(self._packed_keys)

    def file_names(self) -> list[str]:
        return [key.rpartition("/")[2] for key in self._unpack_keys()]

    def places(self) -> Places | None:
        if not self._has_places:
            return None
        folders: dict[str, int] = {}
        numbers = [folders.setdefault(folder_of(key), len(folders)) for key in self._unpack_keys()]
        return Places(list(folders), np.array(numbers, np.intp), np.arange(self.length), {})


class TarOfFolders(ListedShard):
    """A tar file that is read as the folder that it unpacks to."""

    @staticmethod
    def scan(file: ShardFile) -> Offsets:
        listing = Listing(file, _COLUMNS)
        for name, offset, size, label in _members_in(file):
            if offset < 0 and not name.endswith("/"):
                refuse_link(file, name, _WITHOUT_LINKS)
            elif is_listed(name):
                listing.add(name, (offset, size), label)
            else:
                listing.add_folder(name)
        return listing.offsets()


def _samples_in(file: ShardFile) -> Iterator[tuple[str, dict[str, _Member]]]:
    """Each sample's key, and its members by their field."""
    members = (member for member in _members_in(file) if is_data(member.name))
    for key, neighbours in itertools.groupby(members, _key_of):
        run = list(neighbours)
        for member in run:
            if member.offset < 0:
                refuse_link(file, member.name, _WITHOUT_LINKS)
        fields = [member.name[len(key) + 1 :].lower() for member in run]
        count = len(set(fields))
        if fields == fields[:count] * (len(fields) // count):
            # A key that was written several times, each time with all of its fields, is that many samples.
            for start in range(0, len(run), count):
                yield key, dict(zip(fields[:count], run[start : start + count], strict=True))
        else:
            sample: dict[str, _Member] = {}
            for field, member in zip(fields, run, strict=True):
                sample[field] = _Member(member.name, REPEATED) if field in sample else member
            yield key, sample


def is_data(name: str) -> bool:
    """Whether a member can be a field. Hidden files and those without an ending can't."""
    base = name.rpartition("/")[2]
    return "." in base and not base.startswith(".") and not any(junk in name for junk in _JUNK_FOLDERS)


def _key_of(member: _Member) -> str:
    return member.name[: member.name.index(".", member.name.rfind("/") + 1)]


class _Headers(Cursor):
    """What `tarfile` reads from. It would take a header's word for the length of a name."""

    def read(self, size: int = -1) -> bytes:
        if not 0 <= size <= _LONGEST_EXTENSION:
            raise tarfile.ReadError(f"it claims a name of {size} bytes")
        return super().read(size)


def _members_in(file: ShardFile) -> Iterator[_Member]:
    cursor = _Headers.for_walking(file)
    files: dict[str, _Member] = {}
    for entry in _entries_in(file, cursor):
        name, offset, size = entry.name, entry.offset_data, entry.size
        if entry.islnk() and entry.linkname in files:
            _, offset, size, _ = files[entry.linkname]
        elif entry.isdir():
            yield _Member(f"{name}/")
            continue
        elif entry.islnk() or entry.issym() or entry.issparse():
            yield _Member(name)
            continue
        elif not entry.isfile():
            continue
        files[name] = _Member(name, offset, size, cursor.at(offset, size) if is_label(name, size) else None)
        yield files[name]


def _entries_in(file: ShardFile, cursor: Cursor) -> Iterator[tarfile.TarInfo]:
    """The headers. `tarfile` takes a damaged or missing one for the end, so the end mark is checked here."""
    position, last = 0, "its start"
    # Reading goes on after an end mark, since archives may have been joined with `cat`.
    while position + _BLOCK <= file.size or not position:
        try:
            cursor.seek(position)
            archive: Any = tarfile.TarFile(fileobj=cursor, encoding="utf-8")
            while (entry := archive.next()) is not None:
                archive.members.clear()
                if not entry.offset_data <= archive.offset <= file.size or entry.size < 0:
                    raise file.damaged(f"it ends inside {entry.name!r}, which claims {entry.size} bytes")
                yield entry
                last = repr(entry.name)
        except (tarfile.TarError, ValueError, RecursionError) as error:
            raise file.damaged(f"the header after {last} is bad ({error})") from None
        end = position = archive.offset
        while position + _BLOCK <= file.size and not any(cursor.at(position, _BLOCK)):
            position += _BLOCK
            if position - end > _LONGEST_PADDING + 2 * _BLOCK:
                raise file.damaged(f"over 1 MiB of zeros follow {last}, as an unfinished download leaves")
        if position == end and end + _BLOCK > file.size:
            raise file.damaged(f"it stops after {last}, without the mark that ends a tar file")
        if position == end:
            raise file.damaged(f"the header after {last} is bad")
