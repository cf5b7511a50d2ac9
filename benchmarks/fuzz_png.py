"""Fuzzes the PNG codec against Pillow, with bounds checks on.

    python -m benchmarks.fuzz_png --count 1000000 --seed 0

It generates small PNGs of every depth, colour type and filter, and damages their bytes, their chunks or their
rows. Whatever the codec accepts, Pillow must open with no warning, and give the same pixels for: before and
after the index knows the file, for random windows and filters. `Image.open` inside a loader must also give
the same image, or the same error, as outside one. A read or write out of bounds aborts.
"""

import collections
import io
import itertools
import random
import warnings
import zlib

import numpy as np
from PIL import Image

from benchmarks.fuzz_jpeg import fuzz, random_outputs, random_windows
from native.host import _batch, _lazy, _png
from native.host._jpeg_index import hold_index
from native.host._windows import window_by_pillow

SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
"""In a pixel of each colour type."""
KINDS = [
    (0, 1),
    (0, 2),
    (0, 4),
    (0, 8),
    (2, 8),
    (2, 16),
    (3, 1),
    (3, 2),
    (3, 4),
    (3, 8),
    (4, 8),
    (6, 8),
    (6, 16),
]
"""The colour types and depths that the codec takes."""
_CHUNK = 100
_OTHER_CHUNKS = [
    (b"tEXt", b"note\0text"),
    (b"tEXt", b"interlace\0yes"),
    (b"tEXt", b"bbox\0text"),
    (b"zTXt", b"note\0\0" + zlib.compress(b"text")),
    (b"zTXt", b"note\0\1"),
    (b"iCCP", b"name\0\0" + zlib.compress(b"profile")),
    (b"tRNS", bytes(6)),
    (b"tRNS", b"\xff\0"),
    (b"gAMA", bytes(4)),
    (b"pHYs", bytes(5)),
    (b"eXIf", b"MM"),
    (b"PLTE", bytes(range(9))),
    (b"acTL", b"\0\0\0\1" + bytes(4)),
    (b"fcTL", bytes(4) + b"\0\0\0\1" * 2 + bytes(14)),
    (b"fdAT", b"\0\0\0\1"),
    (b"prVt", b"private"),
    (b"IDAT", b""),
    (b"IEND", b""),
]
Chunks = list[tuple[bytes, bytes]]


def file_of(chunks: Chunks) -> bytes:
    parts = [
        len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4) for kind, body in chunks
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def _deflated(rng: random.Random, rows: bytes) -> Chunks:
    packer = zlib.compressobj(rng.choice([0, 1, 9]), wbits=rng.choice([9, 15]), strategy=rng.randrange(5))
    stream = packer.compress(rows) + packer.flush()
    cuts = [0, *sorted(rng.choices(range(len(stream) + 1), k=rng.choice([0, 0, 3]))), len(stream)]
    return [(b"IDAT", stream[start:stop]) for start, stop in itertools.pairwise(cuts)]


def generated_chunks(rng: random.Random, colour: int, depth: int, size: tuple[int, int]) -> Chunks:
    """A PNG of this (height, width). Any bytes are sound differences, so they are drawn and not computed."""
    (height, width), rows = size, b""
    length = (width * SAMPLES[colour] * depth + 7) // 8
    filters = rng.choice([range(5), range(2, 5), [rng.randrange(5)]])
    levels = rng.choice([range(256), [0, 1, 2, 254, 255], [0] * 99 + [7]])
    for _ in range(height):
        rows += bytes([rng.choice(filters), *rng.choices(levels, k=length)])
    header = width.to_bytes(4) + height.to_bytes(4) + bytes([depth, colour, 0, 0, 0])
    palette = [(b"PLTE", rng.randbytes(3 * rng.choice([1, 5, 256])))] if colour == 3 else []
    return [(b"IHDR", header), *palette, *_deflated(rng, rows), (b"IEND", b"")]


