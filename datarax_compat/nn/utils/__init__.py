"""The part of `torch.nn.utils` that collate functions use."""

import typing as _typing

from datarax_compat._tensor.missing import missing as _missing
from datarax_compat.nn.utils import rnn

__all__ = ["rnn"]

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any:
        raise _missing(__name__, name)
