"""The last release moved a rank's samples up into the places of skipped ones, and its epoch ends that way."""

import gzip
import json
from pathlib import Path

import pytest

import datarax_compat
from datarax_compat.utils.data import DataLoader, DistributedSampler
from tests.compat.data.loaders import Calling

STORED = json.loads(gzip.decompress(Path(__file__).with_name("skipping_ranks.json.gz").read_bytes()))
"""Rank 0's state after two batches, and the batches that followed on each rank."""


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize("rank", [0, 1])
def test_the_rest_is_as_it_was_and_the_next_epoch_is_in_step(rank):
    datarax_compat.manual_seed(0)
    dataset = Calling(30, lambda index: index // bool(index % 4))
    workers = {"num_workers": 1, "persistent_workers": True}
    loader = DataLoader(dataset, 3, sampler=DistributedSampler(dataset, 2, rank), on_error="skip", **workers)
    loader.load_state_dict(STORED["state"])
    assert [batch.tolist() for batch in loader] == STORED["rests"][rank]
    assert [len(batch) for batch in loader] == [3] * 5