def _damaged(rng: random.Random, original: bytes) -> bytes:
    data, at, kind = bytearray(original or b"\0"), rng.randrange(len(original) or 1), rng.randrange(8)
    if kind < 5:
        data[at] ^= 1 << rng.randrange(8)
    elif kind == 5:
        data[at] = rng.choice([0, 1, 2, 3, 4, 5, 6, 8, 16, 255])
    elif kind == 6:
        data[at:at] = rng.randbytes(rng.randint(1, 12))
    else:
        del data[at : at + rng.choice([1, 4, len(data)])]
    return bytes(data)


def _mutated(rng: random.Random, original: Chunks) -> bytes:
    """Damage to a chunk keeps its checksum right, and damage to the rows that of the stream too."""
    chunks = list(original)
    if rng.random() < 0.2:
        rows = zlib.decompress(b"".join(body for kind, body in chunks if kind == b"IDAT"))
        chunks[[kind for kind, _ in chunks].index(b"IDAT") : -1] = _deflated(rng, _damaged(rng, rows))
        return file_of(chunks)
    changes = rng.choice([0, 1, 1, 2, 3])
    for _ in range(changes):
        at, kind = rng.randrange(len(chunks)), rng.randrange(10)
        if kind < 5:
            chunks[at] = chunks[at][0], _damaged(rng, chunks[at][1])
        elif kind < 9:
            chunks.insert(at, rng.choice(_OTHER_CHUNKS + original))
        elif len(chunks) > 1:
            del chunks[at]
    return file_of(chunks) if changes else _damaged(rng, file_of(chunks))


def _seen(data: bytes, mode: str | None) -> object:
    """All that a user can tell of a file, or of its conversion."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            image = Image.open(io.BytesIO(data))
            result = image.convert(mode) if mode else image
            seen = result.tobytes(), result.mode, result.size, result.info, result.getpalette(), image.text
        except Exception as error:
            return type(error), str(error).partition("<")[0]
    return seen, {str(warning.message) for warning in caught}


def _compare_opened(rng: random.Random, files: list[bytes]) -> None:
    for data in files:
        expected = _seen(data, mode := rng.choice([None, "RGB"]))
        with _lazy.lazy_images():
            assert _seen(data, mode) == expected, f"a pending image differs, as {mode}, of {data.hex()}"


def _fuzz_pngs(rng: random.Random, counts: collections.Counter[str]) -> None:
    kinds = rng.choices([*KINDS, (0, 16), (4, 16)], k=4)
    originals = [generated_chunks(rng, *kind, (rng.randint(1, 24), rng.randint(1, 40))) for kind in kinds]
    files = [*map(file_of, originals), *(_mutated(rng, rng.choice(originals)) for _ in range(_CHUNK))]
    counts["mutations"] += _CHUNK
    table = hold_index()
    index, sizes, images = _batch.default_index(), _batch.image_sizes(files).tolist(), {}
    _compare_opened(rng, files[::2])
    for stage in ("first", "again"):
        windows, kept = random_windows(rng, sizes, 48)
        out = random_outputs(rng, kept)
        accepted = set(range(len(files))) - set(_png.decode(files, windows, out, index))
        counts[f"accepted {stage}"] += len(accepted)
        for row in sorted(accepted):
            try:
                if row not in images:
                    with warnings.catch_warnings():
                        warnings.filterwarnings("error", "Palette images")
                        images[row] = Image.open(io.BytesIO(files[row])).convert("RGB")
                assert list(images[row].size[::-1]) == sizes[row], "the size differs from Pillow's"
                window_by_pillow(images[row], windows, row, expected := np.empty_like(out[row]))
                assert np.array_equal(out[row], expected), "the pixels differ from Pillow's"
            except Exception as error:
                error.add_note(f"{stage}, {[part[row] for part in windows[:3]]}, of {files[row].hex()}")
                raise
    _compare_opened(rng, files[1::2])
    del table


def main() -> None:
    _lazy._LEAST_AREA = 0
    fuzz("Fuzz the PNG codec against Pillow.", _fuzz_pngs)


if __name__ == "__main__":
    main()
