"""The rest of Batchix's helpers and arguments."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import native
from tests.native.core.toys import assert_same

TREE = {"a": np.arange(12).reshape(3, 4), "b": np.ones((3, 2, 4), bool)}


def test_padding_repeats_the_last_element_and_its_count_survives_jit():
    for padded, count in (native.pytree_pad(TREE, 5), native.pytree_pad(TREE, pad_add_elements=2)):
        assert count == 2
        assert_same(padded, native.pytree_sub_index_each_leaf(TREE, np.array([0, 1, 2, 2, 2])))
    assert_same(native.pytree_pad(TREE, 3)[0], TREE)
    padded, count = jax.jit(lambda x: native.pytree_pad(x, 3))(jnp.array([7]))
    assert (padded.tolist(), isinstance(count, int), count) == ([7, 7, 7], True, 2)


def test_leaves_are_joined_and_gain_and_lose_an_axis():
    joined = native.pytree_concatenate_each_leaf([TREE, TREE], axis=-1)
    assert_same(joined, jax.tree.map(lambda leaf: np.concatenate([leaf, leaf], -1), TREE))
    one = native.pytree_add_first_axis(TREE)
    assert native.pytree_get_shape_first_n_equal(one, 2) == (1, 3)
    assert_same(native.pytree_squeeze_first_axis(one), TREE)


def test_the_shared_sizes_are_found():
    assert native.pytree_get_shape_first_axis_equal(TREE) == 3
    assert (
        native.pytree_get_shape_last_axis_equal(TREE) == native.pytree_get_shape_at_axis_equal(TREE, -1) == 4
    )
    assert native.pytree_get_shape_last_n_equal(TREE["b"], 2) == (2, 4)


@pytest.mark.parametrize(
    ("start", "moved", "inside"),
    [(1, 1, True), (2, 2, True), (3, 2, False), (-2, 2, True), (-1, 2, False), (-5, 0, False)],
)
def test_a_slice_past_an_end_is_moved_inside_or_is_nan(start, moved, inside):
    x = jnp.arange(4.0)
    assert_same(native.pytree_dynamic_slice_in_dim(x, start, 2), x[moved : moved + 2])
    marked = jax.jit(native.pytree_dynamic_slice_in_dim__oob_set_nan, static_argnums=2)(x, start, 2)
    assert_same(marked, x[moved : moved + 2] * (1 if inside else np.nan))


def test_each_element_has_its_own_start():
    x, starts = jnp.arange(12.0).reshape(3, 4), jnp.array([0, 2, 3])
    assert native.pytree_dynamic_slice_in_dim__vmapped(x, starts, 2).tolist() == [[0, 1], [6, 7], [10, 11]]
    marked = native.pytree_dynamic_slice_in_dim__vmapped__oob_set_nan(x.T, starts, 2, vmap_axis=1)
    np.testing.assert_array_equal(marked.T, [[0, 1], [6, 7], [np.nan] * 2])


def test_one_compile_serves_every_length_and_dtypes_are_kept():
    traces = []
    mapped = native.DynamicVMapFlexibleLength(lambda x: traces.append(1) or {"y": 2 * x, "odd": x % 2 > 0}, 4)
    for length in (1, 4, 9, 0):
        x = np.arange(length, dtype=np.int32)
        assert_same(mapped(x), {"y": 2 * x, "odd": x % 2 > 0})
    assert len(traces) == 1


def test_a_python_scan_carries_the_padding_and_drops_it_from_the_result():
    total, y = native.scan_batched_dynamic_padded(lambda c, x: (c + x.sum(), -x), np.arange(5), 3, 0)
    assert (total, y.tolist()) == (14, [0, -1, -2, -3, -4])


@pytest.mark.parametrize("strategy", ["ExtraLastBatch", "PadAndExtraLastBatch"])
@pytest.mark.parametrize(("length", "total"), [(5, 6), (4, 6), (1, 0)])
def test_an_extra_last_batch_can_leave_the_carry_alone(strategy, length, total):
    carry, y = native.scan_batched(
        lambda c, x, *_: (c + x.sum(), x), jnp.arange(length), 2, 0, strategy, False
    )
    assert (carry, y.tolist()) == (total, list(range(length)))


@pytest.mark.parametrize(
    "fn",
    [
        lambda c, x, invalid_last_n_elements_in_x, valid_x_mask: (c + x[valid_x_mask].sum(), None),
        lambda c, x, *, valid_x_mask, **_: (c + x[valid_x_mask].sum(), None),
        lambda c, x, mask, count: (c + x[mask].sum(), None),
    ],
)
def test_the_mask_goes_by_name_where_the_function_has_batchixs_names(fn):
    assert native.scan_batched(fn, jnp.arange(5), 3, 0, "PadAndExtraLastBatch")[0] == 10


def test_several_arguments_are_mapped_under_batchixs_name():
    x, options = jnp.arange(5), {"batch_axis_needs_to_be_dividable_by_batch_size": False}
    assert_same(native.vmap_batched_scan(jnp.multiply, (x, x), 2, **options), x * x)
    assert_same(native.vmap_batched_scan(jnp.negative, (x,), 8), -x)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: native.pytree_pad(TREE), TypeError, "one of pad_to_size"),
        (lambda: native.pytree_pad(TREE, 2), ValueError, "3 elements.*padded to 2"),
        (lambda: native.pytree_pad(np.zeros(0), 2), ValueError, "empty"),
        (lambda: native.pytree_squeeze_first_axis(TREE), ValueError, "has 3"),
        (lambda: native.pytree_concatenate_each_leaf(TREE), TypeError, "list"),
        (
            lambda: native.pytree_get_shape_first_n_equal(TREE, 2, "Batch"),
            ValueError,
            r"Batch: x\['b'\].*axis 1",
        ),
        (lambda: native.pytree_get_shape_at_axis_equal(TREE, 2), ValueError, r"x\['a'\].*no axis 2"),
        (lambda: native.pytree_split_in_batches(TREE, 1, num_batches=2), ValueError, "num_batches is 2"),
        (lambda: native.vmap_batched_scan(abs, (TREE["a"],), 2), ValueError, "leaves 1 over"),
        (lambda: native.vmap_batched_scan(abs, TREE["a"], 3), TypeError, r"\(x,\)"),
        (lambda: native.scan_batched(max, TREE, 2, 0, "Pad", False), ValueError, "change_carry=False"),
        (lambda: native.scan_batched_dynamic_padded(lambda c, x: (c, x, 1), TREE, 2), TypeError, "summary"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
