"""A stream with no `state_dict` resumes with whatever it keeps from one pass to the next."""

import collections
import io
import itertools
import json
import random
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx

import datarax_compat
from datarax_compat.utils.data import DataLoader, IterableDataset
from tests.compat.data.test_resume_samplers import OwnState, check_every_point, run

COUNT = 9
PERSISTENT = {"num_workers": 2, "persistent_workers": True}
pytestmark = pytest.mark.filterwarnings("ignore:Resuming reads")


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
    ("stream", "options"), [(CountsPasses, {}), (Remembers, {}), (Remembers, PERSISTENT)], ids=str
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
    "iterator": (itertools.count, lambda self: next(self.kept)),
}


@pytest.mark.parametrize("opens", [False, True])
@pytest.mark.parametrize("kind", LAZY)
def test_a_stream_goes_on_from_what_began_as_none(kind, opens):
    check_every_point(lambda: DataLoader(Lazy(*LAZY[kind], opens), 1))
    loader = DataLoader(Lazy(*LAZY[kind], opens), 2)
    start, expected = loader.state_dict(), list(run(loader, 2))
    loader.load_state_dict(start)
    assert list(run(loader, 2)) == expected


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


class Keeps(IterableDataset):
    """Each pass calls `walk` with it, and counts what it reads in `reads`, which is no attribute."""

    reads = []

    def __init__(self, make, walk):
        self.kept, self.walk = make(), walk

    def __iter__(self):
        for value in self.walk(self):
            self.reads.append(value)
            yield (value,)


def toggle(self):
    self.kept = not self.kept
    return [1, 2, 3][:: 1 if self.kept else -1]


def first_in_order(self):
    yield from range(3) if self.kept else (2, 0, 1)
    self.kept = False


def next_letter(self):
    self.kept = chr(ord(self.kept) + 1)
    return [ord(self.kept)] * 3


def rotate(self):
    self.kept.rotate()
    return list(self.kept)[:3]


def unseen(self):
    for index in itertools.islice((each for each in range(99) if each not in self.kept), 3):
        self.kept.add(index)
        yield index


def rarest(self):
    for _ in range(3):
        name = min(range(5), key=lambda each: self.kept.get(each, 0))
        self.kept[name] = self.kept.get(name, 0) + 1
        yield name


def shuffle(self):
    random.shuffle(self.kept)
    return [int(str(each[0] if isinstance(each, tuple) else each)) for each in self.kept[:3]]


def reorder(self):
    self.kept = self.kept[np.random.permutation(len(self.kept))]
    return self.kept[:3].tolist()


def split(self):
    self.kept, key = jax.random.split(self.kept)
    return jax.random.randint(key, (3,), 0, 99).tolist()


def carry_over(self):
    for _ in range(3):
        self.kept.append(np.full((80, 80), random.randrange(99)))
        yield int(self.kept.pop(0)[0, 0])


def go_round(self):
    for _ in range(3):
        if (value := next(self.kept, None)) is None:
            value = next(self.__dict__.update(kept=iter(random.sample(range(6), 6))) or self.kept)
        yield value


def next_shard(self):
    for _ in range(3):
        if not (line := self.kept.readline()):
            self.kept = io.StringIO("".join(f"{random.randrange(99)}\n" for _ in range(4)))
            line = self.kept.readline()
        yield int(line)


def lines():
    return io.TextIOWrapper(io.BytesIO("".join(f"{index}\n" for index in range(20)).encode()))


class Source:
    def __init__(self, number):
        self.path = Path(str(number))

    def __str__(self):
        return str(self.path)


STORED = {
    "flag": (lambda: False, toggle),
    "flag set once": (lambda: True, first_in_order),
    "text": (lambda: "a", next_letter),
    "deque": (lambda: collections.deque(range(7), 7), rotate),
    "set": (set, unseen),
    "Counter": (collections.Counter, rarest),
    "pairs": (lambda: [(index, "name") for index in range(300)], shuffle),
    "tensor": (lambda: datarax_compat.arange(20), reorder),
    "key": (lambda: jax.random.key(0), split),
    "old key": (lambda: jax.random.PRNGKey(0), split),
    "file": (lines, lambda self: [int(self.kept.readline()) for _ in range(3)]),
}
REPLAYED = {
    "dict": (dict, rarest),
    "long list": (lambda: list(range(5000)), shuffle),
    "long array": (lambda: np.arange(5000), reorder),
    "paths": (lambda: [Path(str(index)) for index in range(9)], shuffle),
    "helpers": (lambda: list(map(Source, range(9))), shuffle),
    "buffer": (lambda: [np.zeros((80, 80))] * 2, carry_over),
    "iterator": (itertools.count, lambda self: itertools.islice(self.kept, 3)),
    "iterator made again": (lambda: iter(()), go_round),
    "file that is iterated": (lines, lambda self: map(int, itertools.islice(self.kept, 3))),
    "file after file": (io.StringIO, next_shard),
    "Rngs": (lambda: nnx.Rngs(0), lambda self: jax.random.randint(self.kept(), (3,), 0, 99).tolist()),
}


