"""On a GPU: check parity, time the loaders, time a training step's wait, and go from one core to all."""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.loaders import data, report
from benchmarks.loaders.process import CORES, Side

_CHECKED = "photo-train", "photo-eval", "photo-trivial", "photo-simclr", "small-basic", "small-randaugment"
_SIDES = "ours", "torch_to_device", "torchvision_on_device"
# JAX would otherwise take most of the GPU's memory, and leave too little for torch.
_SHARING = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def jax_device() -> str:
    """Asked in another process, so that this one holds no device."""
    code = "import jax; print(jax.devices()[0].device_kind)"
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def parity(folder: Path) -> dict[str, float]:
    errors = {}
    for name in _CHECKED:
        with Side("ours", name, folder, **_SHARING) as side:
            side.ask("build", CORES)
            errors[name] = side.ask("replay", None)
    return errors


def speed(folder: Path, cores: int, epochs: int) -> list[str]:
    """A row of the table: each side's photos a second, and the share of time that its training loop waits."""
    with contextlib.ExitStack() as stack:
        sides = [
            stack.enter_context(Side(side, "photo-train", folder, "", cores, **_SHARING)) for side in _SIDES
        ]
        for side in sides:
            side.ask("build", cores)
            side.ask("epoch", None)
        rounds = [[side.ask("epoch", None)["rate"] for side in sides] for _ in range(epochs)]
        rates = [statistics.median(each) for each in zip(*rounds, strict=True)]
        waits = [side.ask("train", None) for side in sides]
    return [str(cores), *(f"{rate:,.0f} ({wait:.0%})" for rate, wait in zip(rates, waits, strict=True))]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.loaders.gpu", description=__doc__)
    data.add_arguments(parser)
    parser.add_argument("--epochs", type=int, default=3, help="timed epochs for each side")
    parser.add_argument("--cpu", action="store_true", help="run even though JAX has no accelerator")
    options = parser.parse_args()
    if (device := jax_device()) == "cpu" and not options.cpu:
        raise SystemExit("JAX finds no accelerator. Install its build for your GPU, or pass --cpu.")
    print(f"{device}; {report.machine()}\n", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        data.make(folder := Path(temporary), _CHECKED, options.photos, options.scale)
        errors = parity(folder)
        rows = [[name, f"{error:.3f}"] for name, error in errors.items()]
        print(report.table(["workload", "mean error, levels"], rows), flush=True)
        report.require_parity(errors)
        counts = sorted({CORES, *(2**power for power in range(CORES.bit_length()))})
        rows = [speed(folder, cores, options.epochs) for cores in counts]
    print(
        "\nphoto-train in photos a second, with the share of a training loop's time that is spent waiting:\n"
    )
    print(report.table(["cores", *_SIDES], rows))


if __name__ == "__main__":
    main()
