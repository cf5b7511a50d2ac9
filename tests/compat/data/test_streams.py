"""Iterable datasets are seeded as in torch, and resume with the same samples and draws."""

import io
import itertools
import json
import random
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import datarax_compat
from datarax_compat.utils.data import DataLoader, IterableDataset, default_collate, get_worker_info
from tests.compat.data.loaders import OURS, THEIRS
from tests.compat.data.test_resume_samplers import OwnState, check_every_point, run

COUNT = 9


def draws(library=datarax_compat):
    return random.random(), np.random.rand(), library.rand(()).item()


@pytest.mark.parametrize("stateful", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}], ids=str
)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_streams_draws_are_torchs(options, stateful):
    def epochs(side):
        class Stream(*[OwnState] * stateful, side.data.IterableDataset):
            kept = []

            def __iter__(self):
                return (draws(side.torch) for _ in range(4))

        for seed in (random.seed, np.random.seed, side.torch.manual_seed):
            seed(5)
        loader = side.data.DataLoader(Stream(), 2, collate_fn=list, **options)
        return [*loader, *loader]

    assert epochs(OURS) == epochs(THEIRS)


def test_ranks_that_are_seeded_alike_shuffle_alike(monkeypatch):
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(datarax_compat.randperm(20).tolist()[datarax_compat.distributed.get_rank() :: 2])

    for workers in (0, 1):
        seen = []
        for rank in range(2):
            monkeypatch.setattr(datarax_compat.distributed, "is_initialized", lambda: True)
            monkeypatch.setattr(datarax_compat.distributed, "get_rank", lambda rank=rank: rank)
            datarax_compat.manual_seed(0)
            seen += np.concatenate(list(DataLoader(Stream(), 5, num_workers=workers))).tolist()
        assert sorted(seen) == list(range(20))


class Buffered(IterableDataset):
    """Draws its order as it goes, and has no state."""

    def __iter__(self):
        left = list(range(COUNT))
        offset = get_worker_info().seed % 1000 if get_worker_info() else 0
        while left:
            yield offset + left.pop(random.randrange(len(left))), *draws()


class ShufflesAtTheTop(OwnState, IterableDataset):
    kept, done = ["done"], 0

    def __iter__(self):
        for index in np.random.permutation(COUNT)[self.done :]:
            self.done += 1
            yield int(index), *draws()
        self.done = 0


class PicksAsItGoes(OwnState, IterableDataset):
    kept, left = ["left"], None

    def __iter__(self):
        self.left = self.left or list(range(COUNT))
        while self.left:
            yield self.left.pop(random.randrange(len(self.left))), *draws()
        self.left = None


class ShufflesEachShard(OwnState, IterableDataset):
    kept, done = ["done"], 0

    def __iter__(self):
        while self.done < COUNT:
            first = self.done // 5 * 5
            for index in (first + np.random.permutation(min(5, COUNT - first)))[self.done - first :]:
                self.done += 1
                yield int(index), *draws()
        self.done = 0


WORKERS = [{}, {"num_workers": 1}, {"num_workers": 2, "persistent_workers": True}]


@pytest.mark.parametrize("options", WORKERS, ids=str)
@pytest.mark.parametrize("stream", [Buffered, ShufflesAtTheTop, PicksAsItGoes, ShufflesEachShard])
def test_a_stream_resumes_from_every_point(stream, options):
    check_every_point(lambda: DataLoader(stream(), 2, **options), epochs=2, every=2 if options else 1)


@pytest.mark.parametrize("stream", [Buffered, ShufflesAtTheTop, PicksAsItGoes])
def test_a_stream_resumes_though_the_collate_function_and_the_training_loop_draw_too(stream):
    def collate(samples):
        return [*default_collate(samples), datarax_compat.rand(1)]

    def train(loader):
        return ((batch, draws()) for batch in run(loader, 2))

    loader, resumed = (DataLoader(stream(), 2, collate_fn=collate) for _ in range(2))
    steps = train(loader)
    first = list(itertools.islice(steps, 2))
    state, expected = json.dumps(loader.state_dict()), list(steps)
    resumed.load_state_dict(json.loads(state))
    assert list(train(resumed)) == expected
    # After the step at which the two part, neither repeats the other's draws.
    epoch = (first + expected)[:5]
    loops = [draw for _, each in epoch[1:] for draw in each]
    streams = [draw for batch, _ in epoch for field in batch[1:4] for draw in field]
    assert not np.isin(np.float32(loops), np.float32(streams)).any()


def test_off_the_main_thread_our_own_draws_still_resume():
    class Stream(IterableDataset):
        def __iter__(self):
            return ((index, datarax_compat.rand(())) for index in datarax_compat.randperm(COUNT).tolist())

    seen = []
    thread = threading.Thread(
        target=lambda: seen.extend(check_every_point(lambda: DataLoader(Stream(), 2), 2))
    )
    thread.start()
    thread.join()
    assert len(seen) == 12