@pytest.mark.parametrize("kind", STORED | REPLAYED)
def test_the_order_may_depend_on_whatever_earlier_passes_have_left(kind):
    seen = check_every_point(lambda: DataLoader(Keeps(*(STORED | REPLAYED)[kind]), 2), epochs=4)
    assert seen[:2] != seen[3:5]


@pytest.mark.parametrize("kind", ["deque", "long list", "iterator"])
def test_persistent_workers_get_it_back_too(kind):
    check_every_point(lambda: DataLoader(Keeps(*(STORED | REPLAYED)[kind]), 2, **PERSISTENT), every=5)


def test_a_replay_has_the_draws_of_the_collate_function_and_not_the_training_loops():
    def make():
        return DataLoader(Keeps(*REPLAYED["buffer"]), 2, collate_fn=lambda each: (each, random.random()))

    def train(loader):
        return [(batch, random.random()) for batch in loader]

    train(loader := make()), train(loader)
    state, expected = json.dumps(loader.state_dict()), train(loader)
    (resumed := make()).load_state_dict(json.loads(state))
    assert train(resumed) == expected


def reads_to_resume(make, walk, passes=4, **options):
    """How many samples are read beside those of the next pass."""
    list(run(loader := DataLoader(Keeps(make, walk), 2), passes))
    (resumed := DataLoader(Keeps(make, walk), 2)).load_state_dict(loader.state_dict(), **options)
    Keeps.reads.clear()
    given = sum(len(batch[0]) for batch in resumed)
    return len(Keeps.reads) - given


@pytest.mark.parametrize("kind", STORED)
def test_what_can_be_stored_costs_one_pass_at_most(kind):
    assert reads_to_resume(*STORED[kind]) <= 3


def open_once(self):
    self.kept = self.kept or lines()
    self.kept.seek(0)
    return (int(self.kept.readline()) for _ in range(9))


def open_each_time(self):
    with lines() as self.kept:
        yield from map(int, self.kept)


def fill_cache(self):
    for index in range(9):
        yield int(self.kept.setdefault(index, np.full((80, 80), index))[0, 0])


def begin_again(self):
    self.kept = itertools.chain(range(4), range(5))
    return self.kept


@pytest.mark.parametrize(
    ("make", "walk", "reads"),
    [
        (int, lambda self: range(self.__dict__.update(kept=self.kept + 1) or 9), 0),
        (type(None), open_once, 2),
        (type(None), open_each_time, 20),
        (dict, fill_cache, 9),
        (*REPLAYED["long list"], 4 * 2),
        (type(None), begin_again, 9),
    ],
)
def test_only_what_set_a_stream_up_is_read_again(make, walk, reads):
    assert reads_to_resume(make, walk) == reads


def test_a_long_replay_names_the_attribute_and_the_option_that_skips_it():
    with pytest.warns(UserWarning, match=r"reads 4 earlier passes.*Keeps\.kept.*state_dict.*strict=False"):
        assert reads_to_resume(*REPLAYED["iterator"]) == 12
    assert reads_to_resume(*REPLAYED["iterator"], strict=False) == 0


@pytest.mark.parametrize("walk", [open_once, fill_cache])
def test_a_look_at_one_batch_before_loading_does_no_harm(walk):
    loader, resumed = (DataLoader(Keeps(dict if walk is fill_cache else type(None), walk), 2) for _ in "ab")
    next(iter(loader)), next(iter(resumed)), list(loader)
    resumed.load_state_dict(loader.state_dict())
    assert list(run(resumed, 2)) == list(run(loader, 2))


def test_a_stream_that_reading_has_changed_for_good_cannot_go_back():
    loader = DataLoader(Keeps(*REPLAYED["iterator"]), 2)
    start = loader.state_dict()
    list(loader)
    loader.load_state_dict(start)
    with pytest.raises(RuntimeError, match=r"changed Keeps\.kept for good.*new Keeps"):
        list(loader)


def test_a_flag_that_stands_for_work_outside_the_stream_has_that_done_again(tmp_path):
    def walk(self):
        if not self.kept:
            (tmp_path / "unpacked").write_text("7")
            self.kept = True
        return [int((tmp_path / "unpacked").read_text())] * 3

    loader, resumed = (DataLoader(Keeps(bool, walk), 3) for _ in range(2))
    expected = list(run(loader, 1))
    (tmp_path / "unpacked").unlink()
    resumed.load_state_dict(loader.state_dict())
    assert list(run(resumed, 1)) == expected


def test_a_replay_has_the_epoch_that_its_pass_had():
    def walk(self):
        random.Random(self.epoch).shuffle(self.kept)
        return self.kept[:3]

    def train(loader, epochs):
        return [setattr(loader.dataset, "epoch", epoch) or list(run(loader, 1)) for epoch in epochs]

    for stop in (1, 2):
        loader, resumed = (DataLoader(Keeps(lambda: list(range(5000)), walk), 2) for _ in range(2))
        resumed.dataset.epoch = 0
        train(loader, range(stop))
        resumed.load_state_dict(loader.state_dict())
        assert train(resumed, range(stop, 4)) == train(loader, range(stop, 4))
