"""Calling a chain's steps."""

from collections.abc import Callable, Iterable
from typing import Any

from datarax_compat._chains.step_clock import label_of, timing
from datarax_compat._chains.torch_steps import with_torch_inputs
from datarax_compat._chains.translation import name_of
from native.host import add_context


def run_step(step: Callable[..., Any], index: int, *inputs: Any) -> Any:
    """A container's step at `index`. The user's own code is timed under its name."""
    if getattr(type(step), "_runs_only_our_code", False):
        return step(*inputs)
    call, clock = with_torch_inputs(step), timing.clock
    return call(*inputs) if clock is None else clock.run(label_of(step, index), call, *inputs)


def run_steps(steps: Iterable[Callable[..., Any]], *inputs: Any) -> Any:
    """Each step on the last one's result. Several inputs are unpacked again for each step."""
    several = len(inputs) != 1
    value = inputs if several else inputs[0]
    clock = timing.clock
    names = None if clock is None else clock.steps
    for index, step in enumerate(steps):
        if names is not None:
            names[name_of(step)] = None
        try:
            value = run_step(step, index, *value) if several else run_step(step, index, value)
        except Exception as error:
            add_context(error, f"in step {index} ({name_of(step)}) of the chain")
            raise
    return value
