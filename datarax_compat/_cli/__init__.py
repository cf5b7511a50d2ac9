"""The `datarax-compat` command."""

import argparse
import importlib
import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from datarax_compat._cli.errors import CommandError, require

_TARGET = (
    "a script, which is run up to the first loader that it iterates. Its own arguments go last, after --. "
    "Or give NAME: {}, a function that returns one, or any expression in the file's names, such as "
    "'data.py:loaders(\"photos\", 64)[0]'"
)


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status is 0 for success, 1 for a mismatch or a file that was left, and 2 for an error."""
    options = _options(list(sys.argv[1:] if argv is None else argv))
    command = options.pop("command")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A diff may hold letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        require("libcst", command, 'pip install ".[cli]" (in your clone of datarax-compat)')
        return importlib.import_module(f"{__name__}.{command}").run(**options)
    except BrokenPipeError:
        return 141
    except (CommandError, OSError) as error:
        sys.stdout.flush()
        print(f"datarax-compat {command}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _options(argv: list[str]) -> dict[str, Any]:
    parser = _parser()
    if argv[:1] not in (["check"], ["preview"]):
        return vars(parser.parse_args(argv))
    # A -- that comes before the file only ends the options, as it does for any command.
    own = (at for at, text in enumerate(argv) if argv[at - 1] not in ("--keep", "--move", "--project"))
    file = next((at for at in own if ".py" in argv[at] and not argv[at].startswith("--")), 0)
    end = argv.index("--", file) if "--" in argv[file:] else len(argv)
    options, unknown = parser.parse_known_args(argv[:end])
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}. The script's own go after --.")
    return vars(options) | {"arguments": argv[end + 1 :]}


def _within(kind: type, low: int, high: float = float("inf")) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low <= (value := kind(text)) < high:
            limit = f" and below {high}" if high < float("inf") else ""
            raise argparse.ArgumentTypeError(f"must be at least {low}{limit}, but got {text}")
        return value

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="datarax-compat", description="Port torch's data code to JAX, prove the port, and look at it."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> Callable[..., Any]:
        add = commands.add_parser(name, help=summary, description=summary).add_argument
        mark: dict[str, Any] = {"action": "append", "default": [], "metavar": "PATH[:NAME]"}
        add("--move", **mark, help="port this folder, file, class or function, as it is data code")
        add("--keep", **mark, help="leave this folder, file, class or function on torch")
        return add

    add = command("migrate", "Rewrite the imports of data code, and list what is left to do.")
    add("paths", nargs="+", type=Path, metavar="PATH", help="a .py file, a notebook, or a folder of them")
    add("--write", action="store_true", help="change the files; without it, only print the diff")

    seed = {"type": _within(int, 0, 2**32), "default": 0, "help": "for every generator (default: 0)"}
    loader = {"type": _within(int, 1), "metavar": "N", "help": "a script's Nth loader (default: 1)"}
    project = {
        "type": Path,
        "action": "append",
        "metavar": "PATH",
        "help": "what you give migrate, once for each path (default: the current folder)",
    }
    add = command("check", "Run an unported loader under torch and under this package, and compare them.")
    add("target", metavar="FILE.py[:NAME]", help=_TARGET.format("a DataLoader"))
    add("--project", **project)
    add("--loader", **loader)
    add("--batches", type=_within(int, 1), default=3, help="how many to compare (default: 3)")
    add("--seed", **seed)
    add(
        "--seconds", type=_within(float, 0), default=3, help="to time each side; 0 for no timing (default: 3)"
    )
    add("--report", type=Path, metavar="FILE.html", help="write a page with the images side by side")

    add = command("preview", "Save a picture of what each step of a chain does to a few samples.")
    add("target", metavar="FILE.py[:NAME]", help=_TARGET.format("a loader, a dataset or a transform"))
    add("--project", **project)
    add("--loader", **loader)
    add("--images", nargs="+", type=Path, metavar="IMAGE", help="the inputs for a transform")
    add("--count", type=_within(int, 1), help="how many samples (default: 4, or one for each image)")
    add("--seed", **seed)
    add("-o", "--output", type=Path, default=Path("preview.png"), help="the picture (default: preview.png)")
    return parser
