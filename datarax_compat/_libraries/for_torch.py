"""The adapter with which torch's own DataLoader collates this package's tensors."""

from collections.abc import Sequence
from typing import Any

from datarax_compat._tensor import OwnTensor
from datarax_compat._tensor.bridge import to_torch
from datarax_compat._tensor.joining import stack


def add_collation(collate: Any) -> None:
    collate.default_collate_fn_map[OwnTensor] = _collate


def _collate(batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    return to_torch(stack(list(batch)))
