import itertools
import json
import random
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest
from hypothesis import given
from hypothesis import strategies as st

import datarax_compat
from datarax_compat import datasets
from datarax_compat.utils import data
from datarax_compat.utils.data import DataLoader, IterableDataset, get_worker_info
from tests.compat.data.loaders import Calling, assert_same, epochs, joined, own_dataset, train

FIXTURE = Path(__file__).with_name("loader_state_v1.json")


def noisy(length=10):
    return Calling(length, lambda index: (index, random.random(), datarax_compat.rand(1)))


def check_resume(make, again=None, stop=3):
    """Stop after `stop` batches of the second epoch, and go on in a new loader under another seed."""
    loader = make()
    epochs(loader)
    batches = iter(loader)
    list(itertools.islice(batches, stop))
    state = json.loads(json.dumps(loader.state_dict()))
    expected = [*batches, *loader]
    datarax_compat.manual_seed(99)
    resumed = (again or make)()
    resumed.load_state_dict(state)
    assert_same(epochs(resumed, 2, seed=None), expected)
    return state


@pytest.mark.parametrize("stop", [0, 1, 2])
def test_whole_batches_go_on_with_the_same_order_and_draws(folder, stop):
    dataset = datasets.ImageFolder(folder, train())
    make = lambda workers=0: DataLoader(dataset, 7, shuffle=True, num_workers=workers)  # noqa: E731
    assert len(json.dumps(check_resume(make, lambda: make(2), stop))) < 10_000


def test_the_users_own_dataset_resumes_with_another_worker_count(folder):
    dataset = own_dataset(folder, train())
    check_resume(
        lambda: DataLoader(dataset, 2, shuffle=True, num_workers=2),
        lambda: DataLoader(dataset, 2, shuffle=True),
    )


ORDERS = {
    "generator": lambda: {
        "shuffle": True,
        "generator": datarax_compat.Generator().manual_seed(random.randrange(99)),
    },
    "replacement": lambda: {"sampler": data.RandomSampler(range(10), True, 70, datarax_compat.Generator())},
    "weighted": lambda: {"sampler": data.WeightedRandomSampler(range(1, 11), 12)},
    "distributed": lambda: {"sampler": data.DistributedSampler(range(10), 1, 0)},
    "padded": lambda: {"shuffle": True, "pad_last": True, "batch_size": 3},
    "unbatched": lambda: {"shuffle": True, "batch_size": None},
}


@pytest.mark.parametrize("order", ORDERS)
def test_every_kind_of_order_resumes(order):
    check_resume(lambda: DataLoader(noisy(), **{"batch_size": 2, **ORDERS[order]()}))


