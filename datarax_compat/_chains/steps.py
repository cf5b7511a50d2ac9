"""Calling a chain's steps at once."""

from collections.abc import Callable, Iterable
from typing import Any

from datarax_compat._chains.step_clock import label_of
from datarax_compat._chains.translation import name_of
from datarax_compat._random import scope
from datarax_compat._tensor import with_torch_inputs
from native.host import add_context


def blame(error: BaseException, index: int, step: Any) -> None:
    add_context(error, f"in step {index} ({name_of(step)}) of the chain")


def run_steps(steps: Iterable[Callable[..., Any]], *inputs: Any) -> Any:
    """Each step on the last one's result. Several inputs are unpacked again for each step."""
    several = len(inputs) != 1
    value = inputs if several else inputs[0]
    log = getattr(scope.sample, "log", None)
    for index, step in enumerate(steps):
        arguments = value if several else (value,)
        try:
            call = with_torch_inputs(step)
            value = (
                call(*arguments) if log is None else log.clock.run(label_of(step, index), call, *arguments)
            )
        except Exception as error:
            blame(error, index, step)
            raise
    return value
