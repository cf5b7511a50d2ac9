"""Times the host's kernels on one thread, beside Pillow, and measures how long they hold the GIL.

    python -m benchmarks.host_kernels FOLDER_OF_JPEGS_OR_PNGS

Times are CPU milliseconds for a photo: the median of the rounds, which alternate between the two sides. Each
result is first compared with Pillow's. For PNGs, the time outside the kernels includes inflating, which
releases the GIL too.
"""

import argparse
import math
import random
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

import native
from native.host import ImageCache, _batch, _compiled, open_rgb
from native.host._windows import Windows, window_by_pillow

SIDE, CHUNK = 224, 64
Work = Callable[[list[str], Windows, np.ndarray], object]


def random_crop(height: int, width: int) -> tuple[int, int, int, int]:
    """A crop with the distribution of `RandomResizedCrop`'s."""
    for _ in range(10):
        area, ratio = height * width * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            return random.randint(0, height - rows), random.randint(0, width - columns), rows, columns
    return 0, 0, min(height, width), min(height, width)


def by_pillow(paths: list[str], windows: Windows, out: np.ndarray) -> None:
    for row, path in enumerate(paths):
        window_by_pillow(Image.open(path).convert("RGB"), windows, row, out[row])


def from_files(index: _batch.JpegIndex) -> Work:
    def work(paths: list[str], windows: Windows, out: np.ndarray) -> None:
        buffers = _batch.read_files(paths)
        _batch.image_sizes(buffers)
        assert _batch.decode_windows(buffers, windows, out, index) == []

    return work


def from_cache(cache: ImageCache) -> Work:
    def work(paths: list[str], windows: Windows, out: np.ndarray) -> None:
        images = [
            cache.load(path, "", lambda path=path: (np.asarray(open_rgb(path)), True))[0] for path in paths
        ]
        _batch.resize_windows(images, windows, out)

    return work


class KernelClock:
    """Adds up the CPU time inside the kernels, which run without the GIL."""

    def __init__(self) -> None:
        self.seconds = 0.0
        functions = _compiled.current().functions
        functions.update({name: self._timed(function) for name, function in functions.items()})

    def _timed(self, function: Callable[..., int]) -> Callable[..., int]:
        def call(*arguments: int) -> int:
            start = time.thread_time()
            result = function(*arguments)
            self.seconds += time.thread_time() - start
            return result

        return call


def epoch(work: Work, paths: list[str], windows: Windows, keep: np.ndarray | None = None) -> float:
    """The CPU seconds for all the photos. `keep` gets the pixels."""
    batch, start = np.empty((CHUNK, SIDE, SIDE, 3), np.uint8), time.thread_time()
    for first in range(0, len(paths), CHUNK):
        rows = slice(first, first + CHUNK)
        out = batch[: len(paths[rows])] if keep is None else keep[rows]
        work(paths[rows], Windows(*(part[rows] for part in windows[:3]), *windows[3:]), out)
    return time.thread_time() - start


def held_by_pipeline(paths: list[str], cache: ImageCache | None, clock: KernelClock, rounds: int) -> float:
    """Microseconds outside the kernels for a photo of a whole pipeline, with its draws and its batching."""
    source = native.ImageFileSource(paths, cache=cache)
    pipeline = native.Pipeline(source, [native.RandomResizedCrop(SIDE)], batch_size=CHUNK, prefetch=0)
    times = []
    for _ in range(rounds + 1):
        clock.seconds, start = 0.0, time.thread_time()
        photos = sum(len(batch["image"]) for batch in pipeline)
        times.append((time.thread_time() - start - clock.seconds) / photos)
    return 1e6 * statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the host's kernels beside Pillow.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=1000, help="the most to use")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    found = sorted(
        str(path) for path in arguments.folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png")
    )
    if not (paths := found[: arguments.photos]):
        sys.exit(f"There is no .jpg, .jpeg or .png file in {arguments.folder}.")
    if not _batch.warm_up():
        sys.exit(f"There is nothing to time: {_batch.kernel_status()}")
    random.seed(0)
    sizes = _batch.image_sizes(_batch.read_files(paths))
    crops = np.array([random_crop(*size) for size in sizes.tolist()])
    train = Windows(crops, np.full_like(sizes, SIDE), 0 * sizes, "bilinear", True)
    resized = sizes * 256 // sizes.min(axis=1, keepdims=True)
    evaluate = Windows(np.hstack([0 * sizes, sizes]), resized, (resized - SIDE) // 2, "bilinear", True)
    index, cache, clock = _batch.JpegIndex(limit=1 << 30), ImageCache(), KernelClock()
    cases = {
        "RandomResizedCrop, first epoch": (train, lambda: from_files(_batch.JpegIndex(limit=1 << 30))),
        "RandomResizedCrop, indexed": (train, lambda: from_files(index)),
        "Resize and CenterCrop, indexed": (evaluate, lambda: from_files(index)),
        "RandomResizedCrop, cached in memory": (train, lambda: from_cache(cache)),
    }
    print(
        "| work | Pillow, ms | kernels, ms | times faster | outside the kernels, µs |\n|---|---|---|---|---|"
    )
    for name, (windows, make) in cases.items():
        pixels = np.zeros((2, len(paths), SIDE, SIDE, 3), np.uint8)
        epoch(by_pillow, paths, windows, pixels[0])
        epoch(make(), paths, windows, pixels[1])
        assert np.array_equal(*pixels), f"{name}: the pixels differ from Pillow's"
        rounds = []
        for _ in range(arguments.rounds):
            theirs, clock.seconds = epoch(by_pillow, paths, windows), 0.0
            ours = epoch(make(), paths, windows)
            rounds.append((theirs, ours, ours - clock.seconds))
        theirs, ours, held = (
            1e3 * statistics.median(times) / len(paths) for times in zip(*rounds, strict=True)
        )
        print(f"| {name} | {theirs:.2f} | {ours:.2f} | {theirs / ours:.1f} | {1e3 * held:.0f} |")
    plain, cached = (held_by_pipeline(paths, each, clock, arguments.rounds) for each in (None, cache))
    print(f"\nOutside the kernels in a whole pipeline: {plain:.0f} µs, and {cached:.0f} µs from the cache")
    print(
        f"{len(paths)} photos, {len(index)} indexed, at {index.nbytes / max(len(index), 1):,.0f} bytes each"
    )


if __name__ == "__main__":
    main()
