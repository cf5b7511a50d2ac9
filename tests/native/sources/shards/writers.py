"""Writes the same samples in each format. Sample n has the label n, and a caption."""

import functools
import io
import struct
import tarfile
import zipfile

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import native


@functools.cache
def encoded(n, kind="JPEG"):
    file = io.BytesIO()
    pixels = np.random.default_rng(n).integers(0, 256, (16 + n % 3, 20, 3), np.uint8)
    Image.fromarray(pixels).convert("L" if n == 2 else "RGB").save(file, kind)
    return file.getvalue()


def pixels_of(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def rows_of(numbers):
    return [{"jpg": encoded(n), "cls": n, "txt": f"café {n}"} for n in numbers]


def members_of(rows):
    return [
        (f"{row.get('cls', 0):04d}.{field}", value if isinstance(value, bytes) else str(value).encode())
        for row in rows
        for field, value in sorted(row.items())
    ]


def tar_of(members, **options):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, **{"mode": "w", **options}) as archive:
        for name, content in members:
            info = content if isinstance(content, tarfile.TarInfo) else tarfile.TarInfo()
            info.name, info.size = name, 0 if info is content else len(content)
            archive.addfile(info, None if info is content else io.BytesIO(content))
    return file.getvalue()


def zip_of(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in members:
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return file.getvalue()


def parquet_of(rows, **options):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), file, row_group_size=4, **options)
    return file.getvalue()


def arrow_of(rows, new=pa.ipc.new_stream, compression=None):
    file, table = io.BytesIO(), pa.Table.from_pylist(rows)
    with new(file, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, 4)
    return file.getvalue()


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def sized(number, content):
    return bytes([number << 3 | 2]) + varint(len(content)) + content


def example_of(row):
    def feature(value):
        if isinstance(value, int | list):
            return sized(3, sized(1, b"".join(map(varint, value if isinstance(value, list) else [value]))))
        return sized(1, sized(1, value.encode() if isinstance(value, str) else value))

    return sized(1, b"".join(sized(1, sized(1, k.encode()) + sized(2, feature(v))) for k, v in row.items()))


def tfrecord_of(rows):
    def checked(data):
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    return b"".join(checked(struct.pack("<Q", len(data))) + checked(data) for data in map(example_of, rows))


WRITERS = {
    "tar": lambda rows: tar_of(members_of(rows)),
    "zip": lambda rows: zip_of(members_of(rows)),
    "deflated.zip": lambda rows: zip_of(members_of(rows), zipfile.ZIP_DEFLATED),
    "parquet": lambda rows: parquet_of(rows, compression="none", write_page_checksum=True),
    "snappy.parquet": lambda rows: parquet_of(rows, write_page_checksum=True),
    "arrow": arrow_of,
    "zstd.arrow": lambda rows: arrow_of(rows, pa.ipc.new_file, "zstd"),
    "tfrecord": tfrecord_of,
}


def write_shards(folder, kind, counts=(5, 6)):
    """Returns the shards' paths."""
    paths = [folder / f"part-{number}.{kind}" for number in range(len(counts))]
    for number, path in enumerate(paths):
        path.write_bytes(WRITERS[kind](rows_of(range(sum(counts[:number]), sum(counts[: number + 1])))))
    return paths


def source_of(path, content, target="cls", image="jpg", **options):
    path.write_bytes(content)
    return native.ShardSource(path, image, target, **options)


def assert_is_sample(sample, n):
    np.testing.assert_array_equal(sample["image"], pixels_of(encoded(n)), strict=True)
    assert sample["label"] == n
