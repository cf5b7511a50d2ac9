"""Zip files."""

import contextlib
import stat
import struct
import zipfile
import zlib

from native._sources.shards.archive import is_label
from native._sources.shards.file import Cursor, ShardFile
from native._sources.shards.listed import ListedShard, Listing, is_listed, refuse_link
from native._sources.shards.shard import Offsets

_IS_UTF8 = 1 << 11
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


class ZipShard(ListedShard):
    """A zip file. A member's `offset` and `size` include its local header, so that one read is enough."""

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
        listing, cursor = Listing(file, _COLUMNS), Cursor.for_walking(file)
        for entry, stop in zip(entries, stops, strict=False):
            name = _name_of(entry)
            if stat.S_ISLNK(entry.external_attr >> 16):
                refuse_link(file, name, "zip -r, and without --symlinks")
            elif is_listed(name):
                line = _line(file, entry, stop)
                has_label = is_label(name, entry.file_size)
                listing.add(name, line, _unpack(cursor.at(*line[:2]), *line[2:]) if has_label else None)
            else:
                listing.add_folder(name)
        return listing.offsets()

    def _content(self, row: int, offset: int, size: int, *rest: int) -> bytes:
        data = _unpack(self.file.read(offset, size), *rest)
        if data is None:
            raise self.file.damaged(f"sample {self.keys[row]!r} has a wrong checksum")
        return data


def _name_of(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & _IS_UTF8:
        # `zip` on Linux and macOS writes UTF-8 and may not say so. `zipfile` then takes it for code page 437.
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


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
