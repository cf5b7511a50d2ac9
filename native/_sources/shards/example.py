"""TensorFlow's `tf.train.Example`: a map from names to features, each a list of bytes, floats or integers."""

import collections
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from native._sources.shards.process import require
from native._sources.shards.shard import follow_path, no_field, split_path

AS_LIST = "[]"
"""After a field's name, this asks for a list even where a sample has one value."""
SEVERAL = "several"
Tallies = dict[str, collections.Counter[str]]
"""By feature, how many records have "integers", "floats", "text" or "bytes" in it, and `SEVERAL` values."""

_KINDS = {"bytes_list": "bytes", "float_list": "floats", "int64_list": "integers"}
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")
_PURPOSE = "Reading a tf.train.Example"
_LISTS = {"bytes_list": "TYPE_BYTES", "float_list": "TYPE_FLOAT", "int64_list": "TYPE_INT64"}


def read_example(record: bytes, fields: Sequence[str], which: Sequence[int], where: str) -> list[Any]:
    """As `Shard.read`, with each field but the image as a list."""
    try:
        features = _features_of(record)
    except ValueError as error:
        raise ValueError(f"Cannot read {where} as a tf.train.Example: {error}. Write it again.") from None
    values = []
    for position in which:
        name, steps = split_path(fields[position].removesuffix(AS_LIST), features.__contains__)
        if name not in features:
            raise no_field(where, fields[position], features)
        kind = features[name].WhichOneof("kind")
        items = list(getattr(features[name], kind).value) if kind else []
        if steps:
            try:
                found = [follow_path(item, steps) for item in items]
            except (ValueError, RecursionError) as error:
                raise ValueError(f"Cannot read {name!r} of {where} as JSON: {error}.") from error
            items = [item for item in found if item is not None]
        values.append(items[0] if position == 0 and len(items) == 1 else items)
    return values


def survey(record: bytes, tallies: Tallies) -> dict[str, int]:
    """Adds what its features hold to `tallies`, and gives those that are one integer.

    A record that can't be read has none. It fails when it is read as a sample, where a loader can skip it.
    """
    try:
        features = _features_of(record)
    except ValueError:
        return {}
    labels = {}
    for name, feature in features.items():
        if (kind := feature.WhichOneof("kind")) and (values := getattr(feature, kind).value):
            tally = tallies.setdefault(name, collections.Counter())
            tally["text" if kind == "bytes_list" and all(map(_is_text, values)) else _KINDS[kind]] += 1
            if len(values) > 1:
                tally[SEVERAL] += 1
            elif kind == "int64_list":
                labels[name] = values[0]
    return labels


def tallies_of(fields: Sequence[str], tallies: Mapping[str, Any]) -> dict[int, Mapping[str, int]]:
    return {position: tallies.get(field.removesuffix(AS_LIST), {}) for position, field in enumerate(fields)}


def _is_text(item: bytes) -> bool:
    return not _CONTROL.search(item) and item.decode(errors="ignore").encode() == item


def _features_of(record: bytes) -> Mapping[str, Any]:
    example, decode_error = _classes()
    try:
        return example.FromString(record).features.feature
    except decode_error as error:
        raise ValueError(str(error)) from None


@functools.cache
def _classes() -> tuple[Any, Any]:
    """The message's class, declared here so that TensorFlow is not needed, and the error of parsing it."""
    file = require("google.protobuf.descriptor_pb2", _PURPOSE).FileDescriptorProto(
        name="example.proto", syntax="proto3"
    )
    feature = file.message_type.add(name="Feature", oneof_decl=[{"name": "kind"}])
    for number, (name, kind) in enumerate(_LISTS.items(), 1):
        file.message_type.add(name=name).field.add(name="value", number=1, type=kind, label="LABEL_REPEATED")
        feature.field.add(name=name, number=number, type_name=f".{name}", oneof_index=0)
    features = file.message_type.add(name="Features")
    entry = features.nested_type.add(name="FeatureEntry", options={"map_entry": True})
    entry.field.add(name="key", number=1, type="TYPE_STRING")
    entry.field.add(name="value", number=2, type_name=".Feature")
    features.field.add(name="feature", number=1, type_name=".Features.FeatureEntry", label="LABEL_REPEATED")
    file.message_type.add(name="Example").field.add(name="features", number=1, type_name=".Features")
    pool = require("google.protobuf.descriptor_pool", _PURPOSE).DescriptorPool()
    pool.Add(file)
    factory = require("google.protobuf.message_factory", _PURPOSE)
    error = require("google.protobuf.message", _PURPOSE).DecodeError
    return factory.GetMessageClass(pool.FindMessageTypeByName("Example")), error
