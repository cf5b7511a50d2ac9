import io

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torchvision.utils as reference

from datarax_compat import Tensor, utils


def values(*shape):
    return np.random.default_rng(0).normal(0.5, 0.5, shape).astype(np.float32)


CASES = [
    (values(10, 3, 5, 4), {}),
    (values(5, 1, 5, 4), {"nrow": 2, "padding": 3, "pad_value": 0.5}),
    (values(4, 4, 5, 4), {"nrow": 2, "padding": 0}),
    (values(5, 3, 5, 4), {"normalize": True}),
    (values(5, 3, 5, 4), {"normalize": True, "scale_each": True}),
    (values(5, 3, 5, 4), {"normalize": True, "value_range": (-0.1, 0.8)}),
    (np.ones((2, 3, 2, 2), np.float32), {"normalize": True}),
    (values(1, 3, 5, 4), {}),
    (values(1, 5, 4), {"normalize": True}),
    (values(5, 4), {}),
    (np.arange(48, dtype=np.uint8).reshape(4, 3, 2, 2), {"pad_value": 255.0}),
]


@pytest.mark.parametrize(("images", "options"), CASES)
def test_make_grid_equals_torchvisions(images, options):
    expected = reference.make_grid(torch.from_numpy(images), **options).numpy()
    before = images.copy()
    grid = utils.make_grid(Tensor._wrap(images), **options)
    assert type(grid) is Tensor
    np.testing.assert_array_equal(grid.numpy(), expected, strict=True)
    np.testing.assert_array_equal(images, before)
    traced = jax.jit(lambda batch: utils.make_grid(batch, **options))(images)
    # XLA may multiply by a reciprocal where torch divides.
    np.testing.assert_allclose(traced, expected, rtol=0, atol=2e-7, strict=True)


@pytest.mark.parametrize(
    ("wrap", "kind"), [(Tensor._wrap, Tensor), (jnp.asarray, jax.Array), (torch.tensor, Tensor)]
)
def test_a_list_gives_its_own_kind_of_array(wrap, kind):
    images = values(3, 1, 4, 4)
    grid = utils.make_grid([wrap(image) for image in images])
    assert isinstance(grid, kind)
    np.testing.assert_array_equal(grid, reference.make_grid(torch.from_numpy(images)).numpy())


@pytest.mark.parametrize("wrap", [Tensor._wrap, jnp.asarray])
@pytest.mark.parametrize(("images", "options"), CASES[:4])
def test_save_image_writes_torchvisions_file(tmp_path, wrap, images, options):
    reference.save_image(torch.from_numpy(images), tmp_path / "theirs.png", **options)
    utils.save_image(wrap(images), tmp_path / "ours.png", **options)
    utils.save_image(wrap(images), file := io.BytesIO(), "png", **options)
    assert (tmp_path / "ours.png").read_bytes() == file.getvalue() == (tmp_path / "theirs.png").read_bytes()


BYTES = np.zeros((2, 3, 4, 4), np.uint8)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m, t: m.make_grid(BYTES), TypeError, "tensor must be.*ndarray"),
        (lambda m, t: m.make_grid([t(BYTES[0]), 1]), TypeError, r"tensor\[1\]"),
        (lambda m, t: m.make_grid([]), RuntimeError, "empty"),
        (lambda m, t: m.make_grid([t(BYTES[0]), t(BYTES[0, :1])]), RuntimeError, r"\(1, 4, 4\).*\(3, 4, 4\)"),
        (lambda m, t: m.make_grid(t(BYTES), normalize=True), RuntimeError, "floats.*uint8"),
        (lambda m, t: m.make_grid(t(BYTES / 2), normalize=True, value_range=[0, 1]), TypeError, "tuple"),
        (lambda m, t: m.save_image(t(BYTES), io.BytesIO(), "png"), RuntimeError, "Divide it by 255"),
        (lambda m, t: m.save_image(t(values(8, 8, 3)), io.BytesIO(), "png"), TypeError, r"\(C, H, W\)"),
    ],
)
def test_refusals_have_torchvisions_type(call, error, message):
    with pytest.raises(error):
        call(reference, torch.from_numpy)
    with pytest.raises(error, match=message):
        call(utils, Tensor._wrap)


def test_a_row_needs_an_image():
    with pytest.raises(ValueError, match="nrow=0"):
        utils.make_grid(Tensor._wrap(BYTES), nrow=0)
