import numpy as np
import pytest

from native import MemorySource, NoiseOperator, Pipeline
from tests.native.core.toys import Rows, assert_close, assert_same, joined, make_batch


@pytest.mark.parametrize("source", [MemorySource(make_batch(10)), Rows()], ids=["memory", "rows"])
def test_the_valid_samples_are_those_of_an_unpadded_epoch(source):
    padded, scanned, plain = (
        Pipeline(source, [NoiseOperator(1)], 4, shuffle=True, pad_last=flag) for flag in (True, True, False)
    )
    batches = list(padded)
    valid, labels = joined(batches, "valid"), joined(batches, "label")
    assert valid.tolist() == [True] * 10 + [False] * 2 and labels[10:].tolist() == labels[8:10].tolist()
    assert_close(joined(batches)[valid], joined(plain))
    assert padded.state_dict() == plain.state_dict()
    stacked = scanned.scan(lambda batch: batch)
    assert_same(stacked["valid"].ravel(), valid)
    assert_close(np.concatenate(stacked["image"]), joined(batches))


def test_a_source_shorter_than_a_batch_fills_it_and_a_tuple_gains_an_item():
    values, valid = Pipeline(MemorySource((np.arange(2),)), batch_size=5, pad_last=True).step()
    assert (values.tolist(), valid.tolist()) == ([0, 1, 0, 1, 0], [True, True, False, False, False])


def test_a_clash_is_refused():
    with pytest.raises(ValueError, match="can't go with drop_last"):
        Pipeline(Rows(), batch_size=4, drop_last=True, pad_last=True)
    with pytest.raises(ValueError, match="'valid', which the samples have"):
        Pipeline(MemorySource({"valid": np.arange(2)}), batch_size=2, pad_last=True).step()
