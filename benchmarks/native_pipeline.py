"""A linear pipeline, a DAG and a hand-written loop: `python -m benchmarks.native_pipeline`.

The hand-written loop gathers each batch's rows with NumPy, as a pipeline does, and calls one jitted function.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import native
from benchmarks.native_timing import Timer, check_same, drain, parse_arguments, random_batch

WORKLOADS = [(32, 8, 200), (32, 128, 40), (224, 32, 8)]
"""The image's side, the batch size and the number of batches."""


@jax.jit
def by_hand(batch: Any) -> Any:
    image = batch["image"] + 0.1
    mean = image.mean((1, 2, 3), keepdims=True)
    return {**batch, "image": jnp.tanh((image - mean) * 1.2 + mean)}


def report(timer: Timer, side: int, batch_size: int, count: int) -> None:
    data = random_batch(count * batch_size, side)
    stages = {
        "brighten": native.BrightnessOperator(0.1),
        "contrast": native.ContrastOperator(1.2),
        "squash": native.ElementOperator(lambda sample, key: {**sample, "image": jnp.tanh(sample["image"])}),
    }
    edges = {"brighten": [], "contrast": ["brighten"], "squash": ["contrast"]}
    linear = native.Pipeline(native.MemorySource(data), list(stages.values()), batch_size)
    dag = native.Pipeline.from_dag(native.MemorySource(data), stages, edges, "squash", batch_size)

    def loop() -> Iterator[Any]:
        for rows in np.arange(count * batch_size).reshape(count, batch_size):
            yield by_hand({name: column[rows] for name, column in data.items()})

    check_same("the linear pipeline", linear, loop())
    check_same("the DAG", dag, loop())
    print(f"{side} px, batches of {batch_size}")
    print(f"  linear / by hand: {timer.ratio(partial(drain, linear), lambda: drain(loop()))}")
    print(f"  DAG / by hand:    {timer.ratio(partial(drain, dag), lambda: drain(loop()))}")
    print(f"  DAG / linear:     {timer.ratio(partial(drain, dag), partial(drain, linear))}")


def main() -> None:
    timer, _ = parse_arguments(__doc__)
    print(f"{timer} for an epoch")
    for workload in WORKLOADS:
        report(timer, *workload)


if __name__ == "__main__":
    main()
