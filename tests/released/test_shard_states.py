"""A state from before class folders had `ImageFolder`'s order resumes with the samples that it had left."""

import functools
import gzip
import itertools
import json
import shutil
from pathlib import Path

import pytest

import native
from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat.utils.data import DataLoader
from native._sources.shards.source import reordered
from tests.released.shard_states import COUNT, NAMES, built, cases, image, numbers, write_archives, write_zip

STORED = json.loads(gzip.decompress(Path(__file__).with_name("shard_states.json.gz").read_bytes()))
OF_SOME = [name for name in STORED if name.startswith("some")]
pytestmark = pytest.mark.filterwarnings("ignore:Skipped")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_archives(folder := tmp_path_factory.mktemp("archives"))
    return folder


def resumed(make, state, **options):
    (loader := built(make)).load_state_dict(json.loads(json.dumps(state)), **options)
    return loader


def assert_goes_on(make, stored):
    rest = numbers(itertools.islice(loader := resumed(make, stored["state"]), 1))
    loader = resumed(make, loader.state_dict())
    assert rest + numbers(loader) == stored["rest"]
    following = numbers(itertools.islice(batches := iter(loader), 2))
    state, rest = loader.state_dict(), numbers(batches)
    assert state["version"] == 3 and numbers(resumed(make, state)) == rest
    assert sorted(following + rest) == sorted(stored["seen"] + stored["rest"])


@pytest.mark.parametrize("name", [name for name in STORED if name not in OF_SOME])
def test_the_rest_follows_and_can_be_interrupted_again(name, folder):
    assert_goes_on(cases(folder)[name], STORED[name])


def test_the_next_epoch_has_the_order_of_an_image_folder(folder):
    list(loader := resumed(cases(folder)["tars in turn"], STORED["tars in turn"]["state"]))
    assert [NAMES[n] for n in numbers(loader)] == sorted(NAMES)


def test_skipped_samples_have_todays_indices(folder):
    list(loader := resumed(cases(folder)["skipping"], STORED["skipping"]["state"]))
    assert loader.skipped and all(NAMES.index(sorted(NAMES)[at]) % 5 == 0 for at, _ in loader.skipped)


@pytest.mark.parametrize("name", OF_SOME)
def test_what_picks_by_index_needs_the_stored_order(name, folder):
    with pytest.raises(ValueError, match=r"archive's order.*stored_order=True"):
        resumed(cases(folder)[name], STORED[name]["state"])
    reordered.clear()
    assert_goes_on(cases(folder, stored_order=True)[name], STORED[name])


class Calling:
    def __init__(self, function):
        self.function = function

    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        return self.function(index)


def opened(folder, files="all.zip", **options):
    return datasets.Shards(
        folder / files, "png", "__folder__", T.PILToTensor(), offsets_dir=folder, **options
    )


def open_and_read(folder, options, index):
    return opened(folder, **options)[index]


def by_closure(folder, **options):
    shards = opened(folder, **options)
    return Calling(lambda index: shards[index])


REACHED = {
    "by a closure": by_closure,
    "read beforehand": lambda folder, **options: list(opened(folder, **options)),
    "opened late": lambda folder, **options: Calling(functools.partial(open_and_read, folder, options)),
}


@pytest.mark.parametrize(
    ("way", "options"),
    [
        *((way, {}) for way in REACHED),
        ("opened late", {"on_error": "skip"}),
        ("opened late", {"num_workers": 2}),
    ],
)
def test_shards_that_the_loader_cannot_see_never_give_other_samples(way, options, folder):
    def make(**order):
        return lambda: DataLoader(REACHED[way](folder, **order), 3, shuffle=True, **options)

    with pytest.raises(ValueError, match=r"all\.zip in the archive's order.*stored_order=True"):
        next(iter(resumed(make(), STORED["zip"]["state"])))
    reordered.clear()
    assert numbers(resumed(make(stored_order=True), STORED["zip"]["state"])) == STORED["zip"]["rest"]


def test_a_spawned_worker_that_opens_shards_refuses_them_too(folder):
    options = {"num_workers": 1, "multiprocessing_context": "spawn"}
    loader = resumed(
        lambda: DataLoader(REACHED["opened late"](folder), 3, shuffle=True, **options), STORED["zip"]["state"]
    )
    with pytest.raises(ValueError, match="stored_order=True"):
        next(iter(loader))


def test_a_pipeline_whose_source_opens_shards_late_refuses_them(folder):
    source = Calling(lambda index: {"label": opened(folder, "*.tar")[index][1]})
    pipeline = resumed(
        lambda: native.Pipeline(source, [], batch_size=3, shuffle=True), STORED["pipeline"]["state"]
    )
    with pytest.raises(ValueError, match="stored_order=True"):
        next(iter(pipeline))


def test_other_shards_are_no_hindrance_to_a_built_in_dataset_or_to_later_epochs(folder):
    own = resumed(lambda: DataLoader(range(COUNT), 3, shuffle=True), STORED["zip"]["state"])
    assert len(list(own)) == COUNT // 3 - 2
    opened(folder, "*.tar")
    assert len(list(own)) == COUNT // 3
    assert numbers(resumed(cases(folder)["zip"], STORED["zip"]["state"])) == STORED["zip"]["rest"]
    fake = datasets.FakeData(COUNT, (3, 4, 4), transform=T.PILToTensor())
    assert len(list(resumed(lambda: DataLoader(fake, 3, shuffle=True), STORED["zip"]["state"]))) == 6


def test_a_loader_that_is_not_strict_goes_on_from_the_same_count(folder):
    stored = STORED[name := "some: a split"]
    assert len(numbers(resumed(cases(folder)[name], stored["state"], strict=False))) == len(stored["rest"])


def test_as_many_samples_that_are_not_the_same_are_refused(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    write_zip(tmp_path / "all.zip", [(name, image(0)) for name in [*NAMES[1:], "a/.git/0.png", "a/.1.png"]])
    with pytest.raises(ValueError, match=r"'a/\.1'.*was no sample"):
        resumed(cases(tmp_path)["zip"], STORED["zip"]["state"])


def test_a_subclass_that_keeps_the_first_samples_is_refused(folder):
    class First(datasets.Shards):
        def __len__(self):
            return 18

    shards = First(folder / "all.zip", "png", "__folder__", T.PILToTensor(), offsets_dir=folder)
    with pytest.raises(ValueError, match="stored_order=True"):
        resumed(lambda: DataLoader(shards, 3, shuffle=True), STORED["some: a split"]["state"])
