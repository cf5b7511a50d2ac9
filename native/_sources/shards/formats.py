"""Tells a shard's format from its first bytes."""

import os

from native._sources.shards.archive import endings_of
from native._sources.shards.arrow import ArrowShard
from native._sources.shards.file import ShardFile
from native._sources.shards.parquet import ParquetShard
from native._sources.shards.shard import Request, Shard
from native._sources.shards.tar import TarOfFolders, TarShard
from native._sources.shards.tfrecord import TFRecordShard
from native._sources.shards.zip import ZipShard

FORMATS: dict[str, type[Shard]] = {
    "tar": TarShard,
    "parquet": ParquetShard,
    "arrow": ArrowShard,
    "tfrecord": TFRecordShard,
    "zip": ZipShard,
    "tar-of-folders": TarOfFolders,
}
_SIGNATURES = {
    b"PAR1": "parquet",
    b"PK\3\4": "zip",
    b"PK\5\6": "zip",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
}
_DECOMPRESSORS = {b"\x1f\x8b\x08": "gunzip", b"BZh": "bunzip2", b"\xfd7zXZ": "unxz", b"(\xb5/\xfd": "unzstd"}
_RIEGELI = b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"


def reading_of(kind: str, request: Request) -> str:
    """Which of the two ways of reading a tar the request calls for. Other formats have one."""
    if kind not in ("tar", "tar-of-folders"):
        return kind
    # An ending with a dot in it, such as "seg.png", is a field only in WebDataset's layout.
    names = [name for field in request.fields[: request.sampled] for name in endings_of(field)]
    is_dotted = any("." in name and not name.startswith(("json.", "jsn.")) for name in names)
    return "tar-of-folders" if request.by_folder and not is_dotted else "tar"


def format_of(file: ShardFile) -> str:
    """A key of `FORMATS`."""
    if not file.size:
        # TFRecord alone has no header, so that is what a writer leaves when it gets no samples.
        if ".tfrecord" in os.path.basename(file.name).lower():
            return "tfrecord"
        raise file.damaged("it is empty")
    head = file.read(0, min(file.size, 512))
    if head[257:262] == b"ustar":
        return "tar"
    # TFRecord has no signature. It starts with a length that fits the file, a checksum and a protobuf's tag.
    if head[12:13] == b"\n" and int.from_bytes(head[:8], "little") + 16 <= file.size:
        return "tfrecord"
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            return kind
    for signature, command in _DECOMPRESSORS.items():
        if head.startswith(signature):
            raise ValueError(
                f"{file.name} is compressed as a whole, so no sample can be read without all before it. Run "
                f"{command} on it. Encoded images take hardly more room that way."
            )
    if head.startswith(b"version https://git-lfs"):
        raise ValueError(f"{file.name} is a Git LFS pointer, not the data. Run: git lfs pull")
    if head.startswith(_RIEGELI):
        raise ValueError(f"{file.name} is an ArrayRecord file. Pass ArrayRecordDataSource(paths) as files.")
    # The name is the last resort, so that a damaged start gets its own format's error.
    for kind in FORMATS:
        if f".{kind}" in os.path.basename(file.name).lower():
            return kind
    raise ValueError(
        f"{file.name} is not a tar, Parquet, Arrow, TFRecord or zip file: it starts with {head[:12]!r}. "
        "Narrow the pattern so that it matches only shards."
    )
