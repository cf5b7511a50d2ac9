"""The form in which a field's values are given, which is the same for every sample."""

import collections
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from PIL import Image

from native._sources.shards.example import AS_LIST, SEVERAL
from native._sources.shards.shard import PARSED, MissingValueError, SampleName
from native._sources.shards.upright import upright
from native.host._decode import naming

Decoder = str | Callable[[Any], Any]

DECODERS = ("bytes", "text", "image", "mask")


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
                f"records that were looked at. Ask for a list with {self.field + AS_LIST!r}."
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
        with naming(SampleName(shard, row, self.field)):
            (image := Image.open(io.BytesIO(value))).load()
        return image.convert("RGB") if decoder == "image" else image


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
    tallies = [(shard, shard.tallies.get(position, {})) for shard in shards]
    total = sum((collections.Counter(tally) for _, tally in tallies), collections.Counter[str]())
    # By the majority, so that one garbled caption costs only its own sample.
    is_text = total["text"] > total["bytes"]
    alike = dict.fromkeys(("text", "bytes"), "text" if is_text else "bytes")
    kinds |= {alike.get(kind, kind): shard for shard, tally in tallies for kind in tally if kind != SEVERAL}
    if not kinds.keys() & alike:
        kinds.pop(PARSED, None)
    # pandas writes a column of integers as floats where it has a null.
    is_float = kinds.keys() == {"integers", "floats"}
    if len(kinds) > 1 and not is_float and decoder is None:
        first, second = (f"{kind} in {shard.name}" for kind, shard in list(kinds.items())[:2])
        raise ValueError(
            f"The field {field!r} holds {first}, and {second}. Write the shards with one type, or convert it "
            f"with decode={{{field!r}: function}}."
        )
    return Form(field, decoder, field.endswith(AS_LIST) or SEVERAL in total, is_text, is_float)
