"""JAX in a fork. Its threads don't survive one, so any computation there would wait for ever."""

import contextlib
import functools
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import jax
import numpy as np

from native._core.eager import is_finding_shapes

_COMPILE_EVENTS = "/jax/core/compile/"
_held = contextlib.ExitStack()


class _SameCount(int):
    """A number that JAX takes for another."""

    def __eq__(self, other: object) -> bool:
        return False


def has_jax_started() -> bool:
    """Whether a backend exists. JAX has no call for this, but refuses a new count of devices once one does.

    The count that it is offered is the one that it has, so a thread that starts JAX meanwhile sees no change.
    """
    count = jax.config.values["jax_num_cpu_devices"]
    try:
        jax.config.update("jax_num_cpu_devices", _SameCount(count))
    except RuntimeError:
        return True
    jax.config.update("jax_num_cpu_devices", int(count))
    return False


def finish_computing() -> None:
    """Wait for the arrays on the CPU, so that a fork can read those that the dataset holds."""
    if has_jax_started():
        # There may be no CPU backend. An array's own error is for whoever reads it.
        with contextlib.suppress(RuntimeError):
            for array in jax.live_arrays("cpu"):
                with contextlib.suppress(RuntimeError):
                    array.block_until_ready()


@contextlib.contextmanager
def _reporting(on_use: Callable[[], Any]) -> Iterator[None]:
    """Forbids this thread to compute or transfer, and calls `on_use` first when JAX is about to refuse."""

    def on_event(event: str, value: Any, **details: Any) -> None:
        if event.startswith(_COMPILE_EVENTS) and not is_finding_shapes():
            on_use()

    def on_error(*arguments: Any) -> None:
        on_use()
        initialise(*arguments)

    # With execution forbidden, no function is found in JAX's caches, so every call starts by tracing.
    jax.monitoring.register_scalar_listener(on_event)
    # A forbidden transfer is refused in C++, and making the error is the first Python that runs.
    initialise, jax.errors.JaxRuntimeError.__init__ = jax.errors.JaxRuntimeError.__init__, on_error
    try:
        with jax.no_execution(), jax.transfer_guard("disallow_explicit"):
            yield
    finally:
        jax.errors.JaxRuntimeError.__init__ = initialise
        jax.monitoring.unregister_scalar_listener(on_event)


def can_guard_forks() -> bool:
    """Whether `forbid_jax` works with this release of JAX. Until JAX has started, no fork can hang."""
    return not has_jax_started() or _hears_of_uses()


@functools.cache
def _hears_of_uses() -> bool:
    uses: list[None] = []
    with jax.core.eval_context(), _reporting(lambda: uses.append(None)):
        jax.make_jaxpr(lambda: 0)()
        traced = len(uses)
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.device_put(np.zeros(1), jax.local_devices()[0])
    return 0 < traced < len(uses)


def forbid_jax(on_use: Callable[[], NoReturn]) -> None:
    """Have `on_use` called in place of any computation or transfer, where no `except` can catch it."""
    # The settings are for the user's threads, and the context overrides any that this thread is in.
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_no_execution", True)
    jax.config.update("jax_transfer_guard", "disallow_explicit")
    _held.enter_context(_reporting(on_use))


def is_refusal(error: BaseException) -> bool:
    """Whether JAX refused to run a program compiled ahead of time, which doesn't start by tracing."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    module = frames[-1].f_globals.get("__name__", "") if frames else ""
    return type(error) is RuntimeError and module.partition(".")[0] == jax.__name__
