"""The functions for `map_batches`, called here. test_ray.py runs them on Ray."""

import io
import pickle
import random

import cloudpickle
import numpy as np
import pytest
from PIL import Image

import native
from datarax_compat import transforms as T
from datarax_compat import tv_tensors
from datarax_compat.integrations.ray import MapTransform
from datarax_compat.transforms import v2
from native.integrations.ray import MapOperator
from tests.integrations import samples
from tests.integrations.samples import COUNT, SEED, from_pipeline, images, ray_batch

EVERY = list(range(COUNT))
FUNCTIONS = {
    "stock": lambda **options: MapTransform(samples.stock(), **options),
    "own step": lambda **options: MapTransform(samples.with_own_step(), **options),
    "to PIL": lambda **options: MapTransform(T.RandomChoice([T.RandomCrop(8), T.Resize((8, 8))]), **options),
    "operator": lambda **options: MapOperator(samples.operator(), **options),
}


def test_rows_get_the_draws_of_a_pipelines_samples():
    batch = ray_batch(images(), EVERY)
    ours = MapOperator(samples.operator(), seed=SEED, epoch=1)(batch)["image"]
    np.testing.assert_array_equal(ours, from_pipeline(samples.operator(), 1), strict=True)
    ours = MapTransform(samples.stock(), seed=SEED, epoch=1)(batch)["image"]
    np.testing.assert_array_equal(ours, from_pipeline(samples.stock().to_native(), 1), strict=True)


@pytest.mark.parametrize("side", [20, 70])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_row_depends_on_the_seed_the_epoch_and_its_number_alone(name, side):
    pictures, function = images(side), FUNCTIONS[name](seed=SEED)
    whole = function(ray_batch(pictures, EVERY))["image"]
    shipped = pickle.loads(cloudpickle.dumps(function))
    for places in ([5], [11, 0, 3], EVERY * 3):
        np.testing.assert_array_equal(
            shipped(ray_batch(pictures, places))["image"], whole[places], strict=True
        )
    for options in ({"seed": SEED + 1}, {"seed": SEED, "epoch": 1}):
        assert not np.array_equal(FUNCTIONS[name](**options)(ray_batch(pictures, EVERY))["image"], whole)


def test_your_own_steps_draw_anew_for_each_row_and_leave_the_generators_alone():
    before = random.getstate(), np.random.get_state()[1].tolist()
    batch = {"image": np.zeros((COUNT, 2, 2), np.uint8), "index": np.arange(COUNT)}
    assert len(np.unique(MapTransform(samples.shift, seed=SEED)(batch)["image"])) > COUNT // 2
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


@pytest.mark.parametrize("name", ["stock", "operator"])
def test_other_columns_pass_untouched(name):
    batch = ray_batch(images(), EVERY) | {"id": np.arange(COUNT) + 2**40}
    result = FUNCTIONS[name](seed=SEED)(batch)
    assert all(result[column] is batch[column] for column in ("id", "index", "name"))
    assert len(FUNCTIONS[name](seed=SEED)(ray_batch([], []))["image"]) == 0


def test_sizes_that_still_differ_give_a_ragged_column():
    batch = ray_batch(images(), EVERY)
    tensors = MapTransform(T.Compose([T.RandomVerticalFlip(1), T.PILToTensor()]), seed=SEED)(batch)["image"]
    arrays = MapOperator(native.RandomVerticalFlip(1), seed=SEED)(batch)["image"]
    for tensor, array, image in zip(tensors, arrays, images(), strict=True):
        np.testing.assert_array_equal(array, image[::-1], strict=True)
        np.testing.assert_array_equal(tensor, image[::-1].transpose(2, 0, 1), strict=True)


def test_masks_and_boxes_move_with_their_image():
    batch = ray_batch(images(), EVERY)
    batch["mask"] = np.fromiter((image[..., 0] for image in images()), object)
    batch["boxes"] = np.fromiter((np.tile(np.float32([0, 0, 99, 99]), (at + 1, 1)) for at in EVERY), object)
    result = MapOperator(native.RandomCrop(8), seed=SEED)(batch)
    np.testing.assert_array_equal(result["mask"], result["image"][..., 0], strict=True)
    assert [boxes.tolist() for boxes in result["boxes"]] == [[[0, 0, 8, 8]] * (at + 1) for at in EVERY]


