"""`Shards` in a loader, beside an `ImageFolder` of the same images."""

import collections
import io

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from PIL import Image

import datarax_compat as dc
import native
from datarax_compat import datasets, transforms
from datarax_compat.utils.data import BlockShuffleSampler, DataLoader, Subset
from native._sources.shards import shard
from native.host._jpeg_index import default_index
from tests.compat.datasets.files import assert_same, write
from tests.images import photo
from tests.native.sources.shards.conftest import offsets_dir, server  # noqa: F401
from tests.native.sources.shards.writers import WRITERS, encoded, example_of, rows_of, write_shards

TRAIN = transforms.Compose(
    [transforms.RandomResizedCrop(8), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
)
WINDOW = 30_000


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(shard, "BLOCK_BYTES", 8192)


@pytest.fixture
def folder(tmp_path):
    for n in range(11):
        write(tmp_path / f"folder/{n:02d}/a.jpg", encoded(n))
    return datasets.ImageFolder(tmp_path / "folder", TRAIN)


def epoch(dataset, like_torch=False, **options):
    dc.manual_seed(0, like_torch=like_torch)
    return [[np.asarray(part) for part in batch] for batch in DataLoader(dataset, 4, **options)]


def test_samples_are_an_image_folders(tmp_path, folder):
    paths = write_shards(tmp_path, "tar")
    shards, folder.transform = datasets.Shards(paths, "jpg", "cls"), None
    assert_same(list(shards), list(folder))
    assert (shards.targets, shards.files) == (folder.targets, list(map(str, paths)))
    assert "Number of datapoints: 11\n    Shards: 2" in repr(shards)
    assert datasets.Shards(paths, "jpg", ("txt", "cls"), lambda image: image.mode, list)[2] == (
        "RGB",
        ["café 2", 2],
    )
    assert datasets.Shards(paths, "jpg", transform=lambda image: image.size)[0] == (20, 16)
    assert datasets.Shards(paths, "jpg", "__folder__").class_to_idx == {"part-0": 0, "part-1": 1}
    with pytest.raises(ValueError, match="nothing for target_transform"):
        datasets.Shards(paths, "jpg", target_transform=int)


@pytest.mark.parametrize("kind", ["tar", "snappy.parquet", "tfrecord"])
def test_whole_batches_are_an_image_folders(tmp_path, monkeypatch, folder, kind):
    shards = datasets.Shards(write_shards(tmp_path, kind), "jpg", "cls", TRAIN)
    expected = epoch(folder, shuffle=True)
    with monkeypatch.context() as patch:
        patch.setattr(type(shards._source), "_open", lambda *_: pytest.fail("A sample was loaded alone."))
        assert_same(epoch(shards, shuffle=True), expected)
        assert_same(epoch(Subset(shards, [9, 2, 10])), epoch(Subset(folder, [9, 2, 10])))
        first, second = (datasets.Shards(path, "jpg", "cls", TRAIN) for path in shards.files)
        assert_same(epoch(first + second, shuffle=True), expected)
    captioned = datasets.Shards(shards.files, "jpg", "txt", TRAIN, lambda text: int(text.split()[1]))
    assert_same(epoch(captioned, shuffle=True, like_torch=True), epoch(folder, shuffle=True, like_torch=True))
    shards.target_transform = folder.target_transform = lambda label: label / 2
    with monkeypatch.context() as patch:
        patch.setattr(type(shards._source), "_open", lambda *_: pytest.fail("A sample was loaded alone."))
        assert_same(epoch(shards, on_error="skip"), epoch(folder))
    assert_same(*(epoch(first + folder, shuffle=True, like_torch=True) for first in (shards, folder)))


class Own(datasets.Shards):
    def __getitem__(self, index):
        image, label = super().__getitem__(index)
        return image, label + 100


@pytest.mark.parametrize(("context", "workers"), [("fork", 2), ("spawn", 1)])
def test_workers_download_each_block_once(server, tmp_path, context, workers):  # noqa: F811
    class Shifted(datasets.Shards):
        def __getitem__(self, index):
            image, label = super().__getitem__(index)
            return np.array(image)[:8, :8], label + 100

    paths = write_shards(server.folder, "tar", (20, 20))
    local, remote = (Shifted(files, "jpg", "cls") for files in (paths, server.url + "part-{0,1}.tar"))
    server.sent.clear()
    options = {"num_workers": workers, "multiprocessing_context": context}
    assert_same(
        epoch(remote, sampler=BlockShuffleSampler(remote, WINDOW), **options),
        epoch(local, sampler=BlockShuffleSampler(local, WINDOW)),
    )
    assert len(server.sent) == len(remote._source._blocks.sizes)


def test_workers_read_array_records(tmp_path, folder):
    from array_record.python.array_record_data_source import ArrayRecordDataSource
    from array_record.python.array_record_module import ArrayRecordWriter

    writer = ArrayRecordWriter(path := str(tmp_path / "a.array_record"), "group_size:1")
    for row in rows_of(range(11)):
        writer.write(example_of(row))
    writer.close()
    records = datasets.Shards(ArrayRecordDataSource([path]), "jpg", "cls", TRAIN)
    # ArrayRecord's reader can crash in a fork of a process that has used it.
    expected = epoch(folder, num_workers=1, like_torch=True)
    assert_same(epoch(records, num_workers=1, like_torch=True, multiprocessing_context="spawn"), expected)
    listed = datasets.Shards([example_of(row) for row in rows_of(range(11))], "jpg", "cls", TRAIN)
    assert_same(epoch(listed, num_workers=1, like_torch=True, timeout=30), expected)


def test_a_loader_becomes_a_native_pipeline(tmp_path, folder):
    shards = datasets.Shards(write_shards(tmp_path, "tar"), "jpg", "cls", TRAIN)
    batches = []
    for dataset in (shards, folder):
        dc.manual_seed(0)
        (batch,) = DataLoader(Subset(dataset, [9, 2, 10, 4]), 4).to_native()
        batches.append([np.asarray(batch[name]) for name in ("image", "label")])
    assert_same(*batches)


def test_a_photo_in_a_shard_is_indexed(tmp_path):
    file = io.BytesIO()
    Image.fromarray(photo(203, 307)).save(file, "JPEG", comment=str(tmp_path))
    content = WRITERS["tar"]([{"jpg": file.getvalue(), "cls": 0}])
    shards = datasets.Shards(write(tmp_path / "a.tar", content), "jpg", "cls", TRAIN)
    loader, before = DataLoader(shards), len(default_index())
    assert len([*loader, *loader]) == 2 and len(default_index()) == before + 1


@pytest.mark.parametrize("cls", [datasets.Shards, Own])
def test_a_cache_spares_the_second_read(tmp_path, monkeypatch, cls):
    shards = cls(write_shards(tmp_path, "tar"), "jpg", "cls", TRAIN)
    expected = epoch(shards)
    assert_same(epoch(shards, cache=tmp_path / "images"), expected)
    monkeypatch.delattr(type(shards._source._shards[0].file), "_read")
    assert_same(epoch(shards, cache=tmp_path / "images"), expected)


def test_a_wrong_checksum_is_skipped_on_the_whole_batch_route(tmp_path):
    content = WRITERS["zip"](rows_of(range(6))).replace(encoded(1)[-20:-10], bytes(10))
    shards = datasets.Shards(write(tmp_path / "a.zip", content), "jpg", "cls", TRAIN)
    with pytest.raises(OSError, match=r"a\.zip .*sample '0001' has a wrong checksum.*download it again"):
        epoch(shards)
    with pytest.warns(UserWarning, match="Skipped sample 1.*checksum"):
        assert [labels.tolist() for _, labels in epoch(shards, on_error="skip")] == [[0, 2, 3, 4], [5]]


def test_bad_samples_can_be_skipped(tmp_path):
    rows = rows_of(range(1, 8))
    rows[1]["jpg"] = b"no image"
    del rows[4]["cls"]
    shards = datasets.Shards(write(tmp_path / "a.tar", WRITERS["tar"](rows)), "jpg", "cls", TRAIN)
    with pytest.raises(OSError, match=r"sample '0002' of .*a\.tar"):
        epoch(shards)
    with pytest.warns(UserWarning, match="Skipped sample"):
        assert [labels.tolist() for _, labels in epoch(shards, on_error="skip")] == [[1, 3, 4, 6], [7]]


@pytest.fixture
def many(tmp_path):
    return datasets.Shards(write_shards(tmp_path, "tar", (50, 51)), "jpg", "cls", TRAIN)


def one_device():
    return NamedSharding(Mesh(jax.devices()[:1], "data"), PartitionSpec("data"))


def blocks_of(dataset, indices):
    return dataset._source._blocks.of(np.asarray(indices)).tolist()


def test_the_sampler_gives_each_sample_once_and_keeps_few_blocks_open(many):
    dc.manual_seed(0)
    sampler = BlockShuffleSampler(many, WINDOW)
    first, second = list(sampler), list(sampler)
    assert sorted(first) == sorted(second) == list(range(len(sampler))) != first != second
    blocks = blocks_of(many, first)
    left, begun, sizes = collections.Counter(blocks), set(), []
    for block in blocks:
        begun.add(block)
        sizes.append(sum(many._source._blocks.sizes[each] for each in begun if left[each]))
        left[block] -= 1
    assert WINDOW / 2 < max(sizes) <= WINDOW
    dc.manual_seed(0)
    assert list(sampler) == first


def test_a_seed_and_an_epoch_fix_the_order(many):
    sampler = BlockShuffleSampler(many, WINDOW, seed=1)
    first = list(sampler)
    assert list(sampler) == first
    sampler.set_epoch(1)
    assert list(sampler) != first
    assert list(BlockShuffleSampler(many, shuffle=False)) == list(range(101))


def test_a_subset_is_shuffled_by_its_blocks(many):
    subset = Subset(Subset(many, range(100, -1, -1)), range(0, 101, 2))
    order = list(BlockShuffleSampler(subset, window=1))
    assert sorted(order) == list(range(51))
    blocks = blocks_of(many, [100 - 2 * index for index in order])
    assert np.count_nonzero(np.diff(blocks)) == len(set(blocks)) - 1


@pytest.mark.parametrize("shuffle", [True, False])
def test_processes_share_a_block_only_where_their_stretches_meet(many, shuffle):
    def shares(**options):
        samplers = [
            BlockShuffleSampler(many, WINDOW, shuffle=shuffle, num_replicas=3, rank=rank, **options)
            for rank in range(3)
        ]
        assert all(len(sampler) == len(list(sampler)) for sampler in samplers)
        return [list(sampler) for sampler in samplers]

    sampler = BlockShuffleSampler(many, WINDOW, shuffle=shuffle, num_replicas=3)
    order = np.concatenate(list(DataLoader(many, 12, sampler=sampler, sharding=one_device()).batch_sampler))
    rows = [order[np.arange(101) % 12 // 4 == process].tolist() for process in range(3)]
    for parts, count, distinct in [(rows, 101, 101), (shares(), 102, 101), (shares(drop_last=True), 99, 99)]:
        seen = [index for part in parts for index in part]
        assert (len(seen), len(set(seen))) == (count, distinct)
        assert sum(len(set(blocks_of(many, part))) for part in parts) <= len(set(blocks_of(many, seen))) + 3


@pytest.mark.filterwarnings("error:These shards")
def test_a_remote_epoch_resumes_exactly(server):  # noqa: F811
    write_shards(server.folder, "tar", (20, 20))

    def loader(seed):
        dc.manual_seed(seed)
        shards = datasets.Shards(server.url + "part-{0..1}.tar", "jpg", "cls", TRAIN)
        return DataLoader(shards, 4, sampler=BlockShuffleSampler(shards, WINDOW))

    first = loader(0)
    batches = iter(first)
    seen = [next(batches) for _ in range(3)]
    state, rest = first.state_dict(), list(batches)
    second = loader(1)
    second.load_state_dict(state)
    assert_same(list(second), rest)
    assert sorted(int(label) for _, labels in seen + rest for label in labels) == list(range(40))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "window must be"),
        ({"num_replicas": 2}, "needs rank too"),
        ({"rank": 0}, "below num_replicas=None"),
        ({"num_replicas": 2, "rank": 2}, "rank must be"),
        ({"drop_last": True}, "pass it to the loader"),
    ],
)
def test_the_samplers_bad_arguments_are_named(many, options, message):
    with pytest.raises(ValueError, match=message):
        list(BlockShuffleSampler(many, **options))


