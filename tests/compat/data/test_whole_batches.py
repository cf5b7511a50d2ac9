import gc
import shutil
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import native
from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat.utils.data import DataLoader, Subset, random_split
from tests.compat.data.loaders import (
    OURS,
    THEIRS,
    assert_same,
    counting_compiles,
    epochs,
    joined,
    normalized,
    train,
)


def evaluation(T):
    return normalized(T, T.Resize(32), T.CenterCrop(24))


def test_the_main_job_runs_its_tail_as_one_program_and_never_calls_the_dataset(folder, monkeypatch):
    chain = T.Compose(
        [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(0.123, 0.5)]
    )
    dataset = datasets.ImageFolder(folder, chain)
    monkeypatch.setattr(dataset, "_transformed", None)
    with counting_compiles() as compiled:
        batches = epochs(DataLoader(dataset, batch_size=7, shuffle=True, num_workers=2), 3)
    assert len(compiled) == 1
    for images, labels in batches:
        assert isinstance(images, jax.Array) and isinstance(labels, jax.Array)
        assert (images.shape, images.dtype, labels.shape, labels.dtype) == (
            (7, 3, 224, 224),
            jnp.float32,
            (7,),
            jnp.int32,
        )
    assert sorted(joined(batches[:2])[1]) == list(range(14))


def test_a_short_last_batch_costs_one_more_compile_and_is_not_padded(folder):
    loader = DataLoader(Subset(datasets.ImageFolder(folder, normalized(T, T.Resize((9, 13)))), range(10)), 4)
    with counting_compiles() as compiled:
        assert [len(images) for images, _ in epochs(loader, 2)] == [4, 4, 2] * 2
    assert len(compiled) == 2


def test_evaluation_batches_are_torchvisions(folder):
    ours = joined(list(DataLoader(datasets.ImageFolder(folder, evaluation(T)), 7)))
    theirs = joined(
        list(THEIRS.data.DataLoader(THEIRS.datasets.ImageFolder(folder, evaluation(THEIRS.T)), 7))
    )
    assert_same(ours, theirs, 1e-5)


def test_real_photos_give_torchvisions_batches(real_data):
    def run(data, sets, T):
        chain = normalized(T, T.Resize(256), T.CenterCrop(224))
        return joined(
            list(
                data.DataLoader(
                    data.Subset(sets.ImageFolder(real_data / "photos", chain), range(0, 250, 2)), 25
                )
            )
        )

    ours, theirs = run(OURS.data, datasets, T), run(THEIRS.data, THEIRS.datasets, THEIRS.T)
    assert np.abs(ours[0] - theirs[0]).max() < 1e-5
    assert (ours[1] == theirs[1]).all()


def test_draws_depend_on_the_seed_and_epoch_and_not_on_workers_or_batch_size(folder):
    dataset = datasets.ImageFolder(folder, train())
    first = joined(epochs(DataLoader(dataset, 7, shuffle=True), 2))
    assert_same(
        joined(epochs(DataLoader(dataset, 2, shuffle=True, num_workers=1, persistent_workers=True), 2)), first
    )
    plain = epochs(DataLoader(dataset, 7), 2)
    assert not np.array_equal(plain[0][0], plain[2][0])
    assert not np.array_equal(plain[0][0], epochs(DataLoader(dataset, 7), seed=1)[0][0])


def test_a_sample_drawn_twice_gets_two_augmentations(folder):
    ((images, _),) = DataLoader(datasets.ImageFolder(folder, train()), 7, sampler=[3] * 7)
    assert len({np.asarray(image).tobytes() for image in images}) == 7


def test_subsets_of_subsets_keep_their_samples(folder):
    dataset = datasets.ImageFolder(folder, evaluation(T))
    part = Subset(random_split(dataset, [9, 5])[0], [8, 0, 3, 3, 1, 2, 4])
    ((images, labels),) = DataLoader(part, 7)
    assert labels.tolist() == [label for _, label in part]
    assert_same(images, np.stack([image for image, _ in part]), 1e-5)


def test_edits_to_the_transform_show_in_the_next_batch(folder):
    dataset = datasets.ImageFolder(folder, train())
    batches = iter(DataLoader(dataset, 2))
    seen = [next(batches)]
    dataset.transform.transforms[0].size = (8, 8)
    seen.append(next(batches))
    dataset.transform = normalized(T, T.Resize((4, 4)))
    seen.append(next(batches))
    dataset.transform.transforms.append(lambda image: image[:1])
    seen.extend(batches)
    assert [images.shape[1:] for images, _ in seen] == [(3, 24, 24), (3, 8, 8), (3, 4, 4)] + [(1, 4, 4)] * 4
    assert np.concatenate([labels for _, labels in seen]).tolist() == list(range(14))


def test_edits_to_the_samples_show_in_the_next_epoch(folder):
    dataset = datasets.ImageFolder(folder, train())
    loader = DataLoader(dataset, 7)
    list(loader)
    dataset.samples[0] = dataset.samples[0][0], 99
    assert next(iter(loader))[1][0] == 99


