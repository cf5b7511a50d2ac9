"""Running a process that leaves nothing behind, however it ends."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

_REPOSITORY = Path(__file__).parents[2]
_PATIENCE = 280


def run_alone(arguments, **variables):
    """Run Python in a process group of its own, which is killed once it succeeds, fails or hangs."""
    # A proxy would take the traffic off loopback.
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment |= {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "", "PYTHONPATH": str(_REPOSITORY), **variables}
    # A pipe would stay open for as long as any child lives.
    with tempfile.TemporaryFile("a+", errors="replace") as log:
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=_REPOSITORY,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_PATIENCE)
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(0)
        assert process.returncode == 0, f"The exit code is {process.returncode}.\n{log.read()[-20000:]}"
