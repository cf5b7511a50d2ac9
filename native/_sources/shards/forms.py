"""The form in which a field's values are given, which is the same for every sample."""

import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from PIL import Image

from native._sources.shards.example import AS_LIST
from native._sources.shards.file import StorageError
from native._sources.shards.shard import NO_LABEL, MissingValueError
from native._sources.shards.upright import upright
from native.host._decode import naming

Decoder = str | Callable[[Any], Any]

DECODERS = ("bytes", "text", "image", "mask")
LOOKED_AT = 32
"""How many of the first samples say whether a `tf.train.Example`'s field is text, and whether a list."""

_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")


class Form(NamedTuple):
    """How a field's stored value becomes a sample's."""

    field: str
    decoder: Decoder | None = None
    is_list: bool = False
    """For a format that stores every field as a list, whether it is given as one."""
    is_text: bool = False
    """For the same formats, whether bytes are given as text."""
    is_float: bool = False
    """Whether integers are given as floats, because other samples have floats."""

    def of(self, value: Any, shard: Any, row: int, position: int) -> Any:
        decoder = self.decoder or (self.is_text and "text") or (self.is_float and float)
        if not shard.gives_lists:
            return self._decoded(value, decoder, shard, row, position) if decoder else value
        if not value and not self.is_list:
            raise MissingValueError(
                f"The field {self.field!r} is empty in {shard.describe(row)}. Filter the sample out, or ask "
                f"for a list with {self.field + AS_LIST!r}."
            )
        if len(value) > 1 and not self.is_list:
            raise ValueError(
                f"The field {self.field!r} has {len(value)} values in {shard.describe(row)}, and one in the "
                f"first samples. Ask for a list with {self.field + AS_LIST!r}."
            )
        if decoder:
            value = [self._decoded(item, decoder, shard, row, position) for item in value]
        return value if self.is_list else value[0]

    def _decoded(self, value: Any, decoder: Decoder, shard: Any, row: int, position: int) -> Any:
        if callable(decoder):
            return decoder(value)
        if isinstance(value, str) and decoder in ("text", "bytes"):
            return value if decoder == "text" else value.encode()
        if not isinstance(value, bytes):
            raise TypeError(
                f"Cannot decode {self.field!r} of {shard.describe(row)} as {decoder}: it is a "
                f"{type(value).__name__}, not bytes. Take it out of decode=."
            )
        if decoder == "bytes":
            return value
        if decoder == "text":
            try:
                return value.decode("utf-8-sig")
            except UnicodeDecodeError:
                raise ValueError(
                    f"The field {self.field!r} of {shard.describe(row)} is not UTF-8. Correct the sample or, "
                    f"if the field is not text, pass decode={{{self.field!r}: 'bytes'}}."
                ) from None
        if position in shard.upright:
            value = upright(value, shard.upright[position])
        with naming(_FieldName(self.field, shard, row)):
            (image := Image.open(io.BytesIO(value))).load()
        return image.convert("RGB") if decoder == "image" else image


class _FieldName(NamedTuple):
    """A field's description, made only for an error, since it unpacks all of an archive's names."""

    field: str
    shard: Any
    row: int

    def __str__(self) -> str:
        return f"{self.field!r} of {self.shard.describe(self.row)}"


def check_decoders(decode: Any, targets: Sequence[str]) -> dict[str, Decoder]:
    if not isinstance(decode, Mapping | None):
        raise TypeError(f'decode must be a dict, such as {{"png": "mask"}}, but is {decode!r}.')
    for field, decoder in (decode or {}).items():
        if field not in targets:
            raise ValueError(f"decode names {field!r}, which is not among the targets {list(targets)}.")
        if not callable(decoder) and decoder not in DECODERS:
            raise ValueError(
                f"decode[{field!r}] must be a function or one of {DECODERS}, but is {decoder!r}."
            )
    return dict(decode or {})


def form_of(field: str, position: int, decoder: Decoder | None, shards: Sequence[Any]) -> Form:
    """The one form that fits the field in all shards."""
    kinds = {shard.kinds[position]: shard for shard in shards if position in shard.kinds}
    if kinds.keys() == {"integers", "floats"}:
        # pandas writes a column of integers as floats where it has a null.
        return Form(field, decoder, is_float=True)
    if len(kinds) > 1 and decoder is None:
        first, second = (f"{kind} in {shard.file.name}" for kind, shard in list(kinds.items())[:2])
        raise ValueError(
            f"The field {field!r} holds {first}, and {second}. Write the shards with one type, or convert it "
            f"with decode={{{field!r}: function}}."
        )
    lists = list(_first_lists(position, shards))
    items = [item for values in lists for item in values if isinstance(item, bytes)]
    is_list = field.endswith(AS_LIST) or any(len(values) != 1 for values in lists)
    # By the majority, so that one garbled caption costs only its own sample.
    return Form(field, decoder, is_list, 2 * sum(map(_is_text, items)) > len(items))


def _first_lists(position: int, shards: Sequence[Any]) -> Iterable[list[Any]]:
    rows = ((shard, row) for shard in shards if shard.gives_lists for row in range(shard.length))
    for _, (shard, row) in zip(range(LOOKED_AT), rows, strict=False):
        if position in shard.labels and shard.labels[position][row] != NO_LABEL:
            continue
        try:
            yield shard.read(row, [position])[0]
        except StorageError:
            raise
        except (OSError, ValueError, TypeError):
            # A damaged sample fails when it is read, where a loader can skip it.
            continue


def _is_text(item: bytes) -> bool:
    return not _CONTROL.search(item) and item.decode(errors="ignore").encode() == item
