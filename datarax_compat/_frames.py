"""Finding the user's line on the stack, for warnings."""

import sys
from types import FrameType

_NOT_THE_USERS = frozenset({"datarax_compat", "native", "jax", "jaxlib", "flax", "contextlib", "numpy"})


def _users_frame() -> tuple[FrameType, int]:
    frame, level = sys._getframe(2), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USERS:
        frame, level = frame.f_back, level + 1
    return frame, level


def users_stacklevel() -> int:
    """The `stacklevel` with which the caller's warning names the user's line."""
    return _users_frame()[1]


def users_line() -> str:
    """The file and line of the innermost code of the user's that is running."""
    frame = _users_frame()[0]
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
