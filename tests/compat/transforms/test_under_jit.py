"""No draw is frozen into a compiled function, and a transform among operators acts as its native form."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torchvision.transforms.v2
from flax import nnx

import datarax_compat
import native
from datarax_compat import timm
from datarax_compat import transforms as T
from datarax_compat.timm.data.random_erasing import RandomErasing
from datarax_compat.transforms import v2
from datarax_compat.utils.data import DataLoader

IMAGES = np.random.default_rng(0).random((4, 6, 8, 3), np.float32)
BATCH = {"image": IMAGES, "mask": (IMAGES[..., 0] * 9).astype(np.int32)}
DRAWS = {
    "v1": T.RandomHorizontalFlip(),
    "v2": v2.RandomCrop(4),
    "noise": v2.functional.gaussian_noise,
    "MixUp": lambda x: v2.MixUp(num_classes=4)(x, jnp.arange(4)),
    "timm": lambda x: x + RandomErasing()(datarax_compat.ones(3, 6, 8)).sum().item(),
    "rand": lambda x: x + datarax_compat.rand(1).item(),
    "generator": lambda x: x + datarax_compat.rand(1, generator=datarax_compat.Generator()).item(),
}


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("trace", [jax.jit, lambda fn: lambda x: jax.vmap(fn)(x[None])])
def test_a_host_draw_while_jax_traces_is_an_error_that_gives_the_line_to_write(name, trace):
    with pytest.raises(RuntimeError, match=r"op = transform\.to_native\(\)"):
        trace(lambda x: DRAWS[name](x))(jnp.asarray(IMAGES.transpose(0, 3, 1, 2)))


def test_a_transform_that_draws_nothing_runs_under_jit():
    planes = IMAGES.transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(jax.jit(v2.CenterCrop(4).forward)(planes), planes[..., 1:5, 2:6])


@pytest.mark.parametrize(
    "call",
    [
        lambda: jax.jit(lambda op, batch: op(batch))(native.RandomCrop(4), BATCH),
        lambda: jax.jit(lambda op, batch: op(batch))(v2.RandomCrop(4).to_native(), BATCH),
        lambda: jax.jit(lambda batch: native.RandomCrop(4)(batch))(BATCH),
        lambda: jax.jit(lambda batch: v2.RandomCrop(4).to_native()(batch))(BATCH),
    ],
)
def test_a_keyless_operator_under_plain_jit_is_an_error(call):
    with pytest.raises(ValueError, match=r"op\(batch, key=key\)"):
        call()


def test_a_key_or_flaxs_jit_gives_new_draws():
    noise = native.NoiseOperator(1)
    keyless = nnx.jit(lambda op: op(BATCH)["image"].sum())
    keyed = jax.jit(lambda key: v2.RandomCrop(4).to_native()(BATCH, key=key)["image"].sum())
    assert keyless(noise) != keyless(noise)
    assert keyed(jax.random.key(0)) != keyed(jax.random.key(1))


def added(step):
    chain = native.dynamic_sequential()
    chain.add_operator(step)
    return chain


@pytest.mark.parametrize(
    "place",
    [
        lambda step: step,
        lambda step: native.dag({"only": step}, {"only": []}, "only"),
        lambda step: native.random_choice([step]),
        lambda step: native.RandomOrder([step]),
        added,
    ],
)
def test_a_transform_as_a_stage_a_node_or_a_child_moves_pixels_and_masks(place):
    batch = native.Pipeline(native.MemorySource(BATCH), [place(v2.RandomHorizontalFlip(1))], 4).step()
    for name, values in BATCH.items():
        np.testing.assert_array_equal(batch[name], values[:, :, ::-1])


def test_a_transform_with_no_native_form_is_refused_as_a_stage():
    with pytest.raises(TypeError, match="Can't trace Lambda"):
        native.Pipeline(native.MemorySource(BATCH), [T.Lambda(abs)], 4)


@pytest.mark.parametrize("transform", [v2.RandomHorizontalFlip(), timm.data.random_erasing.RandomErasing()])
def test_a_draw_under_jit_is_an_error_inside_a_loaders_function_too(transform):
    def collate(samples):
        return jax.jit(transform)(np.stack(samples))

    with pytest.raises(RuntimeError, match="drawn on the host"):
        next(iter(DataLoader([np.ones((3, 8, 8), "f4")], collate_fn=collate)))


def test_torchvisions_own_transform_is_refused_as_a_stage():
    with pytest.raises(TypeError, match=r"torchvision's own.*datarax_compat\.transforms"):
        native.sequential([torchvision.transforms.v2.RandomHorizontalFlip()])
