"""Split any pytree into batches, put it back together, and scan or map over it a batch at a time."""

from native._batching._arrays import (
    pytree_add_first_axis,
    pytree_concatenate_each_leaf,
    pytree_dynamic_slice_in_dim,
    pytree_dynamic_slice_in_dim__oob_set_nan,
    pytree_dynamic_slice_in_dim__vmapped,
    pytree_dynamic_slice_in_dim__vmapped__oob_set_nan,
    pytree_pad,
    pytree_squeeze_first_axis,
    pytree_sub_index_each_leaf,
)
from native._batching._dynamic import DynamicVMapFlexibleLength, scan_batched_dynamic_padded
from native._batching._remainder import BatchRemainderStrategy, PaddedBatch
from native._batching._scan import scan_batched
from native._batching._shapes import (
    pytree_get_shape_at_axis_equal,
    pytree_get_shape_first_axis_equal,
    pytree_get_shape_first_n_equal,
    pytree_get_shape_last_axis_equal,
    pytree_get_shape_last_n_equal,
)
from native._batching._split import (
    pytree_combine_batches,
    pytree_split_in_batches,
    pytree_split_in_batches_with_remainder,
)
from native._batching._vmap import vmap_batched, vmap_batched_scan

__all__ = [
    "BatchRemainderStrategy",
    "DynamicVMapFlexibleLength",
    "PaddedBatch",
    "pytree_add_first_axis",
    "pytree_combine_batches",
    "pytree_concatenate_each_leaf",
    "pytree_dynamic_slice_in_dim",
    "pytree_dynamic_slice_in_dim__oob_set_nan",
    "pytree_dynamic_slice_in_dim__vmapped",
    "pytree_dynamic_slice_in_dim__vmapped__oob_set_nan",
    "pytree_get_shape_at_axis_equal",
    "pytree_get_shape_first_axis_equal",
    "pytree_get_shape_first_n_equal",
    "pytree_get_shape_last_axis_equal",
    "pytree_get_shape_last_n_equal",
    "pytree_pad",
    "pytree_split_in_batches",
    "pytree_split_in_batches_with_remainder",
    "pytree_squeeze_first_axis",
    "pytree_sub_index_each_leaf",
    "scan_batched",
    "scan_batched_dynamic_padded",
    "vmap_batched",
    "vmap_batched_scan",
]
