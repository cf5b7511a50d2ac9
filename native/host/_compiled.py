"""Getting the compiled kernels without making anything wait for them.

The first use starts a thread. It has another process compile the kernels, unless their file is already on
disk, then loads the file and checks the kernels against Pillow. Until then `current()` is None, and callers
use Pillow, which gives the same pixels.
"""

import contextlib
import ctypes
import hashlib
import importlib.util
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from native.host import _kernel_folder
from native.host._calls import Kernels
from native.host._disk import take_lock
from native.host._kernels import build
from native.host._kernels.jobs import ENTRIES
from native.host._self_check import colours_like_pillow, decodes_like_pillow, resizes_like_pillow
from native.host._threads import task

_SWITCH = "DATARAX_COMPAT_KERNELS"
_SOURCES = Path(build.__file__).parent
_DIGEST = 32
_POLL_SECONDS = 0.2


class _Loader:
    """Gets the kernels on a thread, so that no batch waits for them."""

    def __init__(self) -> None:
        self.kernels: Kernels | None = None
        self.failure: str | None = None
        self.reset()

    def reset(self) -> None:
        """Forget the thread, which a fork does not copy."""
        self.started, self.finished = threading.Lock(), threading.Event()

    def start(self) -> None:
        if self.kernels is None and self.failure is None and self.started.acquire(blocking=False):
            # Python refuses new threads as it shuts down.
            try:
                threading.Thread(target=self._run, name="datarax-kernels", daemon=True).start()
            except RuntimeError as error:
                self.failure = str(error)

    def _run(self) -> None:
        try:
            self.kernels = self._prepare()
        except Exception as error:
            # Whatever went wrong, Pillow still does the work, and `kernel_status` says why.
            self.failure = str(error) or type(error).__name__
        finally:
            self.finished.set()

    def _prepare(self) -> Kernels:
        if os.environ.get(_SWITCH) == "0":
            raise RuntimeError(f"{_SWITCH} is 0")
        with task():
            if importlib.util.find_spec("numba") is None:
                raise RuntimeError("Numba is not installed")
            path = _object_file()
        while (code := _read_checked(path)) is None:
            self._compile(path)
        with task():
            kernels = _link(code)
            if not resizes_like_pillow(kernels):
                raise RuntimeError("this Pillow resizes differently from the kernels")
            kernels.decodes = decodes_like_pillow(kernels)
            kernels.colours = colours_like_pillow(kernels)
        return kernels

    def _compile(self, path: Path) -> None:
        """Compile, or wait a moment for another process that is compiling."""
        if not sys.executable or getattr(sys, "frozen", False):
            raise RuntimeError("there is no Python interpreter to compile them with")
        search = os.pathsep.join([str(_SOURCES.parent), *filter(None, map(str, sys.path))])
        with contextlib.ExitStack() as stack:
            with task(), contextlib.ExitStack() as own:
                lock = subprocess.DEVNULL
                try:
                    own.callback(os.close, lock := take_lock(f"{path}.lock", 0))
                except TimeoutError:
                    # After the task, so that it holds up no fork.
                    stack.callback(time.sleep, _POLL_SECONDS)
                    return
                except OSError:
                    # The file system has no locks. Two builds at once only waste time.
                    pass
                if path.exists():
                    return
                log = stack.enter_context(tempfile.TemporaryFile())
                # In a session of its own it outlives a short run, so that the next run finds the file.
                # It holds the lock until it ends.
                compiler = subprocess.Popen(
                    [sys.executable, "-P", "-m", f"{_SOURCES.name}.build", path],
                    stdin=lock,
                    stdout=log,
                    stderr=log,
                    env={**os.environ, "PYTHONPATH": search},
                    start_new_session=True,
                    umask=0o022,
                )
            status = compiler.wait()
            log.seek(0)
            last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
        # A program that ignores SIGCHLD is told that every child succeeded.
        if (status or last_line) and not path.exists():
            raise RuntimeError(f"compiling them failed with {last_line or f'exit status {status}'}")


def _object_file() -> Path:
    """Where the kernels for these sources, this LLVM and this processor are, or are to be written."""
    import llvmlite  # type: ignore[import-untyped]

    sources = [path.read_bytes() for path in sorted(_SOURCES.glob("*.py"))]
    facts = sources, llvmlite.__version__, build.processor(), os.environ.get("NUMBA_BOUNDSCHECK")
    return _kernel_folder.path_for(f"kernels-{hashlib.sha256(repr(facts).encode()).hexdigest()[:24]}.o")


def _read_checked(path: Path) -> bytes | None:
    with task():
        if (content := _kernel_folder.read(path)) is None:
            return None
        if hashlib.sha256(content[_DIGEST:]).digest() == content[:_DIGEST]:
            return content[_DIGEST:]
    path.unlink(missing_ok=True)
    return None


def _link(code: bytes) -> Kernels:
    from llvmlite import binding as llvm

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), build.target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    functions: dict[str, Any] = {}
    for name, count in ENTRIES.items():
        # ctypes releases the GIL around each call.
        signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * count)
        functions[name] = signature(engine.get_function_address(build.PREFIX + name))
    # Threads may be inside the code until the process ends, so it is never freed.
    engine.detach()
    return Kernels(functions)


_loader = _Loader()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _loader.reset())


def current() -> Kernels | None:
    """The kernels, if they are ready. The first call starts to get them."""
    if _loader.kernels is None:
        _loader.start()
    return _loader.kernels


def kernels_ready() -> bool:
    """Whether the compiled kernels are in use. It never waits."""
    return current() is not None


def kernel_status() -> str:
    """What decodes and resizes, and why, in words."""
    if (kernels := current()) is None:
        if _loader.failure is None:
            return "Pillow, until the compiled kernels are ready"
        return f"Pillow, without the compiled kernels, as {_loader.failure}"
    if not kernels.decodes:
        return "the compiled resize, and Pillow's JPEG decoder, which differs from libjpeg-turbo's"
    return "the compiled kernels"


def warm_up(wait: bool = True) -> bool:
    """Wait until the compiled decoding and resizing kernels are ready, and return whether they are.

    Nothing needs this: Pillow gives the same pixels meanwhile. Call it before a benchmark, or while building
    a container, so that the kernels are compiled and on disk. It returns False if they can't be used, as when
    Numba won't import. With `wait=False` it only starts to get them, in the background.
    """
    if wait and current() is None and _loader.failure is None:
        _loader.finished.wait()
    return kernels_ready()
