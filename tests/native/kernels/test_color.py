import jax
import numpy as np
import pytest
import torch
from jax.sharding import Mesh, PartitionSpec

from native.kernels import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    convert_dtype,
    normalize,
    to_grayscale,
)
from tests.images import difference, noise
from tests.native.kernels.cases import Case, planar, reference, table, v1, v2

BLENDS = [adjust_brightness, adjust_contrast, adjust_saturation]
FACTORS = (0.0, 0.3, 0.6180339, 1.0, 1.4, 2.7)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def adjustment(kernel, draws, **tolerances):
    return Case(
        kernel.__name__,
        lambda image, factor, pillow: kernel(image, factor, pillow=pillow),
        lambda F, image, factor: getattr(F, kernel.__name__)(image, factor),
        draws,
        **tolerances,
    )


def grayscale(channels):
    return Case(
        f"grayscale-{channels}",
        lambda image, _, pillow: to_grayscale(image, channels, pillow=pillow),
        lambda F, image, _: F.rgb_to_grayscale(image, channels),
        # v1 can't make three channels from a tensor that has one.
        versions=(v1, v2) if channels == 1 else (v2,),
    )


CASES = [
    adjustment(adjust_brightness, FACTORS, levels=0),
    adjustment(adjust_contrast, FACTORS),
    adjustment(adjust_saturation, FACTORS),
    adjustment(adjust_hue, (-0.5, -0.2, -0.013, 0.0, 0.1, 0.37, 0.5), floats=1e-4),
    grayscale(1),
    grayscale(3),
    Case(
        "normalize",
        lambda image, scale, _: normalize(image, MEAN[: image.shape[-3]], [scale * s for s in STD[:1]]),
        lambda F, image, scale: F.normalize(image, MEAN[: image.shape[-3]], [scale * s for s in STD[:1]]),
        (1.0, 2.5),
        paths=["float32"],
    ),
]


@table(CASES)
def test_matches_torchvision(case, path, check):
    check(case, path)


def test_hue_equals_pillows_for_every_colour():
    colours = np.arange(2**24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)
    image = planar(colours[..., :3])
    ours = jax.jit(lambda image, factor: adjust_hue(image, factor, pillow=True))(image, 0.1)
    assert np.array_equal(ours, reference(lambda image: v1.adjust_hue(image, 0.1), image, pillow=True))


def test_a_traced_hue_factor_just_below_a_step_stays_below_it():
    image = planar(noise(4, 4))
    steps = np.arange(-127, 128, dtype=np.float32) / np.float32(255)
    factors = np.concatenate([steps, np.nextafter(steps, np.float32(0))])
    ours = jax.jit(jax.vmap(lambda factor: adjust_hue(image, factor, pillow=True)))(factors)
    assert np.array_equal(ours, [adjust_hue(image, float(factor), pillow=True) for factor in factors])


def test_contrast_of_an_image_whose_sum_overflows_32_bits():
    image = np.full((1, 4200, 4200), 250, np.uint8)
    assert (adjust_contrast(image, 0.0, pillow=True) == 250).all()


@pytest.mark.parametrize("kernel", BLENDS)
@pytest.mark.parametrize("path", ["pillow", "uint8", "float32"])
def test_a_factor_of_one_changes_nothing(kernel, path):
    image = planar(noise(9, 11), path)
    assert np.array_equal(kernel(image, 1.0, pillow=path == "pillow"), image)
    assert np.array_equal(jax.jit(lambda factor: kernel(image, factor, pillow=path == "pillow"))(1.0), image)


@pytest.mark.parametrize("kernel", [*BLENDS, adjust_hue])
def test_gradients_are_finite_at_black_white_and_grey(kernel):
    image = planar(noise(4, 4), "float32")
    image[:, 0, :3] = [0, 0.5, 1]
    gradients = jax.jit(jax.grad(lambda *args: (kernel(*args) ** 2).sum(), (0, 1)))(image, 0.3)
    assert all(np.isfinite(gradient).all() and gradient.any() for gradient in gradients)


@pytest.mark.parametrize("kernel", [*BLENDS, adjust_hue])
@pytest.mark.parametrize("dtype", [np.int16, np.float64])
def test_other_dtypes_match_torchvision(kernel, dtype):
    image = convert_dtype(planar(noise(9, 11)), dtype)
    expected = getattr(v2, kernel.__name__)(torch.tensor(image), 0.3)
    assert difference(kernel(image, 0.3), expected).max() <= (1 if dtype == np.int16 else 1e-5)


def test_runs_one_image_at_a_time_inside_shard_map():
    batch = planar(noise(8, 8))[None]
    spec = PartitionSpec("batch")
    run = jax.shard_map(
        lambda batch: jax.lax.map(lambda image: adjust_hue(image, 0.2, pillow=True), batch),
        mesh=Mesh(jax.devices()[:1], ("batch",)),
        in_specs=spec,
        out_specs=spec,
    )
    assert np.array_equal(jax.jit(run)(batch), adjust_hue(batch, 0.2, pillow=True))


DTYPES = ["uint8", "int8", "int16", "uint16", "int32", "int64", "float16", "float32", "float64"]


@pytest.mark.parametrize("source", DTYPES)
def test_dtypes_scale_as_in_torchvision(source):
    tensor = v2.to_dtype(torch.arange(256, dtype=torch.uint8), getattr(torch, source), scale=True)
    for target in DTYPES:
        if "float16" in (source, target) and not {source, target} <= {"uint8", "float16", "float32"}:
            continue  # torch overflows float16 on the way.
        try:
            expected = v2.to_dtype(tensor, getattr(torch, target), scale=True)
        except RuntimeError:
            with pytest.raises(RuntimeError, match="narrower integer"):
                convert_dtype(tensor.numpy(), target)
            continue
        if (source, target) in (("float16", "uint8"), ("float32", "uint16")):
            expected.numpy()[-1] = np.iinfo(target).max  # There, torch wraps white around to black.
        tolerance = {"float16": 1e-3, "float32": 1e-5, "float64": 1e-5}.get(target, 0)
        results = [convert_dtype(tensor.numpy(), target)]
        if "64" not in source + target:
            results.append(jax.jit(convert_dtype, static_argnums=1)(tensor.numpy(), target))
        for result in results:
            assert difference(result, expected).max() <= tolerance, target


BYTES, FLOATS = np.zeros((3, 4, 4), np.uint8), np.zeros((3, 4, 4), np.float32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: adjust_brightness(BYTES, -1), ValueError, "0 or more"),
        (lambda: adjust_hue(BYTES, 0.6), ValueError, r"\[-0.5, 0.5\]"),
        (lambda: adjust_contrast(BYTES.T, 1), TypeError, "1 or 3 channels"),
        (lambda: adjust_saturation(BYTES[0], 1), TypeError, "channel axis"),
        (lambda: adjust_contrast(FLOATS, 1, pillow=True), TypeError, "only for uint8"),
        (lambda: to_grayscale(BYTES, 2), ValueError, "1 or 3 output channels"),
        (lambda: normalize(BYTES, 0, 1), TypeError, "ToTensor"),
        (lambda: normalize(FLOATS, 0, [1, 0, 1]), ValueError, "must not be zero"),
        (lambda: normalize(FLOATS, [0, 0], 1), RuntimeError, "mean has 2 values"),
        (lambda: convert_dtype(jax.numpy.asarray(BYTES), np.float64), TypeError, "jax_enable_x64"),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
