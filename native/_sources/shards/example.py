"""TensorFlow's `tf.train.Example`, read from protobuf's wire format.

An Example holds a map from names to features. A feature is one list: of bytes, of floats or of integers.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

from native._sources.shards.shard import no_field

AS_LIST = "[]"
"""After a field's name, this asks for a list even where a sample has one value."""

_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_BYTES, _FLOATS, _INTEGERS = 1, 2, 3


def read_example(record: bytes, fields: Sequence[str], which: Sequence[int], where: str) -> list[Any]:
    """As `Shard.read`. One value is given alone, and others as a list. A target's UTF-8 is given as text."""
    try:
        features = features_of(record)
        lists = {
            position: values_of(features[name])
            for position in which
            if (name := fields[position].removesuffix(AS_LIST)) in features
        }
    except ValueError as error:
        raise ValueError(f"Cannot read {where} as a tf.train.Example: {error}. Write it again.") from None
    values = []
    for position in which:
        field = fields[position]
        if position not in lists:
            raise no_field(where, field, features)
        items = lists[position] if position == 0 else [_as_text(item) for item in lists[position]]
        values.append(items[0] if len(items) == 1 and not field.endswith(AS_LIST) else items)
    return values


def labels_in(record: bytes) -> dict[str, int]:
    """The features that are one integer. A record that can't be read has none."""
    try:
        lists = {name: values_of(part) for name, part in features_of(record).items() if len(part) < 20}
    except ValueError:
        return {}
    return {name: values[0] for name, values in lists.items() if list(map(type, values)) == [int]}


def features_of(record: bytes) -> dict[str, memoryview]:
    """Each feature by its name, still encoded."""
    features = {}
    for part in _parts(memoryview(record), 1):
        for entry in _parts(part, 1):
            name, feature = [b"", *_parts(entry, 1)][-1], [memoryview(b""), *_parts(entry, 2)][-1]
            features[str(name, "utf-8")] = feature
    return features


def values_of(feature: memoryview) -> list[Any]:
    values: list[Any] = []
    for kind, _, items in _walk(feature):
        # A packed list and its items one by one have the same bytes, but for the tags between them.
        for number, _, item in _walk(items):
            if (kind, number) == (_BYTES, 1):
                values.append(bytes(item))
            elif (kind, number) == (_FLOATS, 1):
                if len(item) % 4:
                    raise ValueError("a list of floats ends inside one")
                values += struct.unpack(f"<{len(item) // 4}f", item)
            elif (kind, number) == (_INTEGERS, 1):
                position = 0
                while position < len(item):
                    value, position = _varint(item, position)
                    values.append((value + 2**63) % 2**64 - 2**63)
    return values


def _as_text(value: Any) -> Any:
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return value


def _parts(message: memoryview, wanted: int) -> list[Any]:
    return [part for number, form, part in _walk(message) if (number, form) == (wanted, _SIZED)]


def _walk(message: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    """Each field's number, wire type and bytes."""
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        form = tag & 7
        if form == _VARINT:
            size = _varint(message, position)[1] - position
        elif form == _SIZED:
            size, position = _varint(message, position)
        elif form in _FIXED_SIZES:
            size = _FIXED_SIZES[form]
        else:
            raise ValueError(f"it has the unknown wire type {form}")
        if position + size > len(message):
            raise ValueError(f"a field claims {size} bytes, but only {len(message) - position} follow")
        yield tag >> 3, form, message[position : position + size]
        position += size


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    """The number at `position`, and the position after it."""
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    raise ValueError("a number in it has no end")
