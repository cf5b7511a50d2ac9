import pickle

import numpy as np
import pytest
import torchvision.datasets as reference

import datarax_compat
from datarax_compat import datasets
from tests.compat.datasets.files import (
    assert_same,
    assert_same_dataset,
    assert_whole_batches_are_the_samples,
)


@pytest.mark.parametrize("image_size", [(3, 32, 32), (1, 7, 9), (2, 2, 3), (4, 5, 5), (6, 7)])
def test_matches_torchvision(image_size):
    options = {"size": 5, "image_size": image_size, "num_classes": 1000, "random_offset": -2}
    ours = datasets.FakeData(**options)
    assert_same_dataset(ours, reference.FakeData(**options))
    assert len(list(ours)) == 5
    if image_size[0] in (2, 4):
        assert ours._contents() is None
    else:
        assert_whole_batches_are_the_samples(ours)


def test_full_size_images_match_torchvision_but_for_rare_last_bits():
    ours, theirs = ([np.asarray(image) for image, _ in m.FakeData(20)] for m in (datasets, reference))
    gaps = (np.stack(ours) - np.stack(theirs)).view(np.int8)
    assert set(np.unique(gaps)) <= {-1, 0, 1}
    assert np.mean(gaps != 0) < 2e-5


def test_target_transform_gets_a_tensor():
    ours, theirs = (
        m.FakeData(3, (1, 4, 4), target_transform=lambda y: y.float() / 2) for m in (datasets, reference)
    )
    assert_same(list(ours), list(theirs))
    assert ours._contents() is None


def test_the_global_stream_is_left_alone():
    before = datarax_compat.get_rng_state()
    datasets.FakeData(1, (1, 4, 4))[0]
    np.testing.assert_array_equal(datarax_compat.get_rng_state(), before)


def test_contents_is_kept_until_a_setting_changes_and_is_not_pickled():
    dataset = datasets.FakeData(4, (3, 32, 32))
    assert dataset._contents() is dataset._contents()
    assert len(pickle.dumps(dataset)) < 1000
    dataset.random_offset = 9
    assert_whole_batches_are_the_samples(dataset)


def test_a_large_dataset_is_not_drawn_ahead():
    assert datasets.FakeData(1281167)._contents() is None


def test_a_size_with_channels_last_is_refused():
    with pytest.raises(ValueError, match=r"image_size must be \(C, H, W\)"):
        datasets.FakeData(image_size=(32, 32, 3))[0]
