import json
from pathlib import Path

import numpy as np
import pytest
import torch
import webdataset
from datasets.fingerprint import Hasher
from PIL import Image

from datarax_compat import distributed, transforms
from datarax_compat.utils.data import DataLoader
from tests.compat.libraries import streams
from tests.distributed.launch import run_alone


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    streams.write_shards(folder := tmp_path_factory.mktemp("shards"))
    return folder


@pytest.mark.filterwarnings("ignore:.*fork")
def test_with_no_torch_workers_split_a_stream_as_torchs_do(folder):
    (folder / "torch.py").write_text("raise ModuleNotFoundError('No module named torch', name='torch')")
    path = f"{folder}:{Path(__file__).parents[3]}"
    run_alone(["-m", streams.__name__, folder], PYTHONPATH=path, USE_TORCH="0", HF_HUB_OFFLINE="1")
    found = json.loads((folder / "found.json").read_text())
    assert found == streams.epochs(torch.utils.data.DataLoader, folder)
    assert sorted(found[0]) == sorted(found[2]) == list(range(12))


def test_webdataset_splits_its_shards_by_our_rank(folder, monkeypatch):
    monkeypatch.setattr(distributed, "_inherited", distributed._Membership(1, 2, True))
    shards = f"{folder}/{{0..3}}.tar"
    stream = webdataset.WebDataset(shards, shardshuffle=False, nodesplitter=webdataset.split_by_node)
    assert [sample["cls"] for sample in stream.decode()] == [3, 4, 5, 9, 10, 11]
    with pytest.raises(ValueError, match="nodesplitter"):
        list(webdataset.WebDataset(shards, shardshuffle=False))


def test_webdataset_batches_our_tensors_into_one():
    samples = [(Image.new("L", (8, 6), 51 * label), label) for label in range(4)]
    steps = webdataset.map_tuple(transforms.ToTensor(), None), webdataset.batched(4)
    ((images, labels),) = DataLoader(webdataset.DataPipeline(lambda: iter(samples), *steps), batch_size=None)
    assert images.shape == (4, 1, 6, 8)
    np.testing.assert_allclose(images[:, 0, 0, 0], labels / 5, rtol=1e-6)


def test_hugging_face_can_hash_a_function_that_names_our_modules():
    def making(size):
        return eval(f"lambda row: transforms.Resize({size})(row)", {"transforms": transforms})

    assert Hasher.hash(making(8)) == Hasher.hash(making(8)) != Hasher.hash(making(9))
