"""Tar files in WebDataset's layout: a sample's members are neighbours, and a name's first dot ends its key.

The headers are read here because `tarfile` takes a damaged or missing header for the end of the archive,
which would lose samples silently.
"""

from collections.abc import Iterator

from native._sources.shards.archive import ArchiveShard, Members, is_data, is_label
from native._sources.shards.file import Cursor, ShardFile
from native._sources.shards.shard import Offsets

_BLOCK = 512
_END = bytes(_BLOCK)
_LONGEST_EXTENSION = 1 << 20
_LONGEST_PADDING = 1 << 20
"""`tar` pads an archive with up to 10 KiB of zeros, unless it is asked for larger records."""
_FILES, _HARD_LINK, _SYMBOLIC_LINK, _SPARSE = b"0\x007", ord("1"), ord("2"), ord("S")
_PAX, _LONG_NAME, _LONG_LINK = ord("x"), ord("L"), ord("K")
_WITHOUT_CONTENT = b"123456"


class TarShard(ArchiveShard):
    """An uncompressed tar file."""

    _HINT = ' A sample\'s files must be neighbours, as `tar --sort=name` makes them. "jpg;png" names either.'

    @staticmethod
    def scan(file: ShardFile) -> Offsets:
        members = Members(file, [("offset", "<i8"), ("size", "<i8")])
        cursor = Cursor.for_walking(file)
        for name, offset, size in _files_in(file, cursor):
            if is_data(name):
                dot = name.index(".", name.rfind("/") + 1)
                if not members.keys or members.keys[-1] != name[:dot]:
                    members.keys.append(name[:dot])
                row, field = len(members.keys) - 1, name[dot + 1 :].lower()
                members.add(row, field, offset, size)
                if is_label(field, size):
                    members.add_label(row, field, cursor.at(offset, size))
        return members.offsets()

    def _content(self, row: int, offset: int, size: int, *rest: int) -> bytes:
        return self.file.read(offset, size)


def _files_in(file: ShardFile, cursor: Cursor) -> Iterator[tuple[str, int, int]]:
    """The name, offset and size of each file, in the ustar, pax and GNU forms."""
    places: dict[bytes, tuple[int, int]] = {}
    extended: dict[bytes, bytes] = {}
    position, zeros, last = 0, 0, "its start"
    while position + _BLOCK <= file.size:
        header = cursor.at(position, _BLOCK)
        position += _BLOCK
        # Reading goes on after the end mark, since archives may have been joined with `cat`.
        zeros = zeros + _BLOCK if header == _END else 0
        if zeros > _LONGEST_PADDING + 2 * _BLOCK:
            raise file.damaged(f"over 1 MiB of zeros follow {last}, as an unfinished download leaves")
        if zeros:
            continue
        try:
            kind, name, size = _parse(header, extended)
            if kind in (_PAX, _LONG_NAME, _LONG_LINK) and size > _LONGEST_EXTENSION:
                raise ValueError(f"it claims a name of {size} bytes")
            if position + size > file.size:
                raise file.damaged(f"it ends inside {_text(name)!r}, which claims {size} bytes")
            if kind == _PAX:
                extended |= _pax_records(cursor.at(position, size))
        except ValueError as error:
            raise file.damaged(f"the header after {last} is bad, as {error}") from None
        if kind in (_LONG_NAME, _LONG_LINK):
            extended[b"path" if kind == _LONG_NAME else b"linkpath"] = _string(cursor.at(position, size))
        elif kind != _PAX:
            text = _text(name)
            link = extended.get(b"linkpath") or _string(header[157:257])
            sparse = kind == _SPARSE or any(key.startswith(b"GNU.sparse") for key in extended)
            if kind == _HARD_LINK and link in places:
                yield text, *places[link]
            elif sparse or (kind in (_HARD_LINK, _SYMBOLIC_LINK) and is_data(text)):
                raise ValueError(
                    f"{text!r} in {file.name} is a link or a sparse file, not the data itself. Make the "
                    "archive again with tar --dereference, and without --sparse."
                )
            elif kind in _FILES:
                places[name] = position, size
                yield text, position, size
            extended, last = {}, repr(text)
        position += size + -size % _BLOCK
    if not zeros:
        raise file.damaged(f"it stops after {last}, without the mark that ends a tar file")


def _parse(header: bytes, extended: dict[bytes, bytes]) -> tuple[int, bytes, int]:
    """A header's kind, name and size of content, given the records that came before it."""
    # The checksum's own eight bytes count as spaces.
    if _number(header[148:156]) != sum(header) - sum(header[148:156]) + 8 * ord(" "):
        raise ValueError("its checksum is wrong")
    kind, name, size = header[156], _string(header[:100]), _number(header[124:136])
    if header[257:263] == b"ustar\0" and header[345]:
        name = _string(header[345:500]) + b"/" + name
    if kind not in (_PAX, _LONG_NAME, _LONG_LINK):
        name, size = extended.get(b"path", name), int(extended.get(b"size", size))
    if size < 0:
        raise ValueError("its size is negative")
    return kind, name, 0 if kind in _WITHOUT_CONTENT else size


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


def _text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")
