"""Operators whose input isn't one plain image: mixes of a batch, videos, and whitening."""

import jax
import numpy as np
import pytest
import torch
from flax import nnx
from torchvision.transforms import v2

import native
from tests.images import difference, noise
from tests.native.operators import replays
from tests.native.operators.forms import channels_last, for_torchvision, for_us, run_jitted

IMAGES = np.stack([noise(13, 18, seed=seed) for seed in range(5)])
FLOATS = IMAGES / np.float32(255)
LABELS = np.array([0, 3, 1, 1, 2])


@pytest.mark.parametrize("labels", [LABELS, np.eye(4, dtype=np.float32)[LABELS] * 0.8 + 0.05])
@pytest.mark.parametrize(("name", "images"), [("MixUp", FLOATS), ("CutMix", FLOATS), ("CutMix", IMAGES)])
def test_mixing_matches_torchvision(name, images, labels):
    operator, reference = getattr(native, name)(num_classes=4), getattr(v2, name)(num_classes=4)
    jitted = jax.jit(operator.apply)
    torch.manual_seed(0)
    for _ in range(4):
        expected, params = replays.params(
            reference, {"image": torch.tensor(images).permute(0, 3, 1, 2), "label": torch.tensor(labels)}
        )
        for run in (operator.apply, jitted):
            result = run({"image": images, "label": labels}, params)
            assert difference(result["image"], channels_last(expected["image"])).max() < 1e-5
            assert difference(result["label"], expected["label"]).max() < 1e-5


@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
def test_a_label_gives_each_images_share_in_any_layout(name):
    images = np.broadcast_to(np.float32(LABELS == 0)[:, None, None, None], FLOATS.shape)
    chain = native.sequential([native.ChannelsFirst(), getattr(native, name)(num_classes=4)])
    result = chain({"image": images, "label": LABELS}, key=1)
    assert result["image"].shape == (5, 3, 13, 18) and 0 < result["label"][0, 0] < 1
    np.testing.assert_allclose(result["image"].mean(axis=(1, 2, 3)), result["label"][:, 0], atol=1e-5)


def test_a_label_outside_the_classes_becomes_nan():
    result = native.MixUp(num_classes=3).apply({"image": FLOATS, "label": LABELS}, {"lam": 0.5})
    assert np.isnan(result["label"]).all(axis=1).tolist() == [False, True, True, False, False]


@pytest.mark.parametrize(
    ("num_classes", "batch", "error", "message"),
    [
        (None, {"image": FLOATS, "label": LABELS}, ValueError, "num_classes"),
        (3, {"image": FLOATS, "label": np.eye(5)}, ValueError, "num_classes"),
        (4, {"image": IMAGES, "label": LABELS}, RuntimeError, "ToTensor"),
        (4, {"image": FLOATS, "target": LABELS}, KeyError, "label_field"),
        (4, {"image": FLOATS, "label": LABELS, "mask": IMAGES}, TypeError, "mask"),
    ],
)
def test_a_batch_that_cannot_be_mixed_is_refused(num_classes, batch, error, message):
    with pytest.raises(error, match=message):
        native.MixUp(num_classes=num_classes)(batch, key=0)


def test_temporal_subsampling_keeps_torchvisions_frames():
    for frames in (1, 2, 7, 16, 31, 100):
        video = np.arange(frames, dtype=np.uint8).reshape(-1, 1, 1, 1)
        for count in (1, 2, 4, 7, 11, 16, 40):
            expected = v2.UniformTemporalSubsample(count)(torch.tensor(video))
            result = native.UniformTemporalSubsample(count).apply({"image": video, "mask": video}, {})
            assert (
                difference(result["image"], expected).max() == difference(result["mask"], expected).max() == 0
            )


def test_a_videos_frames_share_one_draw():
    chain = native.sequential(
        [native.UniformTemporalSubsample(3), native.RandomCrop(9), native.RandomRotation(40)]
    )
    videos = np.asarray(chain({"image": np.repeat(IMAGES[:, None], 6, axis=1)}, key=0)["image"])
    assert videos.shape == (5, 3, 9, 9, 3) and (videos == videos[:, :1]).all()


@pytest.mark.parametrize("path", ["uint8", "float32"])
def test_a_linear_transformation_matches_torchvision(path):
    pixels, generator = noise(5, 4), np.random.default_rng(0)
    scale = 60 * (255 if path == "uint8" else 1)
    matrix, mean = np.float32(generator.normal(size=(60, 60)) / scale), generator.random(60, np.float32)
    expected = v2.LinearTransformation(torch.tensor(matrix), torch.tensor(mean))(
        for_torchvision(pixels, path)["image"]
    )
    operator, sample = native.LinearTransformation(matrix, mean), {"image": for_us(pixels, path)}
    source = native.MemorySource({"image": sample["image"].array[None]})
    piped = next(
        iter(native.Pipeline(source=source, stages=[operator], batch_size=1, rngs=nnx.Rngs(0), prefetch=0))
    )
    for image in (
        operator.apply(sample, {})["image"],
        run_jitted(operator, [sample], [{}])[0]["image"],
        piped["image"][0],
    ):
        assert difference(image, channels_last(expected)).max() < 1e-5


def test_later_steps_run_on_each_view():
    result = native.sequential([native.FiveCrop(8), native.ToTensor(), native.ChannelsFirst()])(
        {"image": IMAGES}
    )
    assert result["image"].shape == (5, 5, 3, 8, 8)
    assert difference(result["image"][:, 3], FLOATS[:, -8:, -8:].transpose(0, 3, 1, 2)).max() < 1e-6


def test_an_expanding_rotation_runs_in_a_pipeline_but_not_on_a_batch():
    turn = native.RandomRotation((90, 90), expand=True)
    stages = [turn, native.CenterCrop((18, 13))]
    pipeline = native.Pipeline(
        source=native.MemorySource({"image": IMAGES}),
        stages=stages,
        batch_size=5,
        rngs=nnx.Rngs(0),
        prefetch=0,
    )
    assert difference(next(iter(pipeline))["image"], np.rot90(IMAGES, axes=(1, 2))).max() == 0
    with pytest.raises(TypeError, match="can't be traced"):
        native.RandomRotation(30, expand=True)({"image": IMAGES})
