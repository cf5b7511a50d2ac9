"""Time our DataLoader against torch's on the same source text, and print the ratios."""

import argparse
import contextlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.loaders import data, report, sides
from benchmarks.loaders.process import CORES, Side
from benchmarks.loaders.workloads import WORKLOADS

_MOST_ERROR = 0.5
_PEER_SECONDS = 3.5
"""A peer's epoch is cut off after this long. Ours and torch's are always whole."""


def fastest_workers(side: Side) -> int:
    """The best count from 0 to the number of cores, by a short trial of each after a warm-up."""
    rates = {}
    for workers in sorted({0, CORES, *(2**power for power in range(CORES.bit_length()))}):
        side.ask("build", workers)
        side.ask("epoch", 0)
        rates[workers] = side.ask("epoch", 1.5)["rate"]
    return max(rates, key=rates.__getitem__)


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def measure(name: str, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    others = ["torch"]
    if options.peers:
        others += [
            peer for peer, (module, names) in sides.PEERS.items() if name in names and is_installed(module)
        ]
    others += ["decode_only"] * (name == "photo-train")
    # The cache starts empty, so our first process compiles everything, and fills it for the second.
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(folder / f"compiled-{name}"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    results: dict[str, Any] = {}
    with contextlib.ExitStack() as stack:
        running = {}
        # Processes split the PSS of the libraries that they share. Ours is weighed alone, to its
        # disadvantage.
        for side in ("ours", *others):
            running[side] = process = stack.enter_context(
                Side(side, name, folder, **(cache if side == "ours" else {}))
            )
            workers = CORES if options.quick or side in ("ours", "decode_only") else fastest_workers(process)
            process.ask("build", workers)
            results[side] = {"workers": workers, "rates": [], "first": process.ask("epoch", 0)["first"]}
            results[side]["memory"] = None if side in sides.PEERS else process.peak_memory()
        for _ in range(options.epochs):
            for side, process in running.items():
                seconds = _PEER_SECONDS if side in sides.PEERS else None
                results[side]["rates"].append(process.ask("epoch", seconds)["rate"])
        results["ours"]["error"] = running["ours"].ask("replay", None)
    with Side("ours", name, folder, **cache) as again:
        again.ask("build", CORES)
        results["ours"]["warm"] = again.ask("epoch", 0)["first"]
    for result in results.values():
        result["rate"] = statistics.median(result["rates"])
    return results


def machine() -> str:
    names = [line.split(": ")[1] for line in _lines("/proc/cpuinfo") if line.startswith("model name")]
    versions = ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("jax", "torch", "torchvision", "pillow")
    )
    processor = names[0] if names else platform.machine()
    return f"{CORES} cores of {processor}; Python {platform.python_version()}, {versions}"


def _lines(path: str) -> list[str]:
    return Path(path).read_text().splitlines() if os.path.exists(path) else []


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.loaders", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}; default all"
    )
    parser.add_argument("--photos", type=Path, help="a folder of JPEGs; default scikit-image's photos")
    parser.add_argument("--peers", action="store_true", help="also time each other library that is installed")
    parser.add_argument("--epochs", type=int, default=3, help="timed epochs for each side")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the datasets' sizes")
    parser.add_argument(
        "--quick", action="store_true", help="give every side a worker for each core, with no search"
    )
    parser.add_argument("--json", type=Path, help="write every reading to this file")
    parser.add_argument("--chart", type=Path, help="write an SVG chart to this file")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {unknown.pop()!r}")
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        data.make(Path(folder), options.photos, options.scale)
        for name in options.workloads or WORKLOADS:
            results[name] = measure(name, Path(folder), options)
            print(f"{name}: {report.ratio(results[name], 'ours'):.1f}x", file=sys.stderr, flush=True)
            if options.json:
                options.json.write_text(json.dumps({"machine": machine(), "results": results}, indent=1))
    print(f"{machine()}\n\n{report.tables(results)}")
    if options.chart:
        options.chart.write_text(report.chart(results))
    if wrong := [name for name, result in results.items() if not result["ours"]["error"] < _MOST_ERROR]:
        raise SystemExit(f"The batches of {', '.join(wrong)} differ from torchvision's.")


main()
