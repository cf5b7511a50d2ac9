"""Zip files: a sample's members may lie anywhere, and a name's last dot ends its key."""

import struct
import warnings
import zipfile
import zlib
from collections.abc import Sequence

import numpy as np

from native._sources.shards.archive import ArchiveShard, Members, endings_of, is_data, is_label
from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import Cursor, ShardFile
from native._sources.shards.shard import Offsets

_LOCAL_HEADER = struct.Struct("<26xHH")
"""It ends in the lengths of the name and the extra field that lie between this and the data."""
_LONGEST_END = 66_000
"""The records at the end of an archive, with the longest comment."""
_BEST_RATIO = 1032
"""No deflate stream expands by more."""
_COLUMNS = [
    ("offset", "<i8"),
    ("size", "<i8"),
    ("packed", "<i8"),
    ("unpacked", "<i8"),
    ("crc", "<u4"),
    ("deflated", "u1"),
]


class ZipShard(ArchiveShard):
    """A zip file. A member's `offset` and `size` include its local header, so that one read is enough."""

    _HINT = ' "jpg;png" names either ending.'

    def __init__(
        self, file: ShardFile, offsets: Offsets, fields: Sequence[str], decoded: DecodedCache
    ) -> None:
        super().__init__(file, offsets, fields, decoded)
        endings = set(endings_of(fields[0])) & set(self._endings)
        images = self._members[0]["offset"]
        if len(endings) > 1:
            rows = np.concatenate([offsets[f"members:{ending}"]["row"] for ending in endings])
            if len(twice := np.flatnonzero(np.bincount(rows) > 1)):
                raise ValueError(
                    f"There are several images for {self.describe(twice[0])}, and only one would be read. "
                    "Rename them, or name one ending in image=."
                )
        wanted = np.any([members["offset"] >= 0 for members in self._members.values()], axis=0)
        if not wanted.all():
            warnings.warn(
                f"{file.name} has {np.sum(~wanted)} names with none of the fields {', '.join(fields)}, such "
                f"as {self.keys[np.argmin(wanted)]!r}. They are not samples.{self._HINT}",
                stacklevel=2,
            )
        # In the order of the images, so that neighbouring samples share a block.
        rows = np.flatnonzero(wanted)[
            np.argsort(np.where(images < 0, file.size, images)[wanted], kind="stable")
        ]
        if not np.array_equal(rows, np.arange(self.length)):
            self._keys, self._rows, self.length = None, rows, len(rows)
            self._members = {position: members[rows] for position, members in self._members.items()}
            self.labels = {position: labels[rows] for position, labels in self.labels.items()}

    @staticmethod
    def scan(file: ShardFile) -> Offsets:
        try:
            with zipfile.ZipFile(Cursor(file)) as archive:
                entries = sorted(archive.infolist(), key=lambda entry: entry.header_offset)
                stops = [*(entry.header_offset for entry in entries[1:]), archive.start_dir]
        except (zipfile.BadZipFile, ValueError, NotImplementedError, struct.error) as error:
            raise file.damaged(f"its list of members can't be read ({error})") from error
        # `zipfile` stops early, with no error, at an entry whose length is damaged.
        if not _is_count(file, archive.start_dir, len(entries)):
            raise file.damaged(f"its list of members breaks off after {len(entries)}")
        members, cursor = Members(file, _COLUMNS), Cursor.for_walking(file)
        rows: dict[str, int] = {}
        for entry, stop in zip(entries, stops, strict=False):
            if is_data(name := entry.filename.replace("\\", "/")):
                key, _, field = name.rpartition(".")
                row, field, line = rows.setdefault(key, len(rows)), field.lower(), _line(file, entry, stop)
                members.add(row, field, *line)
                if is_label(field, entry.file_size) and (data := _unpack(cursor.at(*line[:2]), *line[2:])):
                    members.add_label(row, field, data)
        members.keys = list(rows)
        return members.offsets()

    def _content(self, row: int, offset: int, size: int, *rest: int) -> bytes:
        data = _unpack(self.file.read(offset, size), *rest)
        if data is None:
            raise self.file.damaged(f"sample {self.keys[row]!r} has a wrong checksum")
        return data


def _is_count(file: ShardFile, directory: int, count: int) -> bool:
    """Whether the record at the archive's end states this number of members, as far as its 16 bits go."""
    start = max(file.size - _LONGEST_END, directory)
    tail = file.read(start, file.size - start)
    stated = int.from_bytes(tail.rpartition(b"PK\5\6")[2][6:8], "little")
    if stated == 0xFFFF and b"PK\6\6" in tail:
        stated = int.from_bytes(tail.rpartition(b"PK\6\6")[2][28:36], "little")
    return stated % 2**16 == count % 2**16


def _unpack(record: bytes, packed: int, unpacked: int, crc: int, deflated: int) -> bytes | None:
    """A member's content, or None if it is damaged."""
    start = _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(record))
    data = record[start : start + packed]
    try:
        if deflated:
            data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, unpacked + 1)
    except zlib.error:
        return None
    return data if (len(data), zlib.crc32(data)) == (unpacked, crc) else None


def _line(file: ShardFile, entry: zipfile.ZipInfo, stop: int) -> tuple[int, ...]:
    """A member's values for `_COLUMNS`."""
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(
            f"{entry.filename!r} in {file.name} is encrypted, or packed by another method than deflate. Make "
            "the archive again with zip -0 -r."
        )
    offset, packed = entry.header_offset, entry.compress_size
    fits = 0 <= offset <= stop - packed - _LOCAL_HEADER.size and stop <= file.size
    if not fits or entry.file_size > _BEST_RATIO * packed:
        raise file.damaged(f"{entry.filename!r} claims more bytes than it has")
    return (
        offset,
        stop - offset,
        packed,
        entry.file_size,
        entry.CRC,
        entry.compress_type != zipfile.ZIP_STORED,
    )