def test_an_override_of_a_stock_method_is_called(folder, monkeypatch):
    class Corner(T.RandomResizedCrop):
        @staticmethod
        def get_params(image, scale, ratio):
            return 0, 0, 24, 24

    expected = normalized(T, lambda image: image.crop((0, 0, 24, 24)))
    batches = [
        next(iter(DataLoader(datasets.ImageFolder(folder, each), 7)))
        for each in (expected, normalized(T, Corner(24)))
    ]
    assert_same(batches[1], batches[0], 1e-5)
    monkeypatch.setattr(T.RandomResizedCrop, "get_params", staticmethod(Corner.get_params))
    assert_same(
        next(iter(DataLoader(datasets.ImageFolder(folder, normalized(T, T.RandomResizedCrop(24))), 7))),
        batches[0],
        1e-5,
    )


@pytest.mark.parametrize("damage", ["half", "empty", "deleted"])
def test_a_bad_file_is_named_and_the_other_batches_still_come(folder, tmp_path, damage):
    root = shutil.copytree(folder, tmp_path / "copy")
    loader = DataLoader(datasets.ImageFolder(root, train()), 2, num_workers=2)
    path = root / "05" / "image.jpg"
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 if damage == "half" else 0])
    if damage == "deleted":
        path.unlink()
    batches = iter(loader)
    seen = [next(batches), next(batches)]
    with pytest.raises(OSError) as error:
        next(batches)
    assert str(path) in str(error.value) and "sample 5" in str(error.value)
    assert joined([*seen, *batches])[1].tolist() == [0, 1, 2, 3, *range(6, 14)]


def test_images_of_different_sizes_are_an_error_with_both(folder):
    with pytest.raises(RuntimeError, match=r"samples \d+ and \d+.*\(\d+, \d+, 3\).*\(\d+, \d+, 3\)"):
        next(iter(DataLoader(datasets.ImageFolder(folder, T.ToTensor()), 4)))


def test_one_image_at_a_time_needs_no_compile_for_each_size(folder):
    dataset = datasets.ImageFolder(folder, T.Compose([T.ToTensor(), T.Normalize(0.321, 0.25)]))
    with counting_compiles() as compiled:
        batches = list(DataLoader(dataset))
    assert len(compiled) == 2
    assert_same([images[0] for images, _ in batches], [image.numpy() for image, _ in dataset], 1e-5)


def test_a_wrong_step_is_named_with_its_place(folder):
    chain = T.Compose([T.Resize((8, 8)), T.Grayscale(), T.ToTensor(), T.Normalize((1, 2, 3), (1, 1, 1))])
    with pytest.raises(RuntimeError, match=r"step 3 \(Normalize\)"):
        next(iter(DataLoader(datasets.ImageFolder(folder, chain), 2)))


def test_no_kept_batch_ever_changes(folder):
    loader = DataLoader(datasets.ImageFolder(folder, normalized(T, T.RandomResizedCrop(224))), 2)
    copies = [np.array(images) for images, _ in epochs(loader, 2)]
    assert_same([images for images, _ in epochs(loader, 2)], copies)
    views = [np.asarray(images) for images, _ in epochs(loader)]
    doubled = [jax.jit(lambda x: x * 2, donate_argnums=0)(images) for images, _ in epochs(loader)]
    pairs = list(zip(loader, loader, strict=True))
    assert_same(views, copies[:7])
    assert_same(doubled, [2 * images for images in copies[:7]])
    assert all((left[1] == right[1]).all() for left, right in pairs)


def test_abandoned_iterators_leave_no_threads(folder):
    loader = DataLoader(datasets.ImageFolder(folder, train()), 2, num_workers=2)
    gc.collect()
    before = threading.active_count()
    for _ in range(200):
        next(iter(loader))
    assert threading.active_count() == before


def test_to_native_gives_a_pipeline_of_the_same_batches(folder):
    loader = DataLoader(Subset(datasets.ImageFolder(folder, evaluation(T)), range(13, 0, -2)), 7)
    pipeline = loader.to_native()
    assert isinstance(pipeline, native.Pipeline) and isinstance(pipeline.source, native.ImageFileSource)
    assert_same([[batch["image"], batch["label"]] for batch in pipeline], list(loader))
    shuffled = DataLoader(loader.dataset, 7, shuffle=True).to_native()
    assert sorted(shuffled.step()["label"].tolist()) == list(range(1, 14, 2))
    sampled = DataLoader(loader.dataset, 7, sampler=[2] * 7).to_native()
    assert sampled.step()["label"].tolist() == [9] * 7


def test_to_native_wraps_a_loader_of_the_users_own_code():
    samples = [(T.ToTensor()(Image.new("L", (2, 2), index)), index) for index in range(4)]
    assert [batch["label"].tolist() for batch in DataLoader(samples, 2).to_native()] == [[0, 1], [2, 3]]
