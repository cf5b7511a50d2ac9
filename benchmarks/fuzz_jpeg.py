"""Fuzzes the JPEG and resize kernels against Pillow, with bounds checks on.

    python -m benchmarks.fuzz_jpeg --count 1000000 --seed 0

It generates small JPEGs of every kind that the decoder takes, and damages them. Whatever the decoder accepts,
Pillow must open, and give the same pixels for: both on the first pass and from the marks, for random windows
and filters. It also damages the marks, and resizes random arrays. A read or write out of bounds aborts.
"""

import argparse
import collections
import io
import os
import random
import sys
import warnings
from collections.abc import Callable

import numpy as np
from PIL import Image

from native.host import RESAMPLING, _batch
from native.host._jpeg import decode as decode_jpegs
from native.host._kernels import jobs
from native.host._windows import Windows, one_window, window_by_pillow

LAYOUTS = ("444", "422", "420", "440", "grey")
_CHUNK = 100
_TELLING_BYTES = (
    0,
    1,
    2,
    3,
    4,
    8,
    0x11,
    0x12,
    0x21,
    0x22,
    0x7F,
    0x80,
    0xC0,
    0xC2,
    0xC4,
    0xD0,
    0xD9,
    0xDA,
    0xFF,
)


def generated_jpeg(rng: random.Random, layout: str, size: tuple[int, int], **options: object) -> bytes:
    """A JPEG of this (height, width), with flat, smooth, noisy or black-and-white content."""
    height, width = size[::-1] if layout == "440" else size
    noise = np.frombuffer(rng.randbytes(height * width * 3), np.uint8).reshape(height, width, 3)
    ramp = np.add.outer(np.arange(height) * 3, np.arange(width) * 2)[..., None] * [1, 2, 3]
    pixels = rng.choice([noise, noise // 128 * 255, ramp + noise // 16, ramp, noise[:1, :1] + 0 * noise])
    image = Image.fromarray(pixels.astype(np.uint8)).convert("L" if layout == "grey" else "RGB")
    subsampling = {"422": 1, "440": 1, "420": 2}.get(layout, 0)
    image.save(file := io.BytesIO(), "JPEG", subsampling=subsampling, **options)
    data = bytearray(file.getvalue())
    if layout == "440":
        # Pillow can't write this layout. 4:2:2 with the axes swapped has the same blocks.
        at = data.index(b"\xff\xc0\x00\x11\x08") + 5
        data[at : at + 4], data[at + 6] = data[at + 2 : at + 4] + data[at : at + 2], 0x12
    return bytes(data)


def _random_jpeg(rng: random.Random) -> bytes:
    exif = Image.Exif()
    exif.update({0x0128: 2, 0x011A: 72.0})
    options = rng.choice([{}, {}, {"exif": exif}, {"icc_profile": b"profile"}, {"comment": "a"}])
    restarts = rng.choice([{}, {}, {"restart_marker_blocks": rng.randint(1, 5)}, {"restart_marker_rows": 1}])
    size = rng.randint(1, 56), rng.randint(1, 56)
    quality, optimize = rng.choice([3, 30, 75, 90, 100]), rng.random() < 0.5
    return generated_jpeg(
        rng, rng.choice(LAYOUTS), size, quality=quality, optimize=optimize, **options, **restarts
    )


def _mutated(rng: random.Random, original: bytes) -> bytes:
    data, scan = bytearray(original), original.rindex(b"\xff\xda") + 14
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        low, high = rng.choice([(0, scan), (scan - 14, len(original))])
        at, span, kind = min(rng.randrange(low, high), len(data) - 1), rng.randint(1, 24), rng.randrange(10)
        if kind < 4:
            data[at] ^= 1 << rng.randrange(8)
        elif kind < 6:
            data[at] = rng.choice(_TELLING_BYTES)
        elif kind == 6:
            data[at : at + rng.choice([0, span])] = rng.randbytes(span)
        elif kind == 7:
            del data[at + 1 : at + 1 + rng.choice([1, span, len(data)])]
        elif kind == 8:
            body = rng.choice(
                [b"JFIF\0", b"Adobe", b"Exif\0\0", b"MPF\0", b"ICC_PROFILE\0", b"Photoshop 3.0\0"]
            )
            body += rng.choice([b"", b"8BIM"]) + bytes(rng.choices(range(3), k=rng.randrange(12)))
            marker = rng.choice([0xE0, 0xE1, 0xE2, 0xED, 0xEE, rng.randrange(256)])
            place = rng.choice([2, 20, at])
            data[place:place] = bytes([0xFF, marker, 0, len(body) + 2]) + body
        else:
            data[at:at] = original[rng.randrange(len(original)) :][: rng.choice([span, 200])]
    return bytes(data)


def _random_span(rng: random.Random, size: int) -> tuple[int, int]:
    start = rng.choice([0, rng.randrange(size)])
    return start, rng.choice([size - start, rng.randint(1, size - start)])


def random_windows(
    rng: random.Random, sizes: list[list[int]], most: int
) -> tuple[Windows, list[tuple[int, int]]]:
    """A window in each (height, width), often on an edge, and the size of its output."""
    rows, kept = [], []
    for size in sizes:
        (top, height), (left, width) = (_random_span(rng, max(side, 1)) for side in size)
        resized = [rng.choice([side, rng.randint(1, most)]) for side in (height, width)]
        (down, tall), (across, wide) = (_random_span(rng, side) for side in resized)
        rows.append((top, left, height, width, *resized, down, across))
        kept.append((tall, wide))
    table = np.array(rows, np.int64)
    return Windows(
        table[:, :4], table[:, 4:6], table[:, 6:], rng.choice(list(RESAMPLING)), rng.random() < 0.8
    ), kept


def random_outputs(rng: random.Random, sizes: list[tuple[int, int]]) -> list[np.ndarray]:
    """`(H, W, 3)` arrays, of which about half lie in memory as planes."""
    planar = [np.zeros((3, *size), np.uint8).transpose(1, 2, 0) for size in sizes]
    return [rng.choice([pixels, pixels.copy()]) for pixels in planar]


def _fuzz_jpegs(rng: random.Random, counts: collections.Counter[str]) -> None:
    originals = [_random_jpeg(rng) for _ in range(4)]
    files = originals + [_mutated(rng, rng.choice(originals)) for _ in range(_CHUNK)]
    counts["mutations"] += _CHUNK
    index, images = _batch.JpegIndex(limit=1 << 16), {}
    sizes = _batch.image_sizes(files).tolist()
    for stage in ("first pass", "from marks", "from damaged marks"):
        if stage == "from damaged marks":
            _damage_marks(rng, index)
        windows, kept = random_windows(rng, sizes, 64)
        out = random_outputs(rng, kept)
        accepted = sorted(set(range(len(files))) - set(decode_jpegs(files, windows, out, index)))
        counts[f"accepted {stage}"] += len(accepted)
        # Wrong marks that pass the stored checksum can give wrong pixels, but must stay in bounds.
        for row in accepted if stage != "from damaged marks" else ():
            try:
                if files[row] not in images:
                    images[files[row]] = Image.open(io.BytesIO(files[row])).convert("RGB")
                assert list(images[files[row]].size[::-1]) == sizes[row], "the size differs from Pillow's"
                window_by_pillow(images[files[row]], windows, row, expected := np.empty_like(out[row]))
                assert np.array_equal(out[row], expected), "the pixels differ from Pillow's"
            except Exception as error:
                error.add_note(f"{stage}, {[part[row] for part in windows[:3]]}, of {files[row].hex()}")
                raise
        files, sizes = [files[row] for row in accepted], [sizes[row] for row in accepted]
        if not files:
            return


def _damage_marks(rng: random.Random, index: _batch.JpegIndex) -> None:
    words, record = index._memory.words, jobs.RECORDS
    while record < jobs.RECORDS + words[jobs.USED]:
        count = int(words[record + jobs.MARK_COUNT])
        for mark in range(record + jobs.MARKS, record + jobs.MARKS + count):
            words[mark] ^= rng.choice([0, 1 << rng.randrange(63), rng.getrandbits(64) - (1 << 63)])
        record += jobs.MARKS + count


def _fuzz_resize(rng: random.Random, counts: collections.Counter[str]) -> None:
    size, channels = [rng.randint(1, rng.choice([8, 150])) for _ in range(2)], rng.choice([1, 3])
    pixels = np.frombuffer(rng.randbytes(size[0] * size[1] * channels), np.uint8).reshape(*size, channels)
    windows, (kept,) = random_windows(rng, [size], 150)
    if rng.random() < 0.3:
        windows = one_window((0, 0, *size), kept, (0, 0), *windows[3:])
    found, expected = np.zeros((2, 1, *kept, channels), np.uint8)
    _batch.resize_windows([pixels], windows, found)
    window_by_pillow(Image.fromarray(pixels[..., 0] if channels == 1 else pixels), windows, 0, expected[0])
    assert np.array_equal(found, expected), f"the resize of {pixels.shape} differs from Pillow's: {windows}"
    counts["resizes"] += 1


def fuzz(description: str, *rounds: Callable[[random.Random, collections.Counter[str]], None]) -> None:
    """Runs `rounds` in turn, until they have counted as many mutations as the command line asks for."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--count", type=int, default=1_000_000, help="how many damaged files to try")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    if not _batch.warm_up():
        sys.exit(f"There is nothing to fuzz: {_batch.kernel_status()}")
    # A damaged header may claim any size, and Pillow warns of damaged metadata.
    Image.MAX_IMAGE_PIXELS = 1 << 20
    warnings.simplefilter("ignore")
    rng, counts = random.Random(arguments.seed), collections.Counter[str]()
    while counts["mutations"] < arguments.count:
        for each in rounds:
            each(rng, counts)
    print(", ".join(f"{count:,} {name}" for name, count in counts.items()))


if __name__ == "__main__":
    fuzz("Fuzz the JPEG and resize kernels against Pillow.", _fuzz_jpegs, *[_fuzz_resize] * 5)
