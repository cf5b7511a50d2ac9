"""What the benchmarks of `native` share: timing two sides, and checking that they agree."""

import argparse
import dataclasses
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}


@dataclasses.dataclass(frozen=True)
class Timer:
    rounds: int
    clock: str

    def ratio(self, first: Callable[[], object], second: Callable[[], object]) -> str:
        """The median of first's time over second's, in rounds in which they take turns to go first."""
        sides, clock = (first, second), CLOCKS[self.clock]
        ratios = []
        for turn in range(self.rounds + 1):
            seconds = [0.0, 0.0]
            for side in (turn % 2, 1 - turn % 2):
                start = clock()
                jax.block_until_ready(sides[side]())
                seconds[side] = clock() - start
            ratios.append(seconds[0] / seconds[1])
        # The first round is the warm-up.
        low, median, high = statistics.quantiles(ratios[1:], n=4, method="inclusive")
        return f"{median:.2f}x  (quartiles {low:.2f} to {high:.2f})"

    def __str__(self) -> str:
        return f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, {self.clock} time"


def parse_arguments(description: str | None, **options: str) -> tuple[Timer, argparse.Namespace]:
    """The command line. `options` maps further flags to their help."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=30, help="timed rounds for each ratio, at least 2")
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help="cpu is steadier on a busy machine")
    for name, text in options.items():
        parser.add_argument(f"--{name}", help=text)
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("--rounds must be at least 2")
    return Timer(arguments.rounds, arguments.clock), arguments


def random_batch(length: int, side: int) -> dict[str, np.ndarray]:
    image = np.random.default_rng(0).random((length, side, side, 3), np.float32)
    return {"image": image, "label": np.arange(length, dtype=np.int32)}


def drain(batches: Iterable[Any]) -> None:
    """Wait for each batch, and let go of it, as a training loop does."""
    for batch in batches:
        batch["image"].block_until_ready()


def check_same(name: str, first: Iterable[Any], second: Iterable[Any]) -> None:
    for ours, theirs in zip(first, second, strict=True):
        a, b = np.asarray(ours["image"]), np.asarray(theirs["image"])
        if a.shape != b.shape or not np.allclose(a, b, rtol=1e-5, atol=1e-5):
            raise SystemExit(f"The two sides disagree on {name}.")
