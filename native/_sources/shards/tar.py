"""Tar files, in WebDataset's layout or as folders of images."""

import itertools
from collections.abc import Iterator

import numpy as np

from native._sources.shards.archive import (
    MISSING,
    REPEATED,
    ArchiveShard,
    check_endings,
    folder_of,
    label_in,
    packed,
    unpacked,
)
from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import ShardFile
from native._sources.shards.listed import ListedShard, Listing, is_listed, refuse_link
from native._sources.shards.shard import NO_LABEL, Offsets, Places, Request, label_offsets
from native._sources.shards.tar_headers import Member, members_in

_COLUMNS = [("offset", "<i8"), ("size", "<i8")]
_LINE = np.dtype([("row", "<u4"), *_COLUMNS])
_JUNK_FOLDERS = ("__MACOSX/", ".ipynb_checkpoints/")
_WITHOUT_LINKS = "tar --dereference, and without --sparse"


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
        for name, offset, size, label in members_in(file):
            if offset < 0 and not name.endswith("/"):
                refuse_link(file, name, _WITHOUT_LINKS)
            elif is_listed(name):
                listing.add(name, (offset, size), label)
            else:
                listing.add_folder(name)
        return listing.offsets()


def _samples_in(file: ShardFile) -> Iterator[tuple[str, dict[str, Member]]]:
    """Each sample's key, and its members by their field."""
    members = (member for member in members_in(file) if is_data(member.name))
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
            sample: dict[str, Member] = {}
            for field, member in zip(fields, run, strict=True):
                sample[field] = Member(member.name, REPEATED) if field in sample else member
            yield key, sample


def is_data(name: str) -> bool:
    """Whether a member can be a field. Hidden files and those without an ending can't."""
    base = name.rpartition("/")[2]
    return "." in base and not base.startswith(".") and not any(junk in name for junk in _JUNK_FOLDERS)


def _key_of(member: Member) -> str:
    return member.name[: member.name.index(".", member.name.rfind("/") + 1)]
