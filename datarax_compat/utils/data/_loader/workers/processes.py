"""Starting a process: as a fork that inherits everything, or as a new interpreter that is told the rest."""

import contextlib
import gc
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
import types
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

import jax

from datarax_compat import distributed
from datarax_compat._real_torch import torch_module
from datarax_compat._tensor import forms
from datarax_compat.utils.data._loader.workers import jax_guard

_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CHANGE_VALUES = (
    *("jax_enable_x64", "jax_default_matmul_precision"),
    *("jax_default_prng_impl", "jax_threefry_partitionable", "jax_random_seed_offset"),
)
_HAS_MASKS = hasattr(signal, "pthread_sigmask")


def start_method_of(context: Any) -> str:
    """The start method for a loader's `multiprocessing_context`."""
    if context is None:
        # The program's default isn't followed: it is there for CUDA, which workers don't use.
        return "fork" if sys.platform == "linux" and hasattr(os, "fork") else "spawn"
    return context if isinstance(context, str) else context.get_start_method()


def start(method: str, target: Callable[..., None], *arguments: Any) -> BaseProcess:
    """A running process, whose `target` should begin by calling `settle_in`."""
    process = multiprocessing.get_context(method).Process(  # type: ignore[attr-defined]
        target=target, args=arguments, daemon=False
    )
    with _interrupts_held(), _allowed_children(), _forking() if method == "fork" else _script_hidden():
        process.start()
    return process


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """The child inherits the mask, so Ctrl-C can't reach it before it is ready to ignore that."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT}) if _HAS_MASKS else None
    try:
        yield
    finally:
        if before is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def _allowed_children() -> Iterator[None]:
    """A daemon may have no children, lest they be orphaned. Ours end by themselves when their parent does."""
    current = multiprocessing.current_process()
    if was_daemon := current.daemon:
        current.daemon = False
    try:
        yield
    finally:
        if was_daemon:
            current.daemon = True


@contextlib.contextmanager
def _forking() -> Iterator[None]:
    global _collected
    _collected = gc.isenabled()
    # The child mustn't collect before it has frozen what it inherits.
    gc.disable()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"os\.fork\(\) was called", RuntimeWarning)
            warnings.filterwarnings("ignore", r"This process .* is multi-threaded", DeprecationWarning)
            yield
    finally:
        if _collected:
            gc.enable()


_collected = True


@contextlib.contextmanager
def _script_hidden() -> Iterator[None]:
    """multiprocessing would run the script again in the child. Its classes go there by value instead."""
    script = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


def settle_in(forked: bool) -> None:
    """What every child does first."""
    if forked:
        # A collection would free inherited device buffers, and write to, and so copy, every page.
        gc.freeze()
        if _collected:
            gc.enable()
        signal.set_wakeup_fd(-1)
    # Ctrl-C goes to the whole job, and the main process then ends its workers quietly.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    if _HAS_MASKS:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()


def _end_with_parent(first_parent: int) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    # A later fork of the parent may hold the sentinel open, so the pid is watched too.
    while not multiprocessing.connection.wait([parent.sentinel], 1) and os.getppid() == first_parent:
        pass
    os._exit(1)


class Inheritance(NamedTuple):
    """What a fork inherits and data code relies on, beyond what multiprocessing gives a spawned process."""

    environment: dict[str, str]
    jax_options: dict[str, Any]
    retype: Any
    """What `tv_tensors.set_return_type` has set."""
    jax_rank: tuple[int, int] | None
    torch_rank: tuple[int, int] | None

    @classmethod
    def read(cls) -> "Inheritance":
        # A worker that opened an accelerator would take 500 MB of it.
        hidden = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}
        in_jax = jax.distributed.is_initialized() or jax_guard.has_jax_started()
        theirs = torch_module("torch.distributed")
        in_torch = theirs is not None and theirs.is_available() and theirs.is_initialized()
        return cls(
            {**dict.fromkeys(_ONE_THREAD, "1"), **os.environ, **hidden},
            {name: value for name, value in jax.config.values.items() if name in _CHANGE_VALUES},
            forms.retype,
            (jax.process_index(), jax.process_count()) if in_jax else None,
            (distributed.get_rank(), distributed.get_world_size()) if in_torch else None,
        )

    def apply(self) -> None:
        os.environ.clear()
        os.environ.update(self.environment)
        forms.retype = self.retype
        for name, value in (self.jax_options | {"jax_platforms": "cpu"}).items():
            jax.config.update(name, value)
        # This process is in no job, and a dataset that took it for rank 0 of 1 would read every rank's share.
        if self.jax_rank not in (None, (0, 1)):
            _answer(jax, ("process_index", "process_count"), self.jax_rank)
        if self.torch_rank is not None:
            __import__("torch.distributed")
            names = "get_rank", "get_world_size", "is_initialized"
            _answer(torch_module("torch.distributed"), names, (*self.torch_rank, True))


def _answer(module: Any, names: tuple[str, ...], values: Any) -> None:
    for name, value in zip(names, values, strict=True):
        setattr(module, name, lambda *_, value=value, **__: value)
