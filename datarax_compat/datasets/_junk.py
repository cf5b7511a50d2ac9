"""Files and folders that tools leave among a dataset's images."""

import contextlib
import contextvars
import warnings
from collections.abc import Iterator

from datarax_compat._frames import users_stacklevel
from native.host import is_junk_folder as is_junk_folder

FILE_PREFIX = "._"
"""macOS keeps the metadata of `x.jpg` in `._x.jpg` on foreign disks and in archives."""

_skipped: contextvars.ContextVar[list[str]] = contextvars.ContextVar("skipped")


@contextlib.contextmanager
def reporting_junk() -> Iterator[list[str]]:
    """Yields a list for skipped paths. Nested uses share it, and the outermost warns once."""
    paths = _skipped.get(None)
    if paths is not None:
        yield paths
        return
    paths = []
    token = _skipped.set(paths)
    try:
        yield paths
    finally:
        _skipped.reset(token)
    if paths:
        more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
        warnings.warn(
            f"Skipped what other programs left in the dataset: {', '.join(sorted(paths)[:3])}{more}. "
            "torchvision counts these as images or classes, so its indices and labels may differ. "
            "Delete them to silence this warning.",
            stacklevel=users_stacklevel(),
        )
