"""Compile time, run time and temporary memory of batched scan and vmap: `python -m benchmarks.batching`.

Each time is a ratio, the median over rounds in which the two sides take turns to go first.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from benchmarks.native_timing import Timer, parse_arguments
from native import scan_batched, vmap_batched

BATCH_SIZE = 32
SIDE = 32

Function = Callable[[jax.Array], jax.Array]


def cheap(element: jax.Array) -> jax.Array:
    """Bound by memory traffic, so the loop's own copies show."""
    return 2 * element + 1


def costly(element: jax.Array) -> jax.Array:
    """Bound by arithmetic, with intermediate values that must be stored."""
    return jnp.tanh(element @ element) @ element


def with_scan(fn: Function, x: jax.Array) -> jax.Array:
    def step(carry: None, batch: jax.Array) -> tuple[None, jax.Array]:
        return carry, jax.vmap(fn)(batch)

    return scan_batched(step, x, BATCH_SIZE, batch_remainder_strategy="ExtraLastBatch")[1]


def with_lax_map(fn: Function, x: jax.Array) -> jax.Array:
    return jax.lax.map(fn, x, batch_size=BATCH_SIZE)


def gradient(fn: Function) -> Function:
    return jax.grad(lambda x: jnp.sum(fn(x) ** 2))


def compile_for(fn: Function, length: int) -> jax.stages.Compiled:
    # A new function object each time, so that no cache answers for the compiler.
    x = jax.ShapeDtypeStruct((length, SIDE, SIDE), jnp.float32)
    return jax.jit(lambda x: fn(x)).lower(x).compile()


def report_compile_time(timer: Timer) -> None:
    print("scan_batched compile time, 10,000 batches / 10 batches (goal: 1)")
    for left_over in (0, 7):
        many, few = (
            partial(compile_for, partial(with_scan, costly), count * BATCH_SIZE + left_over)
            for count in (10_000, 10)
        )
        print(f"  {left_over} left over: {timer.ratio(many, few)}")


def report_run_time(timer: Timer) -> None:
    print("run time over 100 batches, scan_batched / jax.lax.map (goal: at most 1.05)")
    for left_over in (0, 7):
        x = jax.random.normal(jax.random.key(0), (100 * BATCH_SIZE + left_over, SIDE, SIDE)) / SIDE
        cases = {
            "cheap": (partial(with_scan, cheap), partial(with_lax_map, cheap)),
            "costly": (partial(with_scan, costly), partial(with_lax_map, costly)),
            "costly, gradient": (
                gradient(partial(with_scan, costly)),
                gradient(partial(with_lax_map, costly)),
            ),
        }
        for name, sides in cases.items():
            ours, theirs = (partial(compile_for(side, len(x)), x) for side in sides)
            if not jnp.allclose(ours(), theirs(), rtol=1e-5, atol=1e-7):
                raise SystemExit(f"The two sides disagree on {name!r}.")
            print(f"  {left_over} left over, {name + ':':<18}{timer.ratio(ours, theirs)}")


def report_memory() -> None:
    def temporary_bytes(fn: Function, length: int) -> int:
        return compile_for(fn, length).memory_analysis().temp_size_in_bytes

    base = temporary_bytes(partial(vmap_batched, costly, batch_size=BATCH_SIZE), 1024)
    print(f"temporary memory / vmap_batched's in the first row, {base:,} bytes (goal: follows batch size)")
    print(f"  {'length':>8}{'batch size':>12}{'vmap_batched':>14}{'jax.lax.map':>13}")
    for batch_size in (BATCH_SIZE, 4 * BATCH_SIZE):
        for length in (1024, 1031, 102_400, 102_407):
            ours = temporary_bytes(partial(vmap_batched, costly, batch_size=batch_size), length)
            theirs = temporary_bytes(partial(jax.lax.map, costly, batch_size=batch_size), length)
            print(f"  {length:>8,}{batch_size:>12}{ours / base:>13.2f}x{theirs / base:>12.2f}x")


def main() -> None:
    timer, _ = parse_arguments(__doc__)
    print(f"{timer}, {SIDE}x{SIDE} float32 elements")
    report_compile_time(timer)
    report_run_time(timer)
    report_memory()


if __name__ == "__main__":
    main()