@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_loader_that_skips_resumes():
    dataset = Calling(20, lambda index: (1 // (index % 5), random.random()))
    check_resume(lambda: DataLoader(dataset, 3, shuffle=True, on_error="skip"))


def test_nothing_before_the_place_is_loaded_and_the_state_can_be_taken_again():
    loaded = []
    first, second = (
        DataLoader(Calling(10, lambda index: loaded.append(index) or index), 2) for _ in range(2)
    )
    list(itertools.islice(first, 3))
    second.load_state_dict(state := first.state_dict())
    assert second.state_dict() == state
    assert [batch.tolist() for batch in second] == [[6, 7], [8, 9]] and loaded == list(range(10))


def test_a_validation_loader_in_between_does_not_change_later_epochs():
    def rest(training):
        return [*training, *DataLoader(range(3)), *training]

    loader, resumed = (DataLoader(noisy(), 5, shuffle=True) for _ in range(2))
    epochs(loader)
    state = loader.state_dict()
    expected = rest(loader)
    resumed.load_state_dict(state)
    assert_same(rest(resumed), expected)


class Shuffled(IterableDataset):
    def __iter__(self):
        return ((int(index), random.random()) for index in np.random.permutation(9))


class Counting(IterableDataset):
    done = 0

    def __iter__(self):
        worker = get_worker_info().id if get_worker_info() else 0
        while self.done < 9:
            self.done += 1
            yield worker, self.done, random.random()
        self.done = 0

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("dataset", [Shuffled, Counting])
def test_an_iterable_dataset_resumes_by_replay_or_by_its_own_state(dataset, workers):
    state = check_resume(lambda: DataLoader(dataset(), 2, num_workers=workers))
    assert ("done" in json.dumps(state["epoch"]["progress"])) == (dataset is Counting)


def state_after_one_batch(loader):
    next(iter(loader))
    return loader.state_dict()


def test_what_cannot_resume_exactly_says_so():
    class Live(IterableDataset):
        ticks = itertools.count()

        def __iter__(self):
            return self.ticks

    resumed = DataLoader(Live(), 9)
    resumed.load_state_dict(state_after_one_batch(DataLoader(Live(), 9)))
    with pytest.raises(RuntimeError, match="Can't resume exactly"):
        next(iter(resumed))
    resumed = DataLoader(Shuffled(), num_workers=2)
    resumed.load_state_dict(state_after_one_batch(DataLoader(Shuffled())))
    with pytest.raises(ValueError, match="same num_workers"):
        next(iter(resumed))
    datarax_compat.manual_seed(0, like_torch=True)
    with pytest.raises(RuntimeError, match="like_torch"):
        DataLoader(range(3)).state_dict()


@pytest.mark.parametrize(
    ("length", "size", "words"), [(11, 2, "dataset length is 10"), (10, 3, "batch_size is 2")]
)
def test_state_from_another_loader_is_refused(length, size, words):
    with pytest.raises(ValueError, match=words):
        DataLoader(range(length), size).load_state_dict(DataLoader(range(10), 2).state_dict())


def assert_as_stored(batches, stored):
    """Each batch's indices and draws from `random`. Its last field came from a seed that is gone."""
    assert_same(
        [[np.ravel(field).tolist() for field in batch[:2]] for batch in batches],
        [batch[:2] for batch in stored["batches"]],
    )


def test_a_stored_version_1_state_resumes_at_known_values():
    loader = DataLoader(noisy(), 2, shuffle=True)
    stored = json.loads(FIXTURE.read_text())
    loader.load_state_dict(stored["state"])
    assert_as_stored(epochs(loader, 2, seed=None), stored)
    with pytest.raises(ValueError, match=r"version 4.*Upgrade"):
        loader.load_state_dict({**stored["state"], "version": 4})


class Endless:
    def __iter__(self):
        while True:
            yield from datarax_compat.randperm(10).tolist()


class Refilling:
    """A batch sampler that yields one list again and again."""

    def __iter__(self):
        batch = []
        for index in np.random.permutation(10).tolist():
            batch.append(index)
            if len(batch) == 2:
                yield batch
                batch.clear()


def version_2_loader():
    return DataLoader(noisy(), 2, sampler=Endless())


def test_a_stored_version_2_state_resumes_at_known_values():
    # It also holds the state of real torch in another process, which must not count as a new seed.
    stored = json.loads(FIXTURE.with_name("loader_state_v2.json").read_text())
    (loader := version_2_loader()).load_state_dict(stored["state"])
    assert stored["state"]["version"] == 2
    assert_as_stored(itertools.islice(loader, 8), stored)


@pytest.mark.parametrize("workers", [0, 1])
def test_an_endless_run_with_validation_in_between_resumes_at_every_step(workers):
    def run(loader, steps):
        for step, batch in zip(steps, loader, strict=False):
            if step % 3 == 1:
                list(DataLoader(range(4), 4, shuffle=True))
            yield batch, json.dumps(loader.state_dict())

    loader = DataLoader(noisy(), 4, sampler=Endless(), num_workers=workers)
    batches, states = zip(*run(loader, range(8)), strict=True)
    assert len({tuple(batch[0].tolist()) for batch in batches}) == 8
    for step in range(7):
        resumed = DataLoader(noisy(), 4, sampler=Endless())
        resumed.load_state_dict(json.loads(states[step]))
        assert_same([batch for batch, _ in run(resumed, range(step + 1, 8))], list(batches[step + 1 :]))


def test_a_sampler_that_reuses_its_list_loses_no_sample_and_resumes():
    make = lambda: DataLoader(noisy(), batch_sampler=Refilling(), num_workers=1)  # noqa: E731
    assert sorted(joined(epochs(make()))[0]) == list(range(10))
    check_resume(make)


def test_a_stateful_stream_resumes_at_every_batch_the_short_last_ones_too():
    loader = DataLoader(Counting(), 4, num_workers=2)
    batches, states = zip(*((batch, json.dumps(loader.state_dict())) for batch in loader), strict=True)
    assert [len(batch[0]) for batch in batches] == [4, 4, 4, 4, 1, 1]
    for step, state in enumerate(states):
        (resumed := DataLoader(Counting(), 4, num_workers=2)).load_state_dict(json.loads(state))
        assert_same(list(resumed), list(batches[step + 1 :]))


def test_rank_0s_state_resumes_a_rank_that_was_seeded_alike_and_is_refused_by_any_other():
    def of_rank(rank, seed=0):
        datarax_compat.manual_seed(seed)
        return DataLoader(noisy(16), 2, sampler=data.DistributedSampler(range(16), 2, rank))

    state, expected = state_after_one_batch(of_rank(0)), list(of_rank(1))[1:]
    (resumed := of_rank(1)).load_state_dict(state)
    assert_same(list(resumed), expected)
    with pytest.raises(ValueError, match=r"can't resume rank 1.*seed"):
        of_rank(1, seed=5).load_state_dict(state)


JUNK = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=8), lambda inner: st.lists(inner, max_size=4)
)


