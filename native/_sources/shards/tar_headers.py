"""The members of a tar file, in the ustar, pax and GNU forms.

The headers are read here because `tarfile` takes over three times as long: minutes for a million samples.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from native._sources.shards.archive import MISSING, is_label
from native._sources.shards.file import Cursor, ShardFile

_BLOCK = 512
_END = bytes(_BLOCK)
_HEADER = struct.Struct("100s24x12s12x8sc100s6s82x155s12x")
"""The name, size, checksum, kind, a link's target, the form's signature, and the start of a long name."""
_ADLER_MODULUS = 65521
_LONGEST_EXTENSION = 1 << 20
_LONGEST_PADDING = 1 << 20
"""`tar` pads an archive with up to 10 KiB of zeros, unless it is asked for larger records."""
_FILES, _HARD_LINK, _FOLDER, _WITHOUT_DATA, _WITHOUT_CONTENT = b"0\x007", b"1", b"5", b"12S", b"123456"
_EXTENSIONS = {b"x": b"", b"X": b"", b"L": b"path", b"K": b"linkpath"}
"""The kinds of header that describe the next: by pax records, or by what their whole content stands for."""


class Member(NamedTuple):
    """A folder's name ends in a slash. A member with no content of its own has a negative offset."""

    name: str
    offset: int = MISSING
    size: int = 0
    label: bytes | None = None


def members_in(file: ShardFile) -> Iterator[Member]:
    cursor = Cursor.for_walking(file)
    files: dict[bytes, tuple[int, int]] = {}
    for kind, path, link, offset, size in _entries_in(file, cursor):
        name = path.decode(errors="surrogateescape")
        if kind == _FOLDER or name.endswith("/"):
            yield Member(f"{name.rstrip('/')}/")
        elif kind in _FILES or (kind == _HARD_LINK and link in files):
            offset, size = files[path] = files[link] if kind == _HARD_LINK else (offset, size)
            yield Member(name, offset, size, cursor.at(offset, size) if is_label(name, size) else None)
        elif kind in _WITHOUT_DATA:
            yield Member(name)


def _entries_in(file: ShardFile, cursor: Cursor) -> Iterator[tuple[bytes, bytes, bytes, int, int]]:
    """Each entry's kind, name, target as a link, offset and size."""
    extended: dict[bytes, bytes] = {}
    position, zeros, last = 0, 0, None
    while position + _BLOCK <= file.size:
        header = cursor.at(position, _BLOCK)
        position += _BLOCK
        # Reading goes on after an end mark, since archives may have been joined with `cat`.
        zeros = zeros + _BLOCK if header == _END else 0
        if zeros > _LONGEST_PADDING + 2 * _BLOCK:
            raise file.damaged(f"over 1 MiB of zeros follow {_shown(last)}, as an unfinished download leaves")
        if zeros:
            continue
        try:
            kind, name, link, size = _parsed(header, extended)
            if position + size > file.size:
                raise file.damaged(f"it ends inside {_shown(name)}, which claims {size} bytes")
            if kind in _EXTENSIONS:
                content, key = cursor.at(position, size), _EXTENSIONS[kind]
                extended |= {key: _string(content)} if key else _pax_records(content)
        except ValueError as error:
            raise file.damaged(f"the header after {_shown(last)} is bad, as {error}") from None
        if kind not in _EXTENSIONS:
            yield kind, name, link, position, size
            extended, last = {}, name
        position += size + -size % _BLOCK
    if not zeros:
        raise file.damaged(f"it stops after {_shown(last)}, without the mark that ends a tar file")


def _parsed(header: bytes, extended: dict[bytes, bytes]) -> tuple[bytes, bytes, bytes, int]:
    """A header's kind, name, target as a link and size of content, given the records that came before it."""
    name, digits, checksum, kind, link, signature, start = _HEADER.unpack(header)
    # The checksum adds up the bytes, with its own as spaces. Adler-32's low half is one more than such a sum.
    total = (zlib.adler32(header) & 0xFFFF) - 1 - sum(checksum) + 8 * ord(" ")
    if (total - _number(checksum)) % _ADLER_MODULUS:
        raise ValueError("its checksum is wrong")
    name, size = _string(name), _number(digits)
    if kind in _EXTENSIONS:
        if not 0 <= size <= _LONGEST_EXTENSION:
            raise ValueError(f"it claims a name of {size} bytes")
        return kind, name, b"", size
    if start[0] and signature == b"ustar\0":
        name = _string(start) + b"/" + name
    if extended:
        name, size = extended.get(b"path", name), int(extended.get(b"size", size))
        if any(key.startswith(b"GNU.sparse") for key in extended):
            kind, name = b"S", extended.get(b"GNU.sparse.name", name)
    if size < 0:
        raise ValueError("its size is negative")
    return kind, name, extended.get(b"linkpath") or _string(link), 0 if kind in _WITHOUT_CONTENT else size


def _pax_records(data: bytes) -> dict[bytes, bytes]:
    """Each record is `LENGTH key=value` and a newline, where the length counts all of that."""
    records, start = {}, 0
    while start < len(data) and data[start]:
        space = data.index(b" ", start)
        stop = start + int(data[start:space])
        if not space < stop <= len(data):
            raise ValueError("a pax record has a wrong length")
        key, _, value = data[space + 1 : stop - 1].partition(b"=")
        records[key] = value
        start = stop
    return records


def _number(field: bytes) -> int:
    """In octal, or in GNU's binary form if the first bit is set."""
    return int.from_bytes(field[1:], "big") if field[0] & 0x80 else int(_string(field).strip() or b"0", 8)


def _string(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _shown(name: bytes | None) -> str:
    return "its start" if name is None else repr(name.decode(errors="surrogateescape"))