def test_a_rank_and_a_sharding_would_split_the_data_twice(many):
    sampler = BlockShuffleSampler(many, num_replicas=2, rank=0)
    with pytest.raises(ValueError, match="would split the data again"):
        DataLoader(many, 4, sampler=sampler, sharding=one_device())


def test_shuffle_warns_where_it_is_slow_and_is_still_torchs(server, folder, recwarn):  # noqa: F811
    DataLoader(datasets.Shards(write_shards(server.folder, "tar"), "jpg", "cls"), shuffle=True)
    remote = datasets.Shards(server.url + "part-{0,1}.tar", "jpg", "cls", TRAIN)
    DataLoader(remote)
    assert not [each for each in recwarn if "BlockShuffleSampler" in str(each.message)]
    with pytest.warns(UserWarning, match="remote.*BlockShuffleSampler") as caught:
        DataLoader(Subset(remote, [1, 2]), shuffle=True)
    assert caught[0].filename == __file__
    assert_same(epoch(remote, shuffle=True), epoch(folder, shuffle=True))


def test_the_sampler_needs_shards(folder):
    with pytest.raises(TypeError, match="is a ImageFolder"):
        BlockShuffleSampler(folder)


def test_a_photo_that_is_decoded_in_part_has_pillows_pixels():
    file = io.BytesIO()
    Image.fromarray(photo(200, 300)).save(file, "JPEG")
    shards = datasets.Shards([file.getvalue()], transform=lambda image: image.crop((9, 20, 150, 99)))
    native.host.warm_up()
    loader = DataLoader(shards, collate_fn=lambda images: np.asarray(images[0]))
    for _ in ("seen", "indexed", "from the index"):
        np.testing.assert_array_equal(*loader, Image.open(file).crop((9, 20, 150, 99)))
