"""More epochs, more data and more files: `python -m benchmarks.loaders.growth`."""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.loaders import data
from benchmarks.loaders.process import CORES, Side


def memory_over_epochs(folder: Path) -> str:
    with Side("ours", "photo-train", folder) as side:
        side.ask("build", CORES)
        peaks = [side.warm_up()[0] for _ in range(20)]
    return f"peak memory, epochs 16 to 20 over epochs 2 to 6: {max(peaks[15:]) / max(peaks[1:6]):.2f}"


def time_for_a_sample(name: str, small: Path, large: Path) -> str:
    with Side("ours", name, small) as few, Side("ours", name, large) as many:
        for side in (few, many):
            side.ask("build", CORES)
            side.ask("epoch", None)
        ratios = [few.ask("epoch", None)["rate"] / many.ask("epoch", None)["rate"] for _ in range(3)]
    return f"{name}, time for a sample at ten times the data: {statistics.median(ratios):.2f}"


def listing(folder: Path, count: int) -> str:
    import torchvision

    import datarax_compat

    for label in range(1000):
        (folder / f"n{label:08}").mkdir(parents=True)
    for number in range(count):
        os.close(os.open(f"{folder}/n{number % 1000:08}/{number}.JPEG", os.O_CREAT))

    def seconds(module: object) -> float:
        start = time.perf_counter()
        assert len(module.datasets.ImageFolder(folder)) == count
        return time.perf_counter() - start

    ratios = [seconds(datarax_compat) / seconds(torchvision) for _ in range(3)]
    return f"listing {count:,} files, time over torchvision's: {statistics.median(ratios):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of JPEGs; default scikit-image's photos")
    parser.add_argument("--files", type=int, default=1_000_000, help="how many files to list, from 1,000")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        small, large, files = (Path(temporary, name) for name in ("small", "large", "files"))
        for folder, scale in ((small, 1), (large, 10)):
            folder.mkdir()
            data.make(folder, ["photo-train", "small-basic"], options.photos, scale)
        print(memory_over_epochs(small), flush=True)
        for name in ("small-basic", "photo-train"):
            print(time_for_a_sample(name, small, large), flush=True)
        print(listing(files, options.files))


if __name__ == "__main__":
    main()