def test_a_stream_whose_state_holds_its_order_is_not_replayed():
    class Counted(PicksAsItGoes):
        def __iter__(self):
            return (made.append(sample) or sample for sample in super().__iter__())

    made, (loader, resumed) = [], (DataLoader(Counted(), 2) for _ in range(2))
    list(itertools.islice(loader, 4))
    resumed.load_state_dict(loader.state_dict())
    made.clear()
    assert len(list(resumed)) == 1 and len(made) == 2


@pytest.mark.parametrize("make", [float, lambda value: Image.new("F", (2, 2), value)], ids=["number", "PIL"])
def test_a_stream_that_does_not_repeat_itself_names_the_option_that_goes_on(make):
    class Unseeded(IterableDataset):
        def __iter__(self):
            return map(make, np.random.default_rng().random(10))

    loader, resumed = (DataLoader(Unseeded(), 2, collate_fn=list) for _ in range(2))
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    with pytest.raises(RuntimeError, match=r"Unseeded gave other data.*strict=False"):
        list(resumed)
    resumed.load_state_dict(loader.state_dict(), strict=False)
    assert len(list(resumed)) == 4


class CountsPasses(IterableDataset):
    passes = 0

    def __iter__(self):
        self.passes += 1
        return ((index,) for index in random.Random(self.passes).sample(range(COUNT), COUNT))


class Remembers(IterableDataset):
    """Its helper has a generator and a list to shuffle in place. It opens a file and fills a cache once."""

    def __init__(self):
        self.parts = {"order": Reshuffles()}
        self.file, self.cache = None, []

    def __iter__(self):
        self.file = self.file or io.StringIO("text")
        self.cache += [] if self.cache else [object()]
        yield from self.parts["order"].indices()


class Reshuffles:
    def __init__(self):
        self.generator, self.order, self.offsets = np.random.default_rng(0), list(range(COUNT)), np.arange(3)

    def indices(self):
        self.generator.shuffle(self.order)
        yield from ((index + int(self.offsets[0]),) for index in self.order)
        self.offsets = np.roll(self.offsets, 1)


@pytest.mark.parametrize(
    ("stream", "options"), [(CountsPasses, {}), (Remembers, {}), (Remembers, WORKERS[-1])], ids=str
)
def test_a_stream_with_no_state_goes_on_from_what_its_earlier_passes_left(stream, options):
    check_every_point(lambda: DataLoader(stream(), 4, **options), every=5 if options else 1)


def test_a_stream_counts_the_passes_that_were_left_early():
    loader, resumed = (DataLoader(CountsPasses(), 2) for _ in range(2))
    next(iter(loader)), next(iter(loader))
    batches = iter(loader)
    before_any = loader.state_dict()
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    assert np.array_equal(list(resumed)[:-1], list(batches)[:-1])
    with pytest.raises(RuntimeError, match=r"changes CountsPasses\.passes.*strict=False"):
        resumed.load_state_dict(before_any)


@pytest.mark.parametrize("stream", [CountsPasses, Remembers])
def test_a_stream_that_has_run_on_can_go_back_to_a_state(stream):
    loader = DataLoader(stream(), 4)
    states, expected = zip(*((loader.state_dict(), list(run(loader, 1))) for _ in range(3)), strict=True)
    for at in (1, 0, 2):
        loader.load_state_dict(states[at])
        assert list(run(loader, 1)) == expected[at]


def test_what_the_program_tells_a_stream_after_loading_wins_over_its_own_count():
    loader, resumed = (DataLoader(CountsPasses(), 4) for _ in range(2))
    list(loader)
    resumed.load_state_dict(loader.state_dict())
    loader.dataset.passes = resumed.dataset.passes = 50
    assert list(run(resumed, 1)) == list(run(loader, 1))


@pytest.mark.parametrize("name", ["numbers", "paths"])
def test_a_change_that_cannot_be_stored_names_the_attribute_and_the_option_that_goes_on(name):
    class Stream(IterableDataset):
        def __init__(self):
            self.numbers = itertools.count() if name == "numbers" else range(4)
            self.paths = [Path(str(index)) for index in range(4)]

        def __iter__(self):
            if name == "paths":
                self.paths.reverse()
            return itertools.islice(self.numbers, 4)

    loader, resumed = (DataLoader(Stream(), 2) for _ in range(2))
    list(loader)
    with pytest.raises(RuntimeError, match=rf"changes Stream\.{name}.*state_dict.*strict=False"):
        resumed.load_state_dict(loader.state_dict())
    resumed.load_state_dict(loader.state_dict(), strict=False)
    assert len(list(resumed)) == 2


