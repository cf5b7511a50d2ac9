"""8-way BRANCHING at 224 px against one of its operators: `python -m benchmarks.native_branching`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

import native
from benchmarks.native_timing import check_same, parse_arguments, random_batch

WAYS = 8


def tone_curve(index: int) -> native.Operator:
    def curve(sample: Any, key: jax.Array) -> Any:
        return {**sample, "image": jnp.sin(jnp.tanh(sample["image"]) ** (1.1 + index / 10))}

    return native.ElementOperator(curve)


FAMILIES: dict[str, Callable[[int], native.Operator]] = {
    "Gaussian blur": lambda index: native.GaussianBlur(9, sigma=1 + index / 4),
    "tone curve": tone_curve,
}


def main() -> None:
    timer, _ = parse_arguments(__doc__)
    batch, key = jax.device_put(random_batch(4 * WAYS, 224)), jax.random.key(0)
    print(f"{timer}, batches of {4 * WAYS} at 224 px")
    for name, make in FAMILIES.items():
        operators = [make(index) for index in range(WAYS)]
        branching = native.branching(operators, lambda sample: sample["label"] % WAYS)
        routed, one, every = (
            partial(jax.jit(operator), batch, key=key)
            for operator in (branching, operators[0], native.ensemble_mean(operators))
        )
        image = routed()["image"]
        check_same(
            name,
            ({"image": image[index::WAYS]} for index in range(WAYS)),
            ({"image": operator(batch)["image"][index::WAYS]} for index, operator in enumerate(operators)),
        )
        print(name)
        print(f"  BRANCHING / one operator (goal: at most 2): {timer.ratio(routed, one)}")
        print(f"  all {WAYS} operators / one operator:             {timer.ratio(every, one)}")


if __name__ == "__main__":
    main()
