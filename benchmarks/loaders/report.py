"""The readings as Markdown tables and as a chart."""

import contextlib
import importlib.metadata
import math
import platform
import statistics
from pathlib import Path
from typing import Any

from benchmarks.loaders.peers import PEERS
from benchmarks.loaders.process import CORES

Runs = list[dict[str, dict[str, Any]]]
"""For each run of a workload, each side's readings."""
Results = dict[str, Runs]
_MOST_ERROR = 0.05
"""In levels of 255. A compiled step that computes in floats may round a rare pixel the other way."""


def machine() -> str:
    processor = platform.machine()
    with contextlib.suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].splitlines()[0]
    versions = ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("jax", "torch", "torchvision", "pillow")
    )
    return f"{CORES} cores of {processor}; Python {platform.python_version()}, {versions}"


def require_parity(errors: dict[str, float]) -> None:
    if wrong := [name for name, error in errors.items() if not error < _MOST_ERROR]:
        raise SystemExit(f"The batches of {', '.join(wrong)} differ from torchvision's.")


def ratios(runs: Runs, side: str) -> list[float]:
    return [run[side]["rate"] / run["torch"]["rate"] for run in runs if side in run]


def ratio(runs: Runs, side: str) -> float:
    return statistics.median(ratios(runs, side))


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _median(runs: Runs, side: str, reading: str) -> float:
    return statistics.median(run[side][reading] for run in runs if reading in run[side])


def tables(results: Results) -> str:
    others = [side for side in (*PEERS, "other") if any(ratios(runs, side) for runs in results.values())]
    speed, beside, start = [], [], []
    for name, runs in results.items():
        ours = ratios(runs, "ours")
        rates = [f"{_median(runs, side, 'rate'):,.0f}" for side in ("torch", "ours")]
        spread = f"{min(ours):.1f} to {max(ours):.1f}"
        workers = runs[0]["torch"]["workers"]
        bold = f"**{ratio(runs, 'ours'):.1f}x**"
        speed.append([name, f"{rates[0]} ({workers})", rates[1], bold, spread, str(len(runs))])
        if any(cells := [f"{ratio(runs, side):.1f}x" if ratios(runs, side) else "" for side in others]):
            beside.append([name, bold, *cells])
        times = [_median(runs, *each) for each in (("ours", "first"), ("ours", "warm"), ("torch", "first"))]
        memory = [f"{_median(runs, side, 'memory'):,.0f}" for side in ("ours", "torch")]
        start.append([name, *(f"{time:.1f}" for time in times), *memory, f"{runs[0]['ours']['error']:.3f}"])
    firsts = ["first batch, s", "with compile cache", "torch's"]
    parts = [
        table(["workload", "torch, samples/s (workers)", "ours, samples/s", "ratio", "range", "runs"], speed),
        table(["workload", "ours", *others], beside) if beside else "",
        table(["workload", *firsts, "peak MB", "torch's", "mean error, levels"], start),
    ]
    return "\n\n".join(filter(None, parts))


def chart(results: Results) -> str:
    """A bar for each workload's ratio to torch, on a logarithmic scale, with a thin one for its best peer."""
    left, width, step = 170, 420, 34
    top = max(2.0, *(ratio(result, "ours") for result in results.values()))

    def bar(y: int, height: int, value: float, colour: str, label: str) -> str:
        length = max(width * math.log(value) / math.log(top), 1)
        return (
            f'<rect x="{left}" y="{y}" width="{length:.0f}" height="{height}" fill="{colour}"/>'
            f'<text x="{left + length + 6:.0f}" y="{y + height - 1}" font-size="{height}">{value:.1f}x '
            f"{label}</text>"
        )

    shapes = [f'<text x="{left}" y="20">Speed as a multiple of torch\'s, on a logarithmic scale</text>']
    for row, (name, result) in enumerate(results.items(), 1):
        y = row * step
        shapes.append(f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{name}</text>')
        shapes.append(bar(y, 15, ratio(result, "ours"), "#2a6fb0", ""))
        if peers := {peer: ratio(result, peer) for peer in PEERS if ratios(result, peer)}:
            best = max(peers, key=peers.__getitem__)
            shapes.append(bar(y + 17, 10, peers[best], "#aab2bb", best))
    size = f'width="{left + width + 80}" height="{(len(results) + 1) * step + 8}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )
