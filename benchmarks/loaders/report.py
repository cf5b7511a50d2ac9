"""The readings as Markdown tables and as a chart."""

import math
from typing import Any

from benchmarks.loaders.sides import PEERS
from benchmarks.loaders.workloads import WORKLOADS

Results = dict[str, dict[str, Any]]


def ratio(result: dict[str, Any], side: str) -> float:
    return result[side]["rate"] / result["torch"]["rate"]


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def tables(results: Results) -> str:
    peers = [peer for peer in PEERS if any(peer in result for result in results.values())]
    speed, start = [], []
    for name, result in results.items():
        ours, torch, goal = result["ours"], result["torch"], WORKLOADS[name].tuned
        speed.append(
            [
                name,
                f"{torch['rate']:,.0f} ({torch['workers']})",
                f"{ours['rate']:,.0f}",
                f"**{ratio(result, 'ours'):.1f}x**",
                f"{goal:g}x{'' if ratio(result, 'ours') >= goal else ', missed'}",
                *(f"{ratio(result, peer):.1f}x" if peer in result else "" for peer in peers),
            ]
        )
        warm = f"{ours['warm']:.1f}"
        times = [f"{ours['first']:.1f}", warm, f"{torch['first']:.1f}"]
        start.append(
            [name, *times, f"{ours['memory']:,.0f}", f"{torch['memory']:,.0f}", f"{ours['error']:.2f}"]
        )
    parts = [
        _table(["workload", "torch, samples/s (workers)", "ours, samples/s", "ratio", "goal", *peers], speed),
        _table(
            [
                "workload",
                "first batch, s",
                "with compile cache",
                "torch's",
                "peak MB",
                "torch's",
                "mean error, levels",
            ],
            start,
        ),
    ]
    if train := results.get("photo-train"):
        share, limit = train["ours"]["rate"] / train["decode_only"]["rate"], train["decode_only"]["rate"]
        parts.append(
            f"photo-train runs at {share:.0%} of the rate of decoding alone, which is {limit:,.0f} photos/s."
        )
    return "\n\n".join(parts)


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
        if peers := {peer: ratio(result, peer) for peer in PEERS if peer in result}:
            best = max(peers, key=peers.__getitem__)
            shapes.append(bar(y + 17, 10, peers[best], "#aab2bb", best))
    size = f'width="{left + width + 80}" height="{(len(results) + 1) * step + 8}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )
