import numpy as np
import pytest

import native


def test_a_random_choice_of_mixing_is_one_for_the_batch():
    class Mark(native.BatchOperator):
        def apply(self, sample, params):
            return {**sample, "image": sample["image"] + 1}

    batch = {"image": np.zeros((16, 1, 1, 1), np.float32)}
    for operator in (native.random_apply([Mark()]), native.random_choice([Mark(), native.Identity()])):
        assert {tuple(np.unique(operator(batch, key=seed)["image"])) for seed in range(12)} == {(0,), (1,)}


def test_a_batch_in_the_wrong_form_is_told_the_right_one():
    with pytest.raises(ValueError, match=r"RandomCrop.*looks like \(N, C, H, W\)"):
        native.RandomCrop(2)({"image": np.zeros((2, 3, 8, 8), np.float32)})
    with pytest.raises(KeyError, match="a bare array"):
        native.RandomCrop(2)(np.zeros((2, 8, 8, 3), np.float32))
