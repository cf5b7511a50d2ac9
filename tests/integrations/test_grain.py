import pickle
import time

import numpy as np
import pytest

import native
from datarax_compat import transforms as T
from native.integrations import ray
from tests.integrations import samples
from tests.integrations.samples import COUNT, SEED, images

grain = pytest.importorskip("grain")

from datarax_compat.integrations.grain import MapTransform  # noqa: E402
from native.integrations.grain import MapOperator  # noqa: E402


def dawdle(image):
    """Lets another thread run between the seeding and the draws."""
    time.sleep(0.002)
    return samples.shift(image)


MAPS = {
    "stock": lambda: MapTransform(samples.stock()),
    "own step": lambda: MapTransform(T.Compose([dawdle, *samples.stock().transforms])),
    "to PIL": lambda: MapTransform(T.RandomChoice([T.RandomCrop(8), T.Resize((8, 8))])),
    "operator": lambda: MapOperator(samples.operator()),
}


def source(side=70):
    return grain.MapDataset.source([{"image": image, "label": at} for at, image in enumerate(images(side))])


def read(dataset, threads=0):
    return next(iter(dataset.to_iter_dataset(grain.ReadOptions(threads, threads * 4)).batch(COUNT)))


@pytest.mark.parametrize("side", [20, 70])
@pytest.mark.parametrize("name", MAPS)
def test_grains_seed_decides_the_draws_on_any_threads_in_any_order(name, side):
    transform = MAPS[name]()
    dataset = source(side).random_map(transform, seed=SEED)
    batch = read(dataset)
    assert batch["label"].tolist() == list(range(COUNT))
    shipped = source(side).random_map(pickle.loads(pickle.dumps(transform)), seed=SEED)
    np.testing.assert_array_equal(read(shipped[::-1], 4)["image"], batch["image"][::-1], strict=True)
    assert not np.array_equal(
        read(source(side).random_map(transform, seed=SEED + 1))["image"], batch["image"]
    )
    second_epoch = source(side).repeat(2).random_map(transform, seed=SEED)[COUNT:]
    assert not np.array_equal(read(second_epoch)["image"], batch["image"])


def test_a_sample_gets_what_the_compiled_operator_gives_for_its_key():
    class FirstRow(np.random.Generator):
        def integers(self, high, size):
            return np.array(native.Key.of(SEED).child(0).child(0).words)

    compiled, rng = ray.MapOperator(samples.stock().to_native(), seed=SEED), FirstRow(np.random.PCG64())
    expected = compiled({"image": images()[:1], "index": [0]})["image"][0]
    for transform in (MapTransform(samples.stock()), MapOperator(samples.stock().to_native())):
        result = transform.random_map({"image": images()[0], "name": "a"}, rng)
        assert (type(result["image"]), result["name"]) == (np.ndarray, "a")
        np.testing.assert_allclose(result["image"], expected, rtol=0, atol=1e-6, strict=True)


def test_an_edit_to_the_operator_shows_in_the_next_sample():
    chain, sample, rng = (
        native.dynamic_sequential([native.Pad(1)]),
        {"image": images()[0]},
        np.random.default_rng(0),
    )
    transform = MapOperator(chain)
    assert transform.random_map(sample, rng)["image"].shape[0] == len(images()[0]) + 2
    chain.add_operator(native.CenterCrop(2), 0)
    assert transform.random_map(sample, rng)["image"].shape == (4, 4, 3)


def test_the_image_can_be_at_a_position_or_be_the_whole_sample():
    image, rng = images()[0], np.random.default_rng(0)
    flipped, label = MapTransform(T.RandomVerticalFlip(1), 0).random_map((image, 3), rng)
    assert np.array_equal(flipped, image[::-1]) and label == 3
    assert MapTransform(T.ToTensor(), None).random_map(image, rng).shape == (3, *image.shape[:2])
    with pytest.raises(KeyError, match=r"sample\['image'\].*a tuple.*field="):
        MapTransform(T.ToTensor()).random_map((image, 3), rng)


def test_grains_data_loader_takes_a_transform_and_resumes():
    def loader(seed):
        sampler = grain.samplers.IndexSampler(COUNT, grain.sharding.NoSharding(), num_epochs=1, seed=seed)
        operations = [MAPS["stock"](), grain.transforms.Batch(4)]
        return iter(grain.DataLoader(data_source=list(source()), sampler=sampler, operations=operations))

    first, second = loader(SEED), loader(SEED)
    next(first)
    second.set_state(first.get_state())
    np.testing.assert_array_equal(next(second)["image"], next(first)["image"], strict=True)
    with pytest.raises(TypeError, match="Give the sampler a seed"):
        next(loader(None))


def test_a_grain_dataset_is_a_pipelines_source():
    batch = native.Pipeline(source(), [samples.operator()], COUNT, SEED).step()
    np.testing.assert_array_equal(batch["image"], samples.from_pipeline(samples.operator()), strict=True)


def test_grains_batches_are_a_pipelines_stream():
    cropped = source().random_map(MapOperator(native.RandomCrop(8)), seed=SEED)
    pipeline = native.Pipeline(cropped.to_iter_dataset().batch(5), [native.RandomVerticalFlip(1)])
    flipped = np.concatenate([batch["image"] for batch in pipeline])
    np.testing.assert_array_equal(flipped, read(cropped)["image"][:, ::-1], strict=True)
