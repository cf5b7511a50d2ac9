"""The part of `torch.jit` with which transforms allow for TorchScript. Nothing here is ever scripted."""

import typing as _typing

from datarax_compat._tensor.missing import missing as _missing

__all__ = ["is_scripting", "unused"]

_Function = _typing.TypeVar("_Function")


def is_scripting() -> bool:
    """False, as it is in torch outside of TorchScript."""
    return False


def unused(fn: _Function) -> _Function:
    """The function itself. The mark means something only to TorchScript."""
    return fn


if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any:
        raise _missing(__name__, name)
