import jax
import numpy as np
import pytest
from PIL import Image

import native
from native import ImageFileSource, Pipeline
from tests.native.core.toys import assert_close, assert_same, joined, on_image


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for n in range(24):
        pixels = rng.integers(0, 256, (20 + n, 50 - n, 3), np.uint8)
        Image.fromarray(pixels).convert("L" if n == 3 else "RGB").save(folder / f"{n:02}.png")
    return sorted(folder.iterdir())


@pytest.fixture
def compiles():
    events = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


def test_a_sample_has_pillows_rgb_pixels_and_its_label(paths):
    sample = ImageFileSource(paths, range(24))[3]
    assert_same(sample["image"], np.asarray(Image.open(paths[3]).convert("RGB")))
    assert sample["label"] == 3
    assert list(ImageFileSource(paths)[0]) == ["image"]


def test_mixed_sizes_are_cropped_on_the_host_and_compile_once(paths, compiles):
    stages = [native.CenterCrop(8), on_image(lambda x: x / 255)]
    pipeline = Pipeline(ImageFileSource(paths), stages, 4, rngs=0)
    batches = list(pipeline)
    assert len(compiles) == 1
    for image, path in zip(joined(batches), paths, strict=True):
        pixels = np.asarray(Image.open(path).convert("RGB"))
        top, left = (round((side - 8) / 2) for side in pixels.shape[:2])
        assert_close(image, pixels[top : top + 8, left : left + 8] / 255)


def test_compiles_do_not_grow_with_the_number_of_sizes(paths, compiles):
    pipeline = Pipeline(ImageFileSource(paths), [native.RandomHorizontalFlip(), native.ToTensor()], 1, rngs=0)
    assert len({batch["image"].shape for batch in pipeline}) == 24
    assert len(compiles) <= 2


def test_draws_on_the_host_ignore_the_batch_size_and_the_threads(paths):
    crops = native.random_choice([native.RandomResizedCrop(8), native.RandomCrop(8)])
    stages = [native.RandomHorizontalFlip(), crops, native.RandomVerticalFlip()]
    first, *others = (
        joined(Pipeline(ImageFileSource(paths), stages, shuffle=True, **options))
        for options in (
            {"batch_size": 24, "prefetch": 0},
            {"batch_size": 6, "num_threads": 1},
            {"batch_size": 6, "num_threads": 5},
        )
    )
    assert_same(others, [first, first])


def test_two_views_of_each_photo_stack(paths):
    views = native.parallel([native.RandomResizedCrop(8)] * 2, "stack")
    batch = Pipeline(ImageFileSource(paths, range(24)), [views, native.ToTensor()], 4).step()
    assert batch["image"].shape == (2, 4, 8, 8, 3) and batch["label"].tolist() == [0, 1, 2, 3]
    assert (batch["image"][0] != batch["image"][1]).any()


def test_scan_gives_the_batches_that_iteration_gives(paths):
    def make():
        return Pipeline(ImageFileSource(paths), [native.RandomCrop(8), native.RandomVerticalFlip()], 8)

    assert_same(np.concatenate(make().scan(lambda batch: batch["image"])), joined(make()))


def test_sizes_that_still_differ_are_an_error_that_suggests_a_resize(paths):
    with pytest.raises(RuntimeError, match=r"samples 0 and 1.*\['image'\].*resize"):
        Pipeline(ImageFileSource(paths), [native.ToTensor()], 4, prefetch=0).step()


def test_a_missing_file_is_an_error_that_names_it_and_its_index(paths, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"sample 1.*gone\.png"):
        Pipeline(ImageFileSource([paths[0], tmp_path / "gone.png"]), [native.CenterCrop(4)], 2).step()


def test_bad_arguments_are_errors(paths):
    with pytest.raises(TypeError, match="list of files"):
        ImageFileSource(paths[0])
    with pytest.raises(ValueError, match="2 labels for 24 paths"):
        ImageFileSource(paths, [0, 1])
