"""Failures that end a command with a message, and no traceback of ours."""

import contextlib
import importlib.util
import traceback
from collections.abc import Iterator
from pathlib import Path

_OURS = Path(__file__).parents[1]
_PLUMBING = (str(_OURS / "_cli"), str(_OURS / "preview"), "<frozen", "<string>", contextlib.__file__)


class CommandError(Exception):
    """An error that ends a command. Its message gives the cause and the fix."""


def require(module: str, command: str, install: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise CommandError(f"{command} needs {module}, which isn't installed. Run: {install}")


def require_folder_of(output: Path) -> None:
    """Called first, so that a slip in the name doesn't cost a whole run."""
    if output.is_dir() or not output.absolute().parent.is_dir():
        raise CommandError(f"Can't write {output}. Name a file in a folder that exists.")


@contextlib.contextmanager
def reporting_user_errors(what: str) -> Iterator[None]:
    """Turn whatever the user's code raises into an error that shows their part of the traceback."""
    try:
        yield
    except CommandError:
        raise
    except (Exception, SystemExit) as error:
        trace = traceback.TracebackException.from_exception(error)
        trace.stack[:] = [frame for frame in trace.stack if not frame.filename.startswith(_PLUMBING)]
        raise CommandError(f"{what} failed:\n{''.join(trace.format()).rstrip()}") from error
