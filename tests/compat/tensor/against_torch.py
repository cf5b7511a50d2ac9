"""Run one line of torch code under both libraries, and compare everything that a caller can observe."""

import ast
import warnings

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import datarax_compat

_rng = np.random.default_rng(0)
ARRAYS = {
    "x": _rng.normal(size=(2, 3, 4)).astype(np.float32),
    "m": _rng.normal(size=(3, 4)).astype(np.float32),
    "v": np.array([0.5, -1.5, 2.5, 0.0], np.float32),
    "d": _rng.uniform(0.1, 1, 4),
    "h": np.array([1.5, -2, 0.25, 8], np.float16),
    "u": _rng.integers(0, 256, (3, 4), np.uint8),
    "i": np.array([[3, -1, 4, 1], [5, -9, 2, 6], [5, 3, 5, 0]]),
    "j": np.array([7, -2, 3, 1], np.int32),
    "k": np.array([2, 0, 1, 2]),
    "b": np.array([[True, False, True, True], [False, False, True, False], [True, False, True, False]]),
    "s": np.array(2.5, np.float64),
    "n": np.array(2),
    "e": np.zeros((0, 4), np.float32),
}


def cases(text):
    """Parametrize `code` over the lines of `text`."""
    return pytest.mark.parametrize("code", [line.strip() for line in text.strip().splitlines()])


def run(library, code):
    """The value of the line's last expression, and the inputs as the line left them."""
    arrays = {name: array.copy() for name, array in ARRAYS.items()}
    names = {name: library.from_numpy(array) for name, array in arrays.items()}
    names |= {"torch": library, "nn": library.nn, "F": library.nn.functional, "np": np}
    *steps, last = ast.parse(code).body
    library.manual_seed(11)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore" if library is torch else "error")
        exec(compile(ast.Module(steps, []), code, "exec"), names)
        return eval(compile(ast.Expression(last.value), code, "eval"), names), arrays


def assert_same(code, exact=False):
    """Values, dtypes, shapes, shared memory, side effects and the generator's state all match."""
    expected, their_inputs = run(torch, code)
    actual, our_inputs = run(datarax_compat, code)
    _compare(actual, expected, our_inputs, their_inputs, exact)
    for name in ARRAYS:
        _compare_arrays(our_inputs[name], their_inputs[name], exact)
    assert datarax_compat.get_rng_state().numpy().tobytes() == torch.get_rng_state().numpy().tobytes()


def assert_refused_alike(code):
    with pytest.raises(Exception, match=r".") as expected:
        run(torch, code)
    assert expected.type not in (NameError, SyntaxError, AttributeError)
    with pytest.raises(expected.type):
        run(datarax_compat, code)


def _compare(actual, expected, our_inputs, their_inputs, exact):
    if isinstance(expected, torch.Tensor):
        assert type(actual) is datarax_compat.Tensor
        ours, theirs = actual.numpy(), _values(expected)
        _compare_arrays(ours, theirs, exact)
        assert _sharing(ours, our_inputs) == _sharing(theirs, their_inputs)
        # Otherwise a later .view() would work in torch and fail here.
        assert actual.is_contiguous() or not expected.is_contiguous()
    elif isinstance(expected, tuple | list):
        assert isinstance(actual, list if isinstance(expected, list) else tuple)
        for ours, theirs in zip(actual, expected, strict=True):
            _compare(ours, theirs, our_inputs, their_inputs, exact)
    else:
        assert type(actual) is type(expected)
        np.testing.assert_equal(actual, expected)


def _compare_arrays(ours, theirs, exact):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if exact or ours.dtype.kind != "f":
        np.testing.assert_array_equal(ours, theirs)
    else:
        tolerance = 4 * np.finfo(ours.dtype).eps
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def _sharing(array, inputs):
    return {name for name, other in inputs.items() if np.shares_memory(array, other)}


def _values(tensor):
    """A torch tensor's memory as an array. NumPy's bfloat16 is JAX's."""
    is_brain_float = tensor.dtype == torch.bfloat16
    return tensor.view(torch.int16).numpy().view(jnp.bfloat16) if is_brain_float else tensor.numpy(force=True)
