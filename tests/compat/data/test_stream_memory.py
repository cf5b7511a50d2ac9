"""A stream with no `state_dict` resumes with whatever it keeps from one pass to the next."""

import collections
import dataclasses
import io
import itertools
import json
import random
import types
import weakref
from pathlib import Path

import jax
import numpy as np
import pytest
import torch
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
        self.passes = (self.passes or 0) + 1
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


@dataclasses.dataclass(slots=True)
class Slotted:
    passes: int = 0


def count_inside(self):
    self.kept.passes += 1
    return [self.kept.passes] * 3


def shuffle_each(self):
    for indices in self.kept.values():
        random.shuffle(indices)
    return self.kept[0][:3]


def by_name(self):
    self.kept["a.tar"] += 1
    return [self.kept["a.tar"]] * 3


class Table(collections.UserList):
    """Stands for another library's, such as a `DataFrame`."""


def sample_table(self):
    self.kept = Table(random.sample(self.kept.data, 9))
    return self.kept[:3]


def reopen(self):
    self.kept = io.BytesIO(b"1\n2\n3\n") if self.kept.closed else self.kept
    with self.kept:
        yield from map(int, self.kept)


STORED = {
    "namespace": (lambda: types.SimpleNamespace(passes=0), count_inside),
    "names with dots": (lambda: {"a": 0, "a.tar": 0}, by_name),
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
    "slots": (Slotted, count_inside),
    "defaultdict of lists": (lambda: collections.defaultdict(list, {0: list(range(9))}), shuffle_each),
    "many lists": (lambda: {label: list(range(9)) for label in range(300)}, shuffle_each),
    "many streams": (lambda: [CountsPasses() for _ in range(257)], lambda self: next(iter(self.kept[0])) * 3),
    "deque of iterators": (
        lambda: collections.deque([itertools.count()]),
        lambda self: [next(self.kept[0])] * 3,
    ),
    "table": (lambda: Table(range(9)), sample_table),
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
        (int, lambda self: range(self.__dict__.update(kept=self.kept + 1) or 9), 2),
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


@pytest.mark.parametrize("stream", [(type(None), open_once), (dict, fill_cache), REPLAYED["iterator"]])
def test_a_look_at_one_batch_before_loading_does_no_harm(stream):
    loader, resumed = (DataLoader(Keeps(*stream), 2) for _ in range(2))
    for each in (resumed, loader):
        datarax_compat.manual_seed(0)
        next(iter(each))
    list(loader)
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


def test_an_iterator_that_a_pass_makes_and_leaves_open_is_made_again():
    def walk(self):
        self.kept = self.kept if self.kept.__length_hint__() else iter(range(9))
        return itertools.islice(self.kept, 3)

    check_every_point(lambda: DataLoader(Keeps(lambda: iter([1, 2, 3]), walk), 2), epochs=4)


def test_a_file_that_a_pass_closes_is_closed_again():
    def make():
        stream = Keeps(io.BytesIO, reopen)
        stream.kept.write(b"4\n5\n6\n7\n"), stream.kept.seek(0)
        return DataLoader(stream, 2)

    check_every_point(make)


def test_a_helper_may_come_from_another_module_of_the_program(tmp_path, monkeypatch):
    (tmp_path / "own_tally.py").write_text("class Tally:\n    passes = 0\n")
    monkeypatch.syspath_prepend(tmp_path)
    check_every_point(lambda: DataLoader(Keeps(__import__("own_tally").Tally, count_inside), 2))


def test_a_look_at_one_batch_does_not_have_every_later_pass_read_again():
    def walk(self):
        self.kept = (index for index in range(9))
        return self.kept

    loader, resumed = (DataLoader(Keeps(type(None), walk), 2) for _ in range(2))
    next(iter(loader)), list(run(loader, 5))
    resumed.load_state_dict(loader.state_dict())
    Keeps.reads.clear()
    assert len(list(resumed)) == 5
    assert len(Keeps.reads) == 2 + 9 + 9


@pytest.mark.parametrize("own", [{}, {"passes": 0}, {"passes": None}], ids=["the class's", "0", "None"])
def test_a_count_that_the_program_has_restored_by_itself_does_not_count_twice(own):
    loader, resumed = (DataLoader(CountsPasses(), 4) for _ in range(2))
    vars(loader.dataset).update(own)
    list(loader)
    resumed.dataset.passes = 1
    resumed.load_state_dict(loader.state_dict())
    assert list(run(resumed, 1)) == list(run(loader, 1))


@pytest.mark.parametrize("unset", [None, -1])
def test_a_rank_that_a_stream_finds_out_on_first_use_is_not_rank_0s(monkeypatch, unset):
    def walk(self):
        self.kept = rank if self.kept == unset else self.kept
        return [self.kept] * 3

    loader, resumed = (DataLoader(Keeps(lambda: unset, walk), 2) for _ in range(2))
    rank = 0
    list(loader)
    state, rank = loader.state_dict(), 1
    monkeypatch.setattr(datarax_compat.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(datarax_compat.distributed, "get_rank", lambda: 1)
    resumed.load_state_dict(state)
    assert list(run(resumed, 1)) == [[[1, 1]], [[1]], None]


def test_what_the_loop_counts_in_the_stream_resumes_as_it_was_at_the_checkpoint():
    def make():
        return DataLoader(Keeps(lambda: types.SimpleNamespace(step=0, epoch=0), walk), 1)

    def walk(self):
        return [10 * self.kept.step + self.kept.epoch] * 3

    def train(loader):
        shared = loader.dataset.kept
        while shared.epoch < 3:
            for (batch,) in loader:
                shared.step += 1
                yield (batch.item(), shared.step), json.dumps(loader.state_dict())
            shared.epoch += 1
            yield shared.epoch, json.dumps(loader.state_dict())

    seen, states = zip(*train(make()), strict=True)
    for at in range(1, len(seen) - 2):
        (resumed := make()).load_state_dict(json.loads(states[at]))
        first, state = next(train(resumed))
        (again := make()).load_state_dict(json.loads(state))
        assert (first, *(each for each, _ in train(again))) == seen[at + 1 :]


class Hostile:
    """Any question that it is asked fails."""

    __slots__ = ()

    def fail(self, *_):
        raise KeyError

    __hash__ = __eq__ = __len__ = __getattr__ = __repr__ = __iter__ = fail


class HostileLibrarys(Hostile):
    __slots__ = ()
    __module__ = "library"


def detached():
    (file := lines()).detach()
    return file


ODD = {
    "hostile": lambda: [Hostile(), HostileLibrarys(), [HostileLibrarys()] * 300],
    "detached file": detached,
    "sparse": lambda: torch.eye(2).to_sparse(),
    "meta": lambda: torch.empty(2, device="meta"),
    "dead proxy": lambda: weakref.proxy(Source(0)),
    "objects": lambda: np.array([None, {}]),
    "NaN": lambda: [float("nan"), np.float32("nan"), Path()],
    "cycle": lambda: (items := [None] * 300).append(items) or items,
}


@pytest.mark.parametrize("kind", ODD)
def test_an_attribute_that_no_pass_changes_leaves_no_trace_however_odd(kind):
    loader = DataLoader(Keeps(ODD[kind], lambda self: range(3)), 2)
    next(iter(loader))
    assert loader.state_dict()["remembered"] == []
    assert list(run(loader, 2)) == [[[0, 1]], [[2]], None] * 2


def test_an_array_that_cannot_be_stored_is_made_again():
    def turn(self):
        self.kept *= 1j
        return [int(self.kept.real)] * 3

    check_every_point(lambda: DataLoader(Keeps(lambda: jax.numpy.complex64(1), turn), 2))


def test_what_a_stream_lets_go_of_is_freed_at_once():
    made = []

    def walk(self):
        for _ in range(3):
            self.kept = [Source(0), lines(), np.zeros(5000)]
            made.extend(map(weakref.ref, self.kept))
            yield sum(each() is not None for each in made)

    assert list(run(DataLoader(Keeps(list, walk), 1), 2)) == [[[3]], [[3]], [[3]], None] * 2


def test_passes_without_number_are_not_all_noted():
    loader, resumed = (DataLoader(Keeps(*REPLAYED["iterator"]), 2) for _ in range(2))
    list(run(loader, 1002))
    size = len(json.dumps(loader.state_dict()["remembered"]))
    list(run(loader, 5))
    assert len(json.dumps(loader.state_dict()["remembered"])) == size
    with pytest.raises(RuntimeError, match=r"over 1000 passes have changed Keeps\.kept.*strict=False"):
        resumed.load_state_dict(loader.state_dict())
