"""Iterable datasets are seeded as in torch, and resume with the same samples and draws."""

import itertools
import json
import random
import threading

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
