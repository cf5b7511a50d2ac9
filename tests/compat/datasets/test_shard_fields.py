"""The fields of a sample in shards, and choosing samples by them."""

import io
import json
import warnings
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import datarax_compat as dc
import native
from datarax_compat import datasets, transforms, tv_tensors
from datarax_compat.transforms import v2
from datarax_compat.utils.data import BlockShuffleSampler, DataLoader
from tests.compat.data import loaders
from tests.compat.datasets.files import assert_same, write
from tests.compat.datasets.test_shards import TRAIN, epoch, small_blocks  # noqa: F401
from tests.native.sources.shards.conftest import offsets_dir, server  # noqa: F401
from tests.native.sources.shards.writers import WRITERS, encoded, pixels_of, rows_of, write_shards, zip_of


def png_of(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def mask_of(n):
    return pixels_of(encoded(n))[..., 0] // 64


def described(numbers):
    return [
        row
        | {"png": png_of(mask_of(n)), "json": json.dumps({"Size": [n, 2 * n], "score": n / 2 if n else None})}
        for n, row in zip(numbers, rows_of(numbers), strict=True)
    ]


def shards_of(folder, kind, rows, *arguments, **options):
    return datasets.Shards(write(folder / f"a.{kind}", WRITERS[kind](rows)), *arguments, **options)


@pytest.mark.parametrize("kind", ["tar", "zip", "parquet", "tfrecord"])
def test_a_target_is_any_set_of_fields(tmp_path, kind):
    target = {"mask": "png", "again": "jpg", "label": "cls", "caption": "txt"}
    decode = {"png": "mask", "jpg": "image", "txt": "bytes", "cls": int}
    image, fields = shards_of(tmp_path, kind, described([1, 3]), "jpg", target, decode=decode)[1]
    assert (list(fields), fields["label"], fields["caption"]) == (list(target), 3, "café 3".encode())
    assert_same(fields["again"], image)
    assert isinstance(fields["mask"], tv_tensors.Mask)
    np.testing.assert_array_equal(fields["mask"][0], mask_of(3), strict=True)
    with pytest.raises(ValueError, match="would not move a further image or mask"):
        native.ShardSource(tmp_path / f"a.{kind}", "jpg", "png", decode={"png": "mask"})[0]
    raw = shards_of(tmp_path, kind, described([1, 3]), None, "jpg")
    assert list(raw) == [encoded(1), encoded(3)]


@pytest.mark.parametrize("kind", ["tar", "zip", "parquet", "tfrecord"])
def test_a_path_leads_into_json(tmp_path, kind):
    shards = shards_of(tmp_path, kind, described(range(3)), "jpg", ("json.Size.1", "json.score"))
    assert (shards[2][1], shards.targets[0]) == ((4, 1.0), (0, None))
    with pytest.raises(ValueError, match=r"'json\.score' is (missing from|null in|empty in) sample"):
        shards[0]
    np.testing.assert_array_equal(shards.metadata("cls", "json.score"), [[0, np.nan], [1, 0.5], [2, 1]])
    with pytest.raises(ValueError, match=r"No sample has the field 'json\.size'"):
        shards.metadata("json.size")
    with pytest.raises(TypeError, match=r"'txt' of sample .* is a str, not a number"):
        shards.metadata("txt")


def test_samples_with_no_image_may_start_with_their_key_and_feed_a_pipeline(tmp_path):
    assert shards_of(tmp_path, "tar", rows_of(range(2)), None, ("__key__", "txt"))[1] == ("0001", "café 1")
    batch = native.Pipeline(native.ShardSource(tmp_path / "a.tar", None, ("cls", "txt")), [], 2).step()
    assert (batch["cls"].tolist(), list(batch["txt"])) == ([0, 1], ["café 0", "café 1"])
    with pytest.raises(TypeError, match="image must name the field"):
        datasets.Shards(tmp_path / "a.tar", None, "__key__")


def test_a_field_has_one_type_across_formats(tmp_path):
    kinds = "tar", "parquet", "tfrecord"
    files = [write(tmp_path / f"a.{kind}", WRITERS[kind](described([1]))) for kind in kinds]
    assert datasets.Shards(files, "jpg", ("txt", "json.score", "cls")).targets == [("café 1", 0.5, 1)] * 3
    with pytest.raises(ValueError, match=r"'json' holds parsed JSON in .*a\.tar, and text in"):
        datasets.Shards(files, "jpg", "json")


def test_files_may_be_a_series_and_a_records_image_an_array(tmp_path):
    import pandas as pd

    path = write(tmp_path / "a.zip", zip_of([("train/0.jpg", encoded(0)), ("val/1.jpg", encoded(1))]))
    (image,) = datasets.Shards(pd.Series([path], index=[5]), "jpg", root=Path("val"))
    assert_same(datasets.Shards([{"file": np.frombuffer(encoded(1), np.uint8)}], "file")[0], image)
    with pytest.raises(TypeError, match=r"files must be .* but is a dict"):
        datasets.Shards({"train": path}, "jpg")


def test_a_joint_transform_moves_the_mask_with_the_image(tmp_path):
    rows = [{"cls": n, "a.png": png_of(mask_of(n)), "b.png": png_of(mask_of(n))} for n in range(4)]
    joint = v2.Compose([v2.RandomCrop(8), v2.RandomHorizontalFlip(), v2.PILToTensor()])
    shards = shards_of(tmp_path, "tar", rows, "a.png", "b.png", transforms=joint, decode={"b.png": "mask"})
    ((images, masks),) = epoch(shards)
    np.testing.assert_array_equal(images[:, :1], masks, strict=True)
    labelled = shards_of(tmp_path, "tar", rows, "a.png", "cls", transforms=lambda image, n: (image.width, -n))
    assert_same(epoch(labelled), [[np.full(4, 20, np.int32), -np.arange(4, dtype=np.int32)]])
    with pytest.raises(ValueError, match="nothing for transform"):
        shards_of(tmp_path, "tar", rows, None, "cls", TRAIN)


def test_a_format_of_ones_own_is_a_sequence_of_dicts(tmp_path):
    class Lines:
        def __len__(self):
            return 6

        def __getitem__(self, index):
            return {"photo": encoded(index), "about": {"label": index}}

    own = datasets.Shards(Lines(), "photo", "about.label", TRAIN)
    tar = shards_of(tmp_path, "tar", rows_of(range(6)), "jpg", "cls", TRAIN)
    assert_same(epoch(own, like_torch=True), epoch(tar, like_torch=True))
    assert own.filter(lambda about: about["label"] % 2, "about").targets == [1, 3, 5]


@pytest.mark.parametrize("form", ["parquet", "arrow"])
def test_hugging_faces_images_are_turned_as_it_turns_them(tmp_path, form):
    import datasets as hugging_face

    files = []
    for orientation, kind in zip(range(1, 9), ["JPEG", "JPEG", "PNG", "WEBP"] * 2, strict=True):
        (tags := Image.Exif())[0x0112] = orientation
        Image.fromarray(pixels_of(encoded(orientation))).save(file := io.BytesIO(), kind, exif=tags)
        files.append(file.getvalue())
    features = hugging_face.Features(
        image=hugging_face.Image(), grey=hugging_face.Image("L"), label=hugging_face.Value("int64")
    )
    theirs = hugging_face.Dataset.from_dict({"image": files, "grey": files, "label": range(8)}, features)
    theirs.to_parquet(tmp_path / "a.parquet") if form == "parquet" else theirs.save_to_disk(tmp_path)
    crop = transforms.Compose([transforms.CenterCrop(8), transforms.PILToTensor()])
    for column in ("image", "grey"):
        expected = [row[column].convert("RGB") for row in theirs]
        ours = datasets.Shards(tmp_path / f"*.{form}", column, "label")
        for (image, _), other in zip(ours, expected, strict=True):
            np.testing.assert_array_equal(image, other)
        ours.transform = crop
        images = np.concatenate([images for images, _ in epoch(ours, cache=tmp_path / "images")])
        np.testing.assert_array_equal(images, [np.asarray(crop(image)) for image in expected])
    plain = shards_of(tmp_path / "plain", "parquet", [{"jpg": files[5]}], "jpg")
    assert plain[0].size == Image.open(io.BytesIO(files[5])).size


def tokens(caption):
    return dc.tensor(list(caption.encode().ljust(8)))


@pytest.mark.parametrize(
    ("kind", "target", "function", "workers"),
    [
        ("tar", "txt", tokens, 0),
        ("tar", "txt", tokens, 2),
        ("tfrecord", "txt", None, 2),
        ("parquet", ("txt", "cls"), None, 0),
        ("zip", {"image": "json.Size", "text": "txt"}, None, 0),
    ],
)
def test_any_stored_target_keeps_whole_batches(tmp_path, kind, target, function, workers):
    rows = described(range(7))
    shards = shards_of(tmp_path, kind, rows, "jpg", target, TRAIN, function)
    batches = loaders.epochs(loader := DataLoader(shards, 4, num_workers=workers))
    assert loader.explain().way == "whole batches"
    images = loaders.epochs(DataLoader(shards_of(tmp_path / "b", kind, rows, "jpg", "cls", TRAIN), 4))
    targets = DataLoader(loaders.called(shards), 4)
    loaders.assert_same(batches, [[a[0], b[1]] for a, b in zip(images, targets, strict=True)], 1e-5)


def test_parts_with_stored_labels_and_parts_without_share_whole_batches(tmp_path):
    parts = [
        shards_of(tmp_path / name, "tar", described(range(3)), "jpg", name, TRAIN)
        for name in ("cls", "json.Size.0")
    ]
    loader = DataLoader(parts[0] + parts[1], 2)
    assert loaders.joined([labels for _, labels in loader]).tolist() == parts[0].targets + parts[1].targets
    assert loader.explain().way == "whole batches"
    assert loader.to_native().step()["label"].tolist() == [0, 1]


def test_a_decoder_of_the_users_is_called_sample_by_sample(tmp_path):
    shards = shards_of(tmp_path, "tar", rows_of(range(2)), "jpg", "txt", TRAIN, decode={"txt": len})
    assert "'txt' has a decoder" in " ".join(DataLoader(shards, 1).explain().reasons)


def test_remote_captions_are_read_with_their_blocks(server, monkeypatch):  # noqa: F811
    monkeypatch.setattr("native._sources.shards.shard.BLOCK_BYTES", 30_000)
    (path,) = write_shards(server.folder, "tar", (200,))
    shards = datasets.Shards(server.url + path.name, "jpg", "txt", TRAIN, cache_limit=400_000)
    server.sent.clear()
    with warnings.catch_warnings(action="error"):
        batches = list(DataLoader(shards, 32, sampler=BlockShuffleSampler(shards, 100_000)))
    assert sorted(text for _, texts in batches for text in texts) == sorted(f"café {n}" for n in range(200))
    assert len(server.sent) < 2 * len(shards._source._blocks.sizes)


def test_a_null_costs_only_its_sample(tmp_path):
    rows = rows_of(range(4))
    rows[1]["cls"] = None
    shards = shards_of(tmp_path, "parquet", rows, "jpg", "cls", TRAIN)
    assert shards.targets == [0, None, 2, 3]
    with pytest.raises(ValueError, match=r"(?s)'cls' is null in sample 1.*while loading sample 1"):
        epoch(shards)
    with pytest.warns(UserWarning, match="Skipped sample 1.*null"):
        assert epoch(shards, on_error="skip")[0][1].tolist() == [0, 2, 3]
    assert DataLoader(shards.filter(lambda label: label is not None), 2).explain().way == "whole batches"


@pytest.mark.parametrize("kind", ["tar", "zip", "snappy.parquet"])
def test_a_filter_reads_no_image_and_keeps_the_route_and_the_blocks(tmp_path, monkeypatch, kind):
    shards = shards_of(tmp_path, kind, described(range(40)), "jpg", "cls", TRAIN)
    with monkeypatch.context() as patch:
        values = native.ShardSource._values
        patch.setattr(native.ShardSource, "_values", lambda *given: 0 not in given[2] and values(*given))
        kept = shards.filter(lambda size, text: size[0] % 3 and text != "café 5", ["json.Size", "txt"])
        kept = kept.filter(lambda label: label < 30)
    numbers = [n for n in range(30) if n % 3 and n != 5]
    assert (kept.targets, len(shards)) == (numbers, 40)
    assert_same(epoch(kept, shuffle=True), epoch(dc.utils.data.Subset(shards, numbers), shuffle=True))
    assert DataLoader(kept, 4).explain().way == "whole batches"
    blocks = shards._source._blocks_of(np.array(numbers)[list(BlockShuffleSampler(kept, window=1))])
    assert np.count_nonzero(np.diff(blocks)) == len(set(blocks)) - 1


def test_a_filter_of_remote_parquet_downloads_only_its_columns(server):  # noqa: F811
    paths = write_shards(server.folder, "snappy.parquet", (40,))
    shards = datasets.Shards(server.url + paths[0].name, "jpg", "cls")
    server.sent.clear()
    assert shards.filter(lambda text: text.endswith("7"), "txt").targets == [7, 17, 27, 37]
    assert sum(server.sent) < pq.read_metadata(paths[0]).serialized_size + 2 * len(encoded(0))


def test_a_filter_names_what_goes_wrong(tmp_path):
    rows = described(range(3))
    rows[2]["json"] = "{cut"
    shards = shards_of(tmp_path, "tar", rows, "jpg")
    with pytest.warns(UserWarning, match="1 values can't be read.*'0002'"):
        assert len(shards.filter(lambda score: score is not None, "json.score")) == 1
    with pytest.raises(TypeError, match=r"(?s)while filtering sample '0000'.*None for what it lacks"):
        shards.filter(lambda score: score > 0, "json.score")
    with pytest.raises(ValueError, match="keeps none of the 3"):
        shards.filter(lambda label: False, "cls")
    with pytest.raises(ValueError, match="name the fields"):
        shards.filter(bool)


@pytest.mark.parametrize(("kind", "target"), [("tar", "cls"), ("arrow", "txt"), ("snappy.parquet", "cls")])
def test_lost_storage_is_not_skipped(tmp_path, kind, target):
    paths = write_shards(tmp_path, kind)
    shards = datasets.Shards(paths, "jpg", target, TRAIN)
    paths[1].unlink()
    with pytest.raises(native.StorageError, match=rf"part-1\.{kind}"):
        epoch(shards, on_error="skip")
