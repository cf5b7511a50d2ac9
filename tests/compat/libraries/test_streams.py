import json
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
import webdataset
from datasets.fingerprint import Hasher
from PIL import Image

from datarax_compat import distributed, transforms
from datarax_compat._libraries import for_hugging_face
from datarax_compat.utils.data import DataLoader, IterableDataset
from tests.compat.data.test_resume_samplers import check_every_point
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


@pytest.mark.parametrize("split", [None, lambda stream: iter(stream)])
def test_a_version_of_datasets_that_would_not_split_a_stream_is_refused(split):
    with pytest.raises(RuntimeError, match="each would yield the whole stream"):
        next(for_hugging_face._share_of([1, 2], split))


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


def pairs(rows):
    return [np.array([int(row["cls"]) for row in rows])]


def rows(shards=4):
    return datasets.Dataset.from_dict({"cls": list(range(12))}).to_iterable_dataset(num_shards=shards)


class Wrapper(IterableDataset):
    def __init__(self, stream):
        self.stream = stream
        self.state_dict, self.load_state_dict = stream.state_dict, stream.load_state_dict

    def __iter__(self):
        return ({"cls": each} for batch in self.stream.iter(1) for each in batch["cls"])


STREAMS = {
    "plain": rows,
    "shuffled": lambda: rows().shuffle(seed=1, buffer_size=4).map(dict),
    "wrapped": lambda: Wrapper(rows().shuffle(seed=1, buffer_size=4)),
}
PERSISTENT = {"num_workers": 2, "persistent_workers": True}


@pytest.mark.parametrize(
    ("name", "options"), [*((name, {}) for name in STREAMS), ("shuffled", PERSISTENT)], ids=str
)
def test_a_stream_of_hugging_faces_resumes_from_every_point(name, options):
    check_every_point(
        lambda: DataLoader(STREAMS[name](), 4, collate_fn=pairs, **options), 2, 3 if options else 1
    )


def test_a_stream_of_hugging_faces_names_the_epoch_that_its_state_is_from():
    loader, resumed = (DataLoader(STREAMS["shuffled"](), 4, collate_fn=pairs) for _ in range(2))
    loader.dataset.set_epoch(3)
    next(batches := iter(loader))
    resumed.load_state_dict(state := loader.state_dict())
    with pytest.raises(ValueError, match=r"set_epoch\(3\)"):
        list(resumed)
    resumed.load_state_dict(state)
    resumed.dataset.set_epoch(3)
    assert np.array_equal(list(resumed), list(batches))


def test_webdatasets_detshuffle_goes_on_with_its_count_of_passes(folder):
    def make():
        stream = webdataset.WebDataset(f"{folder}/{{0..3}}.tar", shardshuffle=False)
        return DataLoader(stream.compose(webdataset.detshuffle(6, 6)), 4, collate_fn=pairs)

    seen = check_every_point(make)
    assert seen[:4] != seen[4:8]


def test_a_released_state_goes_on_past_hugging_faces_shuffle_buffer():
    state = json.loads((Path(__file__).parent / "shuffled_stream_state.json").read_text())
    whole, resumed = (DataLoader(STREAMS["shuffled"](), 4, collate_fn=pairs) for _ in range(2))
    resumed.load_state_dict(state)
    expected = list(whole)
    assert np.array_equal([*resumed, *resumed], expected[1:] + expected)
