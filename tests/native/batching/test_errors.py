import jax
import numpy as np
import pytest

from native import (
    pytree_combine_batches,
    pytree_split_in_batches,
    pytree_split_in_batches_with_remainder,
    scan_batched,
    vmap_batched,
)

X = np.arange(7)
BATCHES = {"a": np.zeros((2, 3, 4), np.float32)}


def keep(carry, x):
    return carry, x


def scan(x, batch_size, strategy="ExtraLastBatch", key=None):
    return scan_batched(keep, x, batch_size, None, strategy, rng_key_sample_padding=key)


def vmap(x, batch_size):
    return vmap_batched(lambda element: element, x, batch_size)


every_entry = pytest.mark.parametrize(
    "call", [pytree_split_in_batches, pytree_split_in_batches_with_remainder, scan, vmap]
)
with_strategy = pytest.mark.parametrize("call", [pytree_split_in_batches_with_remainder, scan])


@every_entry
@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        ({"a": X, "b": X[:5]}, ValueError, r"x\['b'\] has shape \(5,\) and x\['a'\] has shape \(7,\)"),
        ({"a": X, "b": np.float32(1)}, ValueError, r"x\['b'\] has shape \(\).*leading axis"),
        ({"a": X, "b": 1.0}, TypeError, r"x\['b'\] is of type float"),
        ([1, 2, 3], TypeError, r"x\[0\] is of type int.*np.asarray"),
        ({}, ValueError, "x holds no arrays"),
    ],
)
def test_a_bad_leaf_is_named(call, x, error, message):
    with pytest.raises(error, match=message):
        call(x, 1)


@every_entry
@pytest.mark.parametrize(
    ("size", "error"), [(0, ValueError), (-1, ValueError), (2.0, TypeError), (True, TypeError)]
)
def test_a_batch_size_must_be_a_positive_int(call, size, error):
    with pytest.raises(error, match="batch_size must be"):
        call(X, size)


@every_entry
def test_a_traced_batch_size_points_to_static_argnames(call):
    with pytest.raises(TypeError, match="static_argnames"):
        jax.jit(call)(X, 7)


@pytest.mark.parametrize("batch_size", [3, 10])
def test_elements_left_over_are_an_error_without_a_strategy(batch_size):
    with pytest.raises(ValueError, match=r"7 elements.*pytree_split_in_batches_with_remainder"):
        pytree_split_in_batches(X, batch_size)
    with pytest.raises(ValueError, match=r"7 elements.*ExtraLastBatch"):
        pytree_split_in_batches_with_remainder(X, batch_size, "None")
    with pytest.raises(ValueError, match=r"7 elements.*ExtraLastBatch"):
        scan_batched(keep, X, batch_size)


@with_strategy
@pytest.mark.parametrize(
    ("strategy", "key", "error", "message"),
    [
        ("pad", None, ValueError, "batch_remainder_strategy is 'pad'.*'Pad'"),
        ("PadValidSampled", None, ValueError, "Pass rng_key"),
        ("PadValidSampled", 0, TypeError, "rng_key.* must be one key"),
        ("Pad", np.zeros(2, np.uint32), ValueError, "rng_key.* is only for"),
    ],
)
def test_strategy_and_key_are_checked_even_when_nothing_is_left_over(call, strategy, key, error, message):
    with pytest.raises(error, match=message):
        call(X, 7, strategy, key)


def test_both_spellings_at_once_are_refused():
    with pytest.raises(TypeError, match="Pass one"):
        scan_batched(keep, X, 7, batch_remainder_strategy="None", batch_remainder_stategy="Pad")


@pytest.mark.parametrize("call", [scan, vmap])
def test_numpy_values_that_jax_cannot_hold_are_refused(call):
    with pytest.raises(ValueError, match=r"x\['id'\].*jax_enable_x64"):
        call({"id": X + 2**40}, 3)
    with pytest.raises(TypeError, match=r"x\['name'\].*Encode"):
        call({"name": X.astype(str)}, 3)


@pytest.mark.parametrize("batch_size", [3, 7])
@pytest.mark.parametrize(
    ("fn", "error", "message"),
    [
        (lambda c, x: x, TypeError, r"must return \(carry, y\)"),
        (lambda c, x: (c, x, x, x), TypeError, "returned 4 values"),
        (lambda c, x: (c, {"loss": x.sum()}), ValueError, r"y\['loss'\] with shape \(\).*third place"),
        (lambda c, x: (c, x[:1]), ValueError, r"y with shape \(1,\)"),
        (lambda c, x: ((c, c), x), TypeError, "carry of structure.*fn_carry_init"),
        (lambda c, x: (x, c), TypeError, "carry with shape.*return the carry first"),
        (lambda x: x, TypeError, r"fn must accept \(carry, x\)"),
    ],
)
def test_a_fn_of_the_wrong_form_is_explained_at_any_length(fn, error, message, batch_size):
    with pytest.raises(error, match=message):
        scan_batched(fn, X, batch_size, 0, "ExtraLastBatch")


def test_a_fn_without_the_mask_arguments_is_told_their_names():
    with pytest.raises(TypeError, match="valid_x_mask, invalid_last_n_elements_in_x"):
        scan(X, 3, "PadAndExtraLastBatch")


def test_swapped_arguments_to_vmap_batched_are_explained():
    with pytest.raises(TypeError, match="Pass it before x"):
        vmap_batched(X, abs, 3)


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda c, x: (c, {"pairs": x[:, None] - x}), r"last batch's y\['pairs'\] .* \(1,\).* \(3,\)"),
        (lambda c, x: (c, None, {"rows": x}), r"last batch's summary\['rows'\] .* \(1,\).* \(3,\)"),
        (lambda c, x: (c, x) if len(x) == 3 else (c, x, 0), "summary for some batches"),
    ],
)
def test_an_output_that_changes_with_the_last_batch_is_named(fn, message):
    with pytest.raises(ValueError, match=message):
        scan_batched(fn, X, 3, None, "ExtraLastBatch")


@pytest.mark.parametrize(
    ("x", "rest", "message"),
    [
        (X, None, r"x has shape \(7,\).*\(batches, batch_size, ...\)"),
        ([np.zeros((2, 3)), np.zeros((3, 2))], None, r"x\[1\] has shape \(3, 2\)"),
        (BATCHES, 7, "7 of 6 rows"),
        (BATCHES, -1, "-1 of 6 rows"),
        (BATCHES, {"b": X}, "batch_remainder has the structure"),
        (BATCHES, {"a": np.zeros((1, 5), np.float32)}, r"batch_remainder\['a'\] .* shape \(5,\)"),
        (BATCHES, {"a": np.zeros((1, 4), np.uint8)}, r"batch_remainder\['a'\] holds uint8"),
    ],
)
def test_combining_parts_that_do_not_match_names_the_part(x, rest, message):
    with pytest.raises(ValueError, match=message):
        pytree_combine_batches(x, rest)