def test_an_operator_gets_the_columns_that_you_name():
    add = native.ElementOperator(lambda sample, key: {"total": sample["x"] + sample["row"]})
    function = MapOperator(add, seed=SEED, index="row", columns=["x", "row"])
    result = function({"x": np.array([1, 2]), "row": np.array([10, 20]), "y": np.zeros(2)})
    assert {name: column.tolist() for name, column in result.items()} == {"y": [0, 0], "total": [11, 22]}


def test_a_function_of_the_row_can_transform_several_columns():
    crop = v2.RandomCrop(8)

    def both(row):
        image, mask = crop(Image.fromarray(row["image"]), tv_tensors.Mask(row["image"][..., 0]))
        return {"image": image, "mask": mask, "number": 2 * int(row["index"])}

    result = MapTransform(both, seed=SEED, column=None)(ray_batch(images(), EVERY))
    np.testing.assert_array_equal(result["mask"], result["image"][..., 0], strict=True)
    assert (sorted(result), result["number"].tolist()) == (
        ["image", "mask", "number"],
        [2 * at for at in EVERY],
    )


def test_a_chain_can_begin_with_decoding_or_with_to_pil_image():
    def encoded(image):
        Image.fromarray(image).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    crop = T.Compose([T.RandomCrop(8), T.ToTensor()])
    files = ray_batch(list(map(encoded, images())), EVERY)
    decoded = MapTransform(T.Compose([lambda data: Image.open(io.BytesIO(data)), crop]), seed=SEED)
    rows, called = ray_batch(images(), EVERY), MapTransform(lambda image: crop(image), seed=SEED)
    np.testing.assert_array_equal(decoded(files)["image"], called(rows)["image"])
    converted = MapTransform(T.Compose([T.ToPILImage(), *crop.transforms]), seed=SEED)
    keyed = T.Compose([T.RandomHorizontalFlip(0), *crop.transforms]).to_native()
    np.testing.assert_array_equal(converted(rows)["image"], from_pipeline(keyed))


def test_several_views_become_one_array():
    chain = T.Compose([T.RandomCrop(8), T.ToTensor()])
    views = MapTransform(lambda image: [chain(image), chain(image)], seed=SEED)(ray_batch(images(), EVERY))
    first, second = views["image"].swapaxes(0, 1)
    alone = MapTransform(lambda image: chain(image), seed=SEED)(ray_batch(images(), EVERY))
    np.testing.assert_array_equal(first, alone["image"], strict=True)
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("name", ["stock", "operator"])
@pytest.mark.parametrize(
    ("batch", "error", "message"),
    [
        ({"image": images()[:1]}, KeyError, "index="),
        ({"photo": images()[:1], "index": [0]}, KeyError, "columns?="),
        ({"image": images()[:1], "index": ["a"]}, ValueError, "must number the rows"),
        ({"image": images()[:1], "index": [-1]}, ValueError, "must number the rows"),
        ({"image": images()[:1], "index": [2**32]}, ValueError, "must number the rows"),
        ({"image": [images()[0], None], "index": [4, 5]}, TypeError, "in row 5"),
        ([], TypeError, "batch_format"),
    ],
)
def test_a_bad_batch_is_refused(name, batch, error, message):
    with pytest.raises(error, match=message):
        FUNCTIONS[name](seed=SEED)(batch)


def test_what_can_not_run_row_by_row_is_refused_at_construction():
    with pytest.raises(ValueError, match="mixes the samples"):
        MapOperator(native.sequential([native.MixUp(num_classes=2)]), seed=0)
    with pytest.raises(TypeError, match=r"datarax_compat\.integrations"):
        MapOperator(samples.stock(), seed=0)
    with pytest.raises(TypeError, match=r"native\.integrations"):
        MapTransform(samples.operator(), seed=0)
    with pytest.raises(TypeError, match="seed must be an integer"):
        MapTransform(samples.stock(), seed=None)
