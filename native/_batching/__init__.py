"""Split any pytree into batches, put it back together, and scan or map over it a batch at a time."""

from native._batching._remainder import BatchRemainderStrategy, PaddedBatch
from native._batching._scan import scan_batched
from native._batching._split import (
    pytree_combine_batches,
    pytree_split_in_batches,
    pytree_split_in_batches_with_remainder,
)
from native._batching._vmap import vmap_batched

__all__ = [
    "BatchRemainderStrategy",
    "PaddedBatch",
    "pytree_combine_batches",
    "pytree_split_in_batches",
    "pytree_split_in_batches_with_remainder",
    "scan_batched",
    "vmap_batched",
]
