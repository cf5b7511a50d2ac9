"""Time our DataLoader against torch's on the same source text, and print the ratios."""

import argparse
import contextlib
import importlib.util
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.loaders import data, report
from benchmarks.loaders.peers import PEERS
from benchmarks.loaders.process import CORES, Side
from benchmarks.loaders.report import Results
from benchmarks.loaders.workloads import WORKLOADS, baseline_of


def fastest_workers(side: Side) -> int:
    """The best count from 0 to the number of cores, by a short trial of each after a first batch."""
    rates = {}
    for workers in sorted({0, CORES, *(2**power for power in range(CORES.bit_length()))}):
        side.ask("build", workers)
        rates[workers] = side.ask("trial", 1.0)
    return max(rates, key=rates.__getitem__)


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def sides_for(names: list[str], options: argparse.Namespace) -> list[tuple[str, str]]:
    """Each side with its workload, for workloads that share their baseline."""
    # Processes split the PSS of the libraries that they share. Ours is weighed first, to its disadvantage.
    sides = [("ours", name) for name in names] + [("torch", baseline_of(names[0]))]
    sides += [("other", name) for name in names if options.other]
    for peer, (module, expressible) in PEERS.items() if options.peers else ():
        sides += [(peer, name) for name in names if name in expressible and is_installed(module)]
    return sides


def measure(names: list[str], folder: Path, options: argparse.Namespace, earlier: Results) -> Results:
    """One run of workloads that share their baseline. A side keeps the worker count of an earlier run."""
    readings: dict[tuple[str, str], dict[str, Any]] = {}
    with contextlib.ExitStack() as stack:
        # It starts empty, so our first process compiles everything, and fills it for the second.
        compiled = stack.enter_context(tempfile.TemporaryDirectory())

        def start(side: str, name: str) -> Side:
            cache = {
                "JAX_COMPILATION_CACHE_DIR": f"{compiled}/{name}",
                "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            }
            if side == "other":
                return Side("ours", name, folder, str(options.other.resolve()))
            return Side(side, name, folder, **(cache if side == "ours" else {}))

        running = {}
        for side, name in sides_for(names, options):
            running[side, name] = process = stack.enter_context(start(side, name))
            known = [run[side]["workers"] for each in names for run in earlier.get(each, ()) if side in run]
            is_settled = options.quick or side in ("ours", "other")
            workers = CORES if is_settled else known[0] if known else fastest_workers(process)
            process.ask("build", workers)
            memory, first = process.warm_up()
            readings[side, name] = {"workers": workers, "rates": [], "first": first, "memory": memory}
        for _ in range(options.epochs):
            for key, process in running.items():
                readings[key]["rates"].append(process.ask("epoch", None)["rate"])
        for name in [name for name in names if name not in earlier]:
            readings["ours", name]["error"] = running["ours", name].ask("replay", None)
            with start("ours", name) as again:
                again.ask("build", CORES)
                readings["ours", name]["warm"] = again.ask("epoch", 0)["first"]
    for reading in readings.values():
        reading["rate"] = statistics.median(reading["rates"])
    return {
        name: [{side: reading for (side, its), reading in readings.items() if its == name or side == "torch"}]
        for name in names
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.loaders", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}; default all"
    )
    data.add_arguments(parser)
    parser.add_argument("--data", type=Path, help="keep the datasets in this folder, or use those it has")
    parser.add_argument("--peers", action="store_true", help="also time each other library that is installed")
    parser.add_argument("--other", type=Path, help="also time the checkout of this project in this folder")
    parser.add_argument("--runs", type=int, default=3, help="whole runs, each in new processes")
    parser.add_argument("--epochs", type=int, default=3, help="timed epochs for each side in a run")
    parser.add_argument(
        "--quick", action="store_true", help="give every side a worker for each core, with no search"
    )
    parser.add_argument(
        "--json", type=Path, help="add every reading to this file, and report all that it has"
    )
    parser.add_argument("--chart", type=Path, help="write an SVG chart to this file")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {unknown.pop()!r}")
    return options


def main() -> None:
    options = parse_arguments()
    results: Results = {}
    if options.json and options.json.exists():
        results = json.loads(options.json.read_text())["results"]
    groups: dict[str, list[str]] = {}
    for name in options.workloads or WORKLOADS:
        groups.setdefault(baseline_of(name), []).append(name)
    with tempfile.TemporaryDirectory() as temporary:
        (folder := (options.data or Path(temporary)).resolve()).mkdir(exist_ok=True)
        for names in [*groups.values()] * options.runs:
            data.make(folder, [*names, baseline_of(names[0])], options.photos, options.scale, options.coco)
            for name, runs in measure(names, folder, options, results).items():
                results.setdefault(name, []).extend(runs)
                print(f"{name}: {report.ratios(runs, 'ours')[0]:.1f}x", file=sys.stderr, flush=True)
            if options.json:
                options.json.write_text(
                    json.dumps({"machine": report.machine(), "results": results}, indent=1)
                )
    results = {name: results[name] for name in WORKLOADS if name in results}
    print(f"{report.machine()}\n\n{report.tables(results)}")
    if options.chart:
        options.chart.write_text(report.chart(results))
    report.require_parity({name: runs[0]["ours"]["error"] for name, runs in results.items()})


main()
