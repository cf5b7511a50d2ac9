"""JAX in a fork. Its threads don't survive one, so any computation there would wait for ever."""

import contextlib
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

import jax

from native._core.eager import is_finding_shapes

_COMPILE_EVENTS = "/jax/core/compile/"
_held = contextlib.ExitStack()


def has_jax_started() -> bool:
    """Whether a backend exists. JAX has no call for this, but refuses to change the devices once one does."""
    count = jax.config.values["jax_num_cpu_devices"]
    try:
        jax.config.update("jax_num_cpu_devices", abs(count) + 1)
    except RuntimeError:
        return True
    jax.config.update("jax_num_cpu_devices", count)
    return False


def finish_computing() -> None:
    """Wait for the arrays on the CPU, so that a fork can read those that the dataset holds."""
    if has_jax_started():
        # There may be no CPU backend. An array's own error is for whoever reads it.
        with contextlib.suppress(RuntimeError):
            for array in jax.live_arrays("cpu"):
                with contextlib.suppress(RuntimeError):
                    array.block_until_ready()


def forbid_jax(on_use: Callable[[], NoReturn]) -> None:
    """Have `on_use` called in place of any computation or transfer, where no `except` can catch it."""

    def on_event(event: str, value: Any, **details: Any) -> None:
        if event.startswith(_COMPILE_EVENTS) and not is_finding_shapes():
            on_use()

    # With execution forbidden, no function is found in JAX's caches, so every call starts by tracing.
    jax.monitoring.register_scalar_listener(on_event)
    # A forbidden transfer is refused in C++, and making the error is the first Python that runs.
    jax.errors.JaxRuntimeError.__init__ = lambda *_: on_use()
    # The settings are for the user's threads, and the contexts override any that this thread is in.
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_no_execution", True)
    jax.config.update("jax_transfer_guard", "disallow_explicit")
    _held.enter_context(jax.no_execution())
    _held.enter_context(jax.transfer_guard("disallow_explicit"))


def is_refusal(error: BaseException) -> bool:
    """Whether JAX refused to run a program compiled ahead of time, which doesn't start by tracing."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    module = frames[-1].f_globals.get("__name__", "") if frames else ""
    return type(error) is RuntimeError and module.partition(".")[0] == jax.__name__