@given(st.data())
def test_damaged_state_is_a_clear_error_or_harmless(draw):
    state = json.loads(FIXTURE.read_text())["state"]
    part = draw.draw(
        st.sampled_from(
            [state, state["epoch"], state["settings"], state["generators"], state["epoch"]["start"]]
        )
    )
    key = draw.draw(st.sampled_from(list(part) if isinstance(part, dict) else [0]))
    if draw.draw(st.booleans()):
        del part[key]
    else:
        part[key] = draw.draw(JUNK)
    loader = DataLoader(noisy(), 2, shuffle=True)
    try:
        loader.load_state_dict(state)
        seen = sum(len(batch[0]) for batch in loader)
    except (ValueError, RuntimeError) as error:
        assert "state" in str(error) or "Can't resume" in str(error)
    else:
        assert seen == (4 if state["epoch"] else 10)


def test_the_state_saves_beside_a_model_with_orbax(tmp_path):
    loader, resumed = (DataLoader(noisy(), 2, shuffle=True) for _ in range(2))
    batches = iter(loader)
    next(batches)
    with ocp.CheckpointManager(tmp_path) as manager:
        items = {
            "model": ocp.args.StandardSave({"w": jnp.ones(2)}),
            "loader": ocp.args.JsonSave(loader.state_dict()),
        }
        manager.save(1, args=ocp.args.Composite(**items))
        manager.wait_until_finished()
        resumed.load_state_dict(
            manager.restore(1, args=ocp.args.Composite(loader=ocp.args.JsonRestore())).loader
        )
    assert_same(list(resumed), list(batches))


def test_a_killed_run_goes_on_in_a_new_process(folder, tmp_path):
    script = f"""
        import json, time
        import datarax_compat
        from datarax_compat import datasets, transforms as T
        datarax_compat.manual_seed(0)
        steps = [T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.ToTensor()]
        dataset = datasets.ImageFolder({str(folder)!r}, T.Compose([*steps, T.Normalize((.5, .4, .3), .25)]))
        loader = datarax_compat.DataLoader(dataset, 2, True, num_workers=2)
        for step, batch in enumerate(loader):
            print(json.dumps(loader.state_dict()), flush=True)
            time.sleep(600 * (step == 2))
    """
    with subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(script)], stdout=subprocess.PIPE, text=True
    ) as run:
        states = [run.stdout.readline() for _ in range(3)]
        run.send_signal(signal.SIGKILL)
    loader = DataLoader(datasets.ImageFolder(folder, train()), 2, shuffle=True)
    expected = epochs(loader, 2)
    loader.load_state_dict(json.loads(states[-1]))
    assert_same(epochs(loader, 2, seed=None), expected[3:])