def test_a_count_is_not_put_back_without_the_cache_that_it_may_count():
    class Stream(IterableDataset):
        def __init__(self):
            self.cache, self.read = [], 0

        def __iter__(self):
            self.cache += [np.array(index) for index in range(self.read, 4)]
            self.read = 4
            return iter(self.cache)

    loader = DataLoader(Stream(), 2)
    list(loader)
    with pytest.raises(RuntimeError, match=r"changes Stream\.cache"):
        DataLoader(Stream(), 2).load_state_dict(loader.state_dict())


def test_rank_0s_count_of_passes_resumes_another_rank_but_its_lists_do_not(monkeypatch):
    loaders = [DataLoader(stream(), 4) for stream in (CountsPasses, Remembers)]
    counts, lists = [(list(loader), loader.state_dict())[1] for loader in loaders]
    expected = list(run(loaders[0], 1))
    monkeypatch.setattr(datarax_compat.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(datarax_compat.distributed, "get_rank", lambda: 1)
    (resumed := DataLoader(CountsPasses(), 4)).load_state_dict(counts)
    assert list(run(resumed, 1)) == expected
    with pytest.raises(ValueError, match="each rank's state_dict"):
        DataLoader(Remembers(), 4).load_state_dict(lists)


def test_a_state_is_refused_once_the_stream_has_gained_a_state_of_its_own():
    class Stateful(OwnState, CountsPasses):
        kept = ["passes"]

    list(loader := DataLoader(CountsPasses(), 4))
    with pytest.raises(ValueError, match=r"without state_dict, unlike this Stateful.*strict=False"):
        (resumed := DataLoader(Stateful(), 4)).load_state_dict(loader.state_dict())
    resumed.load_state_dict(loader.state_dict(), strict=False)
    assert len(list(resumed)) == 3


class Lazy(IterableDataset):
    """Sets itself up on first use, and each pass goes on from what that made."""

    def __init__(self, make, draw, opens=False):
        self.make, self.draw, self.opens = make, draw, opens
        self.kept = self.name = None

    def __iter__(self):
        if self.kept is None:
            self.kept, self.name = self.make(), io.StringIO() if self.opens else "text"
        assert self.name
        return ((self.draw(self),) for _ in range(2))


def count_on(stream):
    stream.kept += 1
    return stream.kept


LAZY = {
    "count": (lambda: 0, count_on),
    "list": (lambda: [1, 2, 3], lambda self: self.kept.append(self.kept.pop(0)) or self.kept[0]),
    "random": (lambda: random.Random(1), lambda self: self.kept.random()),
    "Generator": (lambda: np.random.default_rng(1), lambda self: self.kept.random()),
    "RandomState": (lambda: np.random.RandomState(1), lambda self: self.kept.rand()),
    "ours": (datarax_compat.Generator, lambda self: datarax_compat.rand(1, generator=self.kept).item()),
}


@pytest.mark.parametrize("kind", LAZY)
def test_a_stream_goes_on_from_what_began_as_none(kind):
    check_every_point(lambda: DataLoader(Lazy(*LAZY[kind]), 1))
    loader = DataLoader(Lazy(*LAZY[kind]), 2)
    start, expected = loader.state_dict(), list(run(loader, 2))
    loader.load_state_dict(start)
    assert list(run(loader, 2)) == expected


@pytest.mark.parametrize("passes", [1, 2])
@pytest.mark.parametrize(
    "parts",
    [(*LAZY["count"], True), (*LAZY["random"], True), (itertools.count, lambda self: next(self.kept))],
    ids=["count beside a file", "generator beside a file", "iterator"],
)
def test_what_began_as_none_and_cannot_be_put_back_is_named(parts, passes):
    list(run(loader := DataLoader(Lazy(*parts), 2), passes))
    with pytest.raises(RuntimeError, match=r"changes Lazy\.kept"):
        DataLoader(Lazy(*parts), 2).load_state_dict(loader.state_dict())


def test_a_length_that_a_later_pass_has_left_alone_is_set_up_again_with_its_file():
    loader, resumed = (DataLoader(Lazy(lambda: 7, lambda self: self.kept, True), 2) for _ in range(2))
    list(run(loader, 2))
    resumed.load_state_dict(loader.state_dict())
    assert list(run(resumed, 1)) == list(run(loader, 1))


@pytest.mark.parametrize("first, step", [(np.int64(0), 1), (0, np.int32(1)), (0, 0.5), (None, np.int64(1))])
def test_a_count_resumes_whatever_its_type_of_number(first, step):
    class Counting(IterableDataset):
        def __init__(self):
            self.passes = first

        def __iter__(self):
            self.passes = (self.passes or 0) + step
            return iter([(self.passes,)] * 2)

    check_every_point(lambda: DataLoader(Counting(), 1))
    loader = DataLoader(Counting(), 2)
    start, expected = loader.state_dict(), list(run(loader, 2))
    loader.load_state_dict(start)
    assert list(run(loader, 2)) == expected
