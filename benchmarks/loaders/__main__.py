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
from benchmarks.loaders.process import Side
from benchmarks.loaders.workloads import WORKLOADS

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_MOST_ERROR = 0.5


def fastest_workers(side: str, name: str, folder: Path) -> int:
    """The best count from 0 to the number of cores, by a short trial of each after a warm-up."""
    rates = {}
    for workers in sorted({0, 1, CORES, *(2**power for power in range(CORES.bit_length()))}):
        with Side(side, name, folder, workers) as trial:
            trial.ask("epoch", 0)
            rates[workers] = trial.ask("epoch", 2)["rate"]
    return max(rates, key=rates.__getitem__)


def warm_start(name: str, folder: Path) -> float:
    """The time to the first batch in a new process, once JAX's compile cache holds the programs."""
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(folder / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    for _ in range(2):
        with Side("ours", name, folder, CORES, **cache) as side:
            first = side.ask("epoch", 0)["first"]
    return first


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
    workers = {side: CORES if options.quick else fastest_workers(side, name, folder) for side in others}
    workers = {"ours": CORES, **workers, **({"decode_only": CORES} if name == "photo-train" else {})}
    results: dict[str, Any] = {side: {"workers": count, "rates": []} for side, count in workers.items()}
    # Processes that are alive together split the PSS of the libraries that they share, so each is weighed
    # alone.
    for side in ("ours", "torch"):
        with Side(side, name, folder, workers[side]) as alone:
            results[side]["first"] = alone.ask("epoch", 0)["first"]
            results[side]["memory"] = alone.peak_memory()
    with contextlib.ExitStack() as stack:
        running = {}
        for side, count in workers.items():
            running[side] = stack.enter_context(Side(side, name, folder, count))
            running[side].ask("epoch", None)
        for _ in range(options.epochs):
            for side, process in running.items():
                results[side]["rates"].append(process.ask("epoch", None)["rate"])
        results["ours"]["error"] = running["ours"].ask("replay", None)
    results["ours"]["warm"] = None if options.quick else warm_start(name, folder)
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
        "--quick", action="store_true", help="skip the search for worker counts, and the warm start"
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
