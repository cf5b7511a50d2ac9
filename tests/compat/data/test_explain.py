import types

import pytest
from PIL import Image

import datarax_compat
from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat._chains import step_clock
from datarax_compat.utils.data import DataLoader
from datarax_compat.utils.data._loader import iterator
from native import host
from native.functional._steps import Colour
from native.host._pending import sources
from native.host._pending.steps import Frame
from tests.compat.data.loaders import Calling, assert_same, epochs, normalized, own_dataset, train
from tests.images import photo


def test_whole_batches_are_split_into_host_and_jitted_steps(folder):
    loader = DataLoader(
        datasets.ImageFolder(folder, normalized(T, T.RandomResizedCrop(11), T.ColorJitter(0.1))), 4
    )
    list(loader)
    told = loader.explain()
    assert (told.way, told.reasons, told.compiles, told.samples) == ("whole batches", (), 2, 14)
    assert told.host == ("decode", "RandomResizedCrop")
    assert told.jitted == ("ColorJitter", "ToTensor", "Normalize", "ChannelsFirst")
    assert told.host_seconds > 0 and told.jitted_seconds > 0
    assert "RandomResizedCrop" in str(told) and "2 compiles" in str(told)


@pytest.mark.parametrize("workers", [0, 1])
def test_the_users_step_that_forces_the_slow_path_is_named(folder, workers):
    def cutout(image):
        return image

    chain = normalized(T, T.RandomResizedCrop(24), cutout, T.RandomHorizontalFlip())
    told = DataLoader(datasets.ImageFolder(folder, chain), 7, num_workers=workers).explain()
    assert told.way == "deferred" and "step 1 (cutout)" in told.reasons[0]
    assert told.host[:3] == ("ImageFolder.__getitem__", "RandomResizedCrop", "cutout")
    assert told.jitted == ("ToTensor", "Normalize") and told.host_seconds > 0


def test_code_that_uses_a_value_before_collation_is_reported(folder):
    inner = own_dataset(folder, train())
    told = DataLoader(Calling(14, lambda index: inner[index][0].numpy()), 7).explain()
    assert (told.way, told.jitted, told.compiles) == ("eager", (), 0)
    assert any("Calling.__getitem__ needs the values" in reason for reason in told.reasons)


def test_explaining_a_new_loader_does_not_change_its_batches(folder):
    loader = DataLoader(datasets.ImageFolder(folder, train()), 7, shuffle=True)
    expected = epochs(DataLoader(loader.dataset, 7, shuffle=True))
    datarax_compat.manual_seed(0)
    state = loader.state_dict()
    loader.explain()
    assert loader.state_dict() == state
    assert_same(list(loader), expected)


@pytest.fixture
def clock(monkeypatch):
    """The loader's time, which passes only when a test adds to it."""
    clock = types.SimpleNamespace(now=0.0)
    clock.perf_counter = lambda: clock.now
    monkeypatch.setattr(step_clock, "perf_counter", clock.perf_counter)
    monkeypatch.setattr(iterator, "time", clock)
    return clock


def costing(clock, seconds):
    def step(image):
        clock.now += seconds
        return image

    return step


@pytest.mark.parametrize(
    ("cores", "step_time", "advice"),
    [
        (1, 8, "speed up step 0 (Lambda of step), or put built-in steps in its place, since it takes 75%"),
        (8, 8, "set num_workers=8"),
        (8, 8 * 99, "none, since the loop hardly waits"),
    ],
)
def test_each_own_step_has_its_time_and_the_best_change_is_named(
    folder, clock, monkeypatch, cores, step_time, advice
):
    monkeypatch.setattr(host, "usable_cores", lambda: cores)
    nested = T.RandomApply([T.Lambda(costing(clock, 3))], 1)
    loader = DataLoader(
        datasets.ImageFolder(folder, normalized(T, T.Resize((8, 8)), costing(clock, 1), nested)), 2
    )
    for _ in loader:
        clock.now += step_time
    told = loader.explain()
    own = {name: seconds for name, seconds in told.step_seconds.items() if seconds}
    assert own == {"step 1 (step)": 1, "step 0 (Lambda of step)": 3} and told.host_seconds == 4
    assert told.waiting == pytest.approx(8 / (8 + step_time))
    assert told.advice.startswith(advice) and advice in str(told)


def test_work_that_waited_is_charged_to_the_step_that_asked_for_it(tmp_path, clock, monkeypatch):
    def slowed(owner, name, seconds):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: costing(clock, seconds)(real(*arguments)))

    def darken(image):
        return T.functional.adjust_brightness(image, 0.5)

    def look(image):
        return image.rotate(9)

    Image.fromarray(photo(200, 200)).save(path := tmp_path / "photo.jpg")
    slowed(sources, "_decode", 8)
    slowed(Colour, "compute", 2)
    slowed(Frame, "compute", 1)
    chain = normalized(T, darken, T.Pad(2), look, darken)
    told = DataLoader(Calling(1, lambda index: chain(Image.open(path)))).explain()
    charged = {name: seconds for name, seconds in told.step_seconds.items() if seconds}
    assert charged == {
        "decoding and resizing": 8,
        "step 0 (darken)": 2,
        "built-in steps": 1,
        "step 3 (darken)": 2,
    }


def test_a_cache_is_advised_only_where_it_would_hold_something(folder):
    dataset = datasets.ImageFolder(folder, train())
    assert 'cache="memory"' in DataLoader(dataset, 7).explain().advice
    assert "cache" not in DataLoader(dataset, 7, cache="memory").explain().advice
    assert "cache" not in DataLoader(own_dataset(folder, train()), 7).explain().advice
