"""Measures `datasets.Shards`: opening, its rate beside each format's own reader, and remote against local.

    python -m benchmarks.shards [--photos FOLDER_OF_JPEGS] [local] [remote] [open]

Every side has a process of its own, and a figure is the median of the rounds. In each round the sides take
turns to load an epoch, after a first one that is not timed. The loaders give batches of 64 with
RandomResizedCrop(224), a flip, ToTensor and Normalize. It needs `webdataset` and `datasets`, and prints the
manual's tables.
"""

import argparse
import concurrent.futures
import contextlib
import functools
import http.server
import io
import itertools
import multiprocessing
import os
import statistics
import tarfile
import tempfile
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.loaders import data, workloads

PARTS = ("local", "remote", "open")
BATCH, MILLION = 64, 1_000_000
CORES = len(os.sched_getaffinity(0))
WINDOW = 16 << 20
"""So small that the four windows kept are a fraction of the photos, and each epoch downloads anew."""
REMOTE_EPOCH = 10_000
"""The photos in an epoch of `remote`. In a short one, the wait for the first window weighs too much."""


def new_process() -> concurrent.futures.Executor:
    return concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls it in a fresh interpreter."""
    with new_process() as process:
        return process.submit(function, *arguments).result()


def write_million(folder: Path) -> None:
    """A million samples of a few bytes as 1,000 tar shards, 1,000 Parquet shards, and one zip file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with tarfile.open(folder / "0.tar", "w") as tar:
        for number, ending in itertools.product(range(1000), ("cls", "jpg")):
            member = tarfile.TarInfo(f"n{number:08}_{number * 7919}.{ending}")
            member.size = 1
            tar.addfile(member, io.BytesIO(b"7"))
    table = pa.table({"jpg": [b"%d" % number for number in range(1000)], "cls": range(1000)})
    pq.write_table(table, folder / "0.parquet", row_group_size=100, compression="none")
    for number, ending in itertools.product(range(1, MILLION // 1000), ("tar", "parquet")):
        os.link(folder / f"0.{ending}", folder / f"{number}.{ending}")
    with zipfile.ZipFile(folder / "0.zip", "w") as archive:
        for number in range(MILLION):
            archive.writestr(f"n{number // 1000:08}/{number}.jpg", b"")


def opening(folder: Path, ending: str) -> tuple[float, float]:
    """The seconds that it takes, and the most MB by which the process grows meanwhile."""
    from datarax_compat import datasets

    process = psutil.Process()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = process.memory_info().rss, time.perf_counter()
    target = "__folder__" if ending == "zip" else "cls"
    dataset = datasets.Shards(folder / f"*.{ending}", "jpg", target, offsets_dir=folder.with_name("offsets"))
    seconds = time.perf_counter() - start
    assert len(dataset) == MILLION
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return seconds, (peak - before) / 1e6


def write_parquet(folder: Path) -> None:
    """The photos as Hugging Face writes them, and again with Snappy, as its older versions did."""
    import datasets
    import pyarrow.parquet as pq

    paths = sorted((folder / "photos").rglob("*.jpg"))
    rows = {
        "jpg": [path.read_bytes() for path in paths],
        "cls": [int(path.parent.name[-1]) for path in paths],
    }
    features = datasets.Features(jpg=datasets.Image(), cls=datasets.ClassLabel(num_classes=10))
    table = datasets.Dataset.from_dict(rows, features)
    for number in range(4):
        table.shard(4, number).to_parquet(path := folder / f"plain-{number}.parquet", batch_size=25)
        pq.write_table(pq.read_table(path), folder / f"snappy-{number}.parquet", row_group_size=25)


def ours(folder: Path, files: str, by_blocks: bool = False) -> Callable[[], int]:
    """A function that loads an epoch, and counts its photos. `files` is a URL, or lies in `folder`."""
    import native
    from datarax_compat import datasets, transforms
    from datarax_compat.utils.data import BlockShuffleSampler, DataLoader

    native.host.warm_up()
    chain = workloads.chain("photo-train", transforms)
    options: dict[str, Any] = {"cache_limit": 4 * WINDOW} if "://" in files else {}
    files = files if options else str(folder / files)
    dataset: Any = (
        datasets.ImageFolder(files, chain)
        if os.path.isdir(files)
        else datasets.Shards(files, "jpg", "cls", chain, offsets_dir=folder / "offsets", **options)
    )
    order: dict[str, Any] = (
        {"sampler": BlockShuffleSampler(dataset, WINDOW)} if by_blocks else {"shuffle": True}
    )
    loader = DataLoader(dataset, BATCH, **order)
    return lambda: sum(len(images.block_until_ready()) for images, _ in loader)


def theirs(folder: Path, reader: str) -> Callable[[], int]:
    """As `ours`, for torch's loader with a worker for each core."""
    import torch
    from torchvision import transforms

    chain = workloads.chain("photo-train", transforms)
    if reader == "webdataset":
        import webdataset

        tars = webdataset.WebDataset(sorted(map(str, folder.glob("tars/*.tar"))), shardshuffle=100)
        dataset = tars.shuffle(1000).decode("pil").to_tuple("jpg", "cls").map_tuple(chain, None)
    else:
        import datasets as hub

        table = hub.Dataset.from_parquet(str(folder / "plain-*.parquet"), cache_dir=str(folder / "arrow"))
        dataset = table.with_transform(
            lambda rows: {"jpg": [chain(image.convert("RGB")) for image in rows["jpg"]], "cls": rows["cls"]}
        )
    loader = torch.utils.data.DataLoader(
        dataset,
        BATCH,
        shuffle=reader != "webdataset",
        num_workers=CORES,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    return lambda: sum(len(batch["jpg" if reader == "datasets" else 0]) for batch in loader)


@functools.cache
def prepared(make: Callable[..., Callable[[], int]], *arguments: Any) -> Callable[[], int]:
    return make(*arguments)


class Epoch(NamedTuple):
    """Photos a second, and the CPU microseconds for a photo in the side's own process and in the server's."""

    rate: float
    cpu: float
    server_cpu: float


def load_epoch(*side: Any) -> tuple[int, float, float]:
    """Its photos, seconds and CPU seconds."""
    epoch, start, cpu = prepared(*side), time.perf_counter(), time.process_time()
    return epoch(), time.perf_counter() - start, time.process_time() - cpu


def measured(start: Callable[[], concurrent.futures.Future[Any]]) -> Epoch:
    before = time.process_time()
    photos, seconds, cpu = start().result()
    return Epoch(photos / seconds, 1e6 * cpu / photos, 1e6 * (time.process_time() - before) / photos)


def medians(sides: list[tuple[Any, ...]], rounds: int) -> list[Epoch]:
    """A side is `ours` or `theirs`, and its arguments."""
    with contextlib.ExitStack() as stack:
        starts = [
            functools.partial(stack.enter_context(new_process()).submit, load_epoch, *side) for side in sides
        ]
        for first in [start() for start in starts]:
            first.result()
        epochs = [list(map(measured, starts)) for _ in range(rounds)]
    return [Epoch(*map(statistics.median, zip(*own, strict=True))) for own in zip(*epochs, strict=True)]


class Ranges(http.server.BaseHTTPRequestHandler):
    """Serves ranges of a folder's files after a delay, and lists the bytes of each in `sent`."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    folder: Path
    delay: float
    sent: list[int]

    def do_GET(self) -> None:
        time.sleep(self.delay)
        with open(self.folder / self.path[1:], "rb") as file:
            wanted = self.headers["Range"] or f"bytes=0-{os.fstat(file.fileno()).st_size - 1}"
            start, last = map(int, wanted.removeprefix("bytes=").split("-"))
            self.send_response(206 if self.headers["Range"] else 200)
            self.send_header("Content-Length", str(last + 1 - start))
            self.send_header("ETag", '"1"')
            self.end_headers()
            if self.command == "GET":
                self.sent.append(self.connection.sendfile(file, start, last + 1 - start))

    do_HEAD = do_GET

    def log_message(self, *arguments: Any) -> None:
        pass


@contextlib.contextmanager
def serving(folder: Path, delay: float, sent: list[int]) -> Iterator[str]:
    handler = type("Handler", (Ranges,), {"folder": folder, "delay": delay, "sent": sent})
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket.listen(128)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def print_row(*cells: str, is_header: bool = False) -> None:
    if is_header:
        print(f"\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|", flush=True)
    else:
        print(f"| {' | '.join(cells)} |", flush=True)


def count_photos(folder: Path) -> int:
    return len(list(folder.glob("photos/*/*.jpg")))


def report_local(folder: Path, rounds: int) -> None:
    sides = [(theirs, folder, reader) for reader in ("webdataset", "datasets")]
    sides += [(ours, folder, files) for files in ("tars/*.tar", "plain-*.parquet", "photos")]
    webdataset, hub, tar, parquet, plain = (each.rate for each in medians(sides, rounds))
    count = f"{count_photos(folder):,} local photos"
    print_row(count, "its own reader, photos/s", "ours, photos/s", "ratio", is_header=True)
    for name, reader, other, own in (
        ("tar", f"WebDataset {version('webdataset')}", webdataset, tar),
        ("Parquet", f"Hugging Face `datasets` {version('datasets')}", hub, parquet),
    ):
        print_row(name, f"{reader}: {other:,.0f}", f"{own:,.0f}", f"{own / other:.1f}x")
    print_row("an `ImageFolder`", "", f"{plain:,.0f}", "")


def report_remote(folder: Path, rounds: int, delay: float, photos: int) -> None:
    """An epoch has about so many `photos`, since the shards are linked under further names."""
    copies, sent = -(-photos // count_photos(folder)), list[int]()
    print_row(
        f"{copies * count_photos(folder):,} photos",
        *("local, photos/s", "remote, photos/s", "share of the local rate", "downloaded in an epoch"),
        "CPU µs a photo: local, remote, server",
        is_header=True,
    )
    with serving(folder, delay, sent) as url:
        for name, pattern in ("tar", "tars/*.tar"), ("Parquet with Snappy", "snappy-*.parquet"):
            paths, ending = sorted(folder.glob(pattern)) * copies, pattern.rpartition(".")[2]
            for number, path in enumerate(paths):
                if not (link := folder / f"link-{number}.{ending}").exists():
                    link.symlink_to(path)
            files = f"link-{{0..{len(paths) - 1}}}.{ending}"
            find_offsets(folder, urls := f"{url}/{files}")
            sent.clear()
            local, remote = medians([(ours, folder, files, True), (ours, folder, urls, True)], rounds)
            downloaded = sum(sent) / (rounds + 1) / sum(path.stat().st_size for path in paths)
            print_row(
                name,
                *(f"{local.rate:,.0f}", f"{remote.rate:,.0f}", f"{remote.rate / local.rate:.0%}"),
                f"{downloaded:.2f}x the data",
                f"{local.cpu:.0f}, {remote.cpu:.0f}, {remote.server_cpu:.0f}",
            )


def report_opening(folder: Path, rounds: int) -> None:
    if not (million := folder / "million").exists():
        million.mkdir()
        alone(write_million, million)
    names = {
        "tar": "1,000 tar files",
        "parquet": "1,000 Parquet files",
        "zip": "one zip file, labelled by folder",
    }
    # The first use finds the offsets, and is not timed.
    with concurrent.futures.ThreadPoolExecutor(CORES) as threads:
        list(threads.map(functools.partial(alone, opening, million), names))
    print_row("a million samples in", "seconds", "peak memory added", is_header=True)
    for ending, name in names.items():
        runs = [alone(opening, million, ending) for _ in range(rounds)]
        seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
        print_row(name, f"{seconds:.1f}", f"{megabytes:.0f} MB")


def find_offsets(folder: Path, files: str) -> None:
    import native

    native.ShardSource(files, "jpg", offsets_dir=folder / "offsets")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--delay", type=float, default=0.03, help="the server's seconds before each answer")
    parser.add_argument("--folder", type=Path, help="keeps the generated data for later runs")
    data.add_arguments(parser)
    options = parser.parse_args()
    parts = set(options.parts or PARTS)
    if unknown := parts - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    with tempfile.TemporaryDirectory() as temporary:
        (folder := (options.folder or Path(temporary)).absolute()).mkdir(exist_ok=True)
        os.environ["TQDM_DISABLE"] = "1"
        os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1", no_proxy="127.0.0.1")
        if parts - {"open"} and not (folder / "snappy-3.parquet").exists():
            data.make(folder, ["photo-tar"], options.photos, options.scale)
            alone(write_parquet, folder)
        if "local" in parts:
            report_local(folder, options.rounds)
        if "remote" in parts:
            report_remote(folder, options.rounds, options.delay, int(REMOTE_EPOCH * options.scale))
        if "open" in parts:
            report_opening(folder, options.rounds)


if __name__ == "__main__":
    main()
