import jax
import jax.numpy as jnp
import numpy as np
import pytest
from torchvision import tv_tensors as theirs

import datarax_compat
from datarax_compat import datasets, tv_tensors
from datarax_compat import transforms as T
from datarax_compat.utils.data import DataLoader, IterableDataset
from tests.compat.data.loaders import (
    arrays,
    assert_same,
    called,
    counting_compiles,
    epochs,
    joined,
    normalized,
    own_dataset,
    train,
)

WAYS = {
    "whole": lambda folder: datasets.ImageFolder(folder, train()),
    "deferred": lambda folder: own_dataset(folder, train()),
    "eager": lambda folder: datasets.ImageFolder(folder, T.Compose([train(), lambda image: image])),
}


@pytest.mark.parametrize("way", WAYS)
def test_channels_last_and_dtype_change_the_images_alone(folder, way):
    dataset = WAYS[way](folder)
    images, labels = epochs(DataLoader(dataset, 7))[0]
    changed, same = epochs(DataLoader(dataset, 7, channels_last=True, dtype=jnp.bfloat16))[0]
    assert (changed.dtype, same.dtype) == (jnp.bfloat16, jnp.int32)
    assert_same([changed, same], [images.transpose(0, 2, 3, 1).astype(jnp.bfloat16), labels])


def test_the_options_are_part_of_the_one_program(folder):
    dataset = datasets.ImageFolder(folder, normalized(T, T.Resize((5, 3))))
    with counting_compiles() as compiled:
        batches = list(
            DataLoader(dataset, 4, channels_last=True, dtype=datarax_compat.float16, pad_last=True)
        )
    assert len(compiled) == 1
    assert [(images.shape, images.dtype) for images, _, _ in batches] == [((4, 5, 3, 3), jnp.float16)] * 4


def test_large_bfloat16_batches_stay_as_they_are(folder):
    loader = DataLoader(
        datasets.ImageFolder(folder, normalized(T, T.Resize((320, 320)))), 2, dtype=jnp.bfloat16
    )
    assert_same([images for images, _ in loader], [np.array(images) for images, _ in loader])


@pytest.mark.parametrize("way", WAYS)
def test_pad_last_fills_the_last_batch_and_masks_the_filling(folder, way):
    dataset = WAYS[way](folder)
    images, labels, valid = joined(epochs(DataLoader(dataset, 4, shuffle=True, pad_last=True)))
    assert valid.tolist() == [True] * 14 + [False] * 2
    assert_same([images[valid], labels[valid]], joined(epochs(DataLoader(dataset, 7, shuffle=True))), 1e-5)


def test_the_mask_joins_any_kind_of_batch():
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(range(3))

    assert_same(
        list(DataLoader(Stream(), 2, pad_last=True)),
        [[np.array([0, 1]), np.ones(2)], [np.array([2, 2]), np.array([1, 0])]],
    )
    batch = next(iter(DataLoader([{"x": 5}], 3, pad_last=True)))
    assert jax.tree.map(np.ndarray.tolist, jax.device_get(batch)) == {
        "x": [5] * 3,
        "valid": [True, False, False],
    }
    with pytest.raises(ValueError, match="'valid'"):
        list(DataLoader([{"valid": 1}], 2, pad_last=True))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pad_last": True, "drop_last": True}, "pad_last"),
        ({"pad_last": True, "batch_size": None}, "pad_last"),
        ({"dtype": np.uint8}, "float dtype"),
        ({"dtype": np.float64}, "jax_enable_x64"),
        ({"dtype": np.float16}, "has none"),
        ({"channels_last": True}, "has none"),
        ({"on_error": "ignore"}, "on_error"),
        ({"cache_limit": 5}, "cache_limit"),
        ({"cache": "memory", "cache_limit": -1}, "number of bytes"),
    ],
    ids=str,
)
def test_an_option_that_cannot_apply_is_an_error(options, words):
    with pytest.raises(ValueError, match=words):
        list(DataLoader(range(4), **options))


def annotated(tv):
    pixels = np.arange(2 * 3 * 4 * 5, dtype=np.float32).reshape(2, 3, 4, 5)
    points = tv.KeyPoints(np.full((5, 17, 2), 333.3, np.float32), canvas_size=(640, 640))
    return {"video": tv.Video(pixels), "mask": tv.Mask(pixels[0]), "points": points}


def stack_each(samples):
    return {name: datarax_compat.stack([sample[name] for sample in samples]) for name in samples[0]}


@pytest.mark.parametrize(
    ("tv", "options"),
    [
        (tv_tensors, {}),
        (tv_tensors, {"num_workers": 1}),
        (tv_tensors, {"collate_fn": stack_each}),
        (theirs, {}),
    ],
    ids=["default", "worker", "stack", "torchvision"],
)
def test_the_options_change_a_video_and_leave_annotations_alone(tv, options):
    samples = [annotated(tv)] * 2
    (plain,) = DataLoader(samples, 2)
    (batch,) = DataLoader(samples, 2, channels_last=True, dtype=jnp.bfloat16, **options)
    assert (batch["video"].dtype, batch["points"].dtype) == (jnp.bfloat16, jnp.float32)
    assert_same(batch, plain | {"video": plain["video"].transpose(0, 1, 3, 4, 2).astype(jnp.bfloat16)})


def test_annotations_alone_give_the_options_nothing_to_change():
    with pytest.raises(ValueError, match="has none"):
        list(DataLoader([annotated(tv_tensors)["mask"]], channels_last=True))


@pytest.mark.parametrize("way", ["whole batches", "deferred"])
def test_x64_changes_only_the_labels_dtype(way):
    dataset = arrays(4, normalized(T, T.RandomCrop(7, 2), T.RandomHorizontalFlip()))
    loader = DataLoader(dataset if way == "whole batches" else called(dataset), 4)
    ((expected, _),) = epochs(loader)
    with jax.enable_x64():
        ((images, labels),) = epochs(loader)
    assert (images.dtype, labels.dtype, loader.explain().way) == (jnp.float32, jnp.int64, way)
    assert_same(images, expected, 1e-6)
