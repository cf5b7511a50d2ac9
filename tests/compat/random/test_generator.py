import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import torch

import datarax_compat as ours
from datarax_compat._random import SampleScope, like_torch_enabled, scope, stream
from tests.compat.tensor.against_torch import assert_refused_alike, assert_same, cases


@pytest.fixture(autouse=True)
def default_mode():
    yield
    ours.manual_seed(0)


@contextmanager
def in_sample(seed):
    SampleScope(owns_libraries=False).enter((0, 0, seed))
    try:
        yield
    finally:
        scope.sample = None


@cases("""
    g = torch.Generator(); g.initial_seed(), torch.rand(2, generator=g), str(g.device)
    torch.manual_seed(-1).initial_seed(), torch.rand(2), torch.manual_seed(n) is torch.default_generator
    torch.manual_seed(np.int64(7)).initial_seed(), torch.manual_seed(1.5).initial_seed(), torch.initial_seed()
    torch.rand(624), torch.get_rng_state(), torch.rand(1), torch.get_rng_state()
    torch.randn(1); state = torch.get_rng_state(); torch.rand(9); torch.set_rng_state(state); torch.randn(2)
    g = torch.default_generator.clone_state(); torch.rand(2, generator=g), torch.rand(2)
""")
def test_seeds_and_states_work_as_in_torch(code):
    assert_same(code, exact=True)


@cases("""
    torch.manual_seed(2**64)
    torch.manual_seed(None)
    torch.Generator().manual_seed(1.5)
    torch.set_rng_state(u)
    torch.set_rng_state(torch.get_rng_state().float())
    torch.set_rng_state(torch.get_rng_state() * 0)
""")
def test_bad_seeds_and_states_raise_what_torch_raises(code):
    assert_refused_alike(code)


@pytest.mark.parametrize(("source", "target"), [(torch, ours), (ours, torch)])
def test_a_state_moves_between_the_libraries(source, target):
    source.manual_seed(9)
    source.randn(3)
    target.set_rng_state(target.from_numpy(source.get_rng_state().numpy()))
    assert target.randn(3).tolist() == source.randn(3).tolist()
    assert target.initial_seed() == 9


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_goes_on_alone_from_the_same_state(duplicate):
    generator = ours.Generator().manual_seed(4)
    first = stream(generator).rand()
    draws = [
        stream(duplicate(generator)).rand(),
        duplicate(stream(generator)).rand(),
        stream(generator).rand(),
    ]
    assert len(set(draws)) == 1
    assert first not in draws


def test_seed_picks_a_fresh_seed():
    assert ours.seed() != ours.seed() == ours.initial_seed()


def test_the_last_manual_seed_sets_the_mode():
    ours.manual_seed(1, like_torch=True)
    assert like_torch_enabled()
    ours.manual_seed(1)
    assert not like_torch_enabled()


@pytest.mark.parametrize("seed", [5, 7 + 2**63])
def test_a_sample_draws_what_torch_draws_from_its_seed(seed):
    theirs = torch.Generator().manual_seed(seed)
    with in_sample(seed):
        assert ours.initial_seed() == seed
        assert ours.rand(700).tolist() == torch.rand(700, generator=theirs).tolist()
        assert stream().randint(2, 9) == torch.randint(2, 9, (), generator=theirs).item()
        assert stream().rand() == torch.rand(1, generator=theirs).item()
        assert ours.get_rng_state().tolist() == theirs.get_state().tolist()


@pytest.mark.parametrize(
    "use",
    [
        lambda: ours.manual_seed(3),
        ours.seed,
        ours.get_rng_state,
        lambda: ours.set_rng_state(ours.Generator().get_state()),
    ],
)
def test_seeding_in_a_sample_leaves_the_process_alone(use):
    ours.manual_seed(1, like_torch=True)
    before = ours.get_rng_state()
    with in_sample(8):
        use()
        ours.rand(3)
    assert like_torch_enabled()
    assert ours.get_rng_state().equal(before)


def test_a_sample_can_replay_its_draws():
    with in_sample(2**50):
        state = ours.get_rng_state()
        first = ours.rand(3)
        ours.set_rng_state(state)
        assert ours.rand(3).equal(first)
        ours.manual_seed(6)
        assert ours.rand(3).tolist() == torch.rand(3, generator=torch.Generator().manual_seed(6)).tolist()


def test_a_scope_belongs_to_its_thread():
    ours.manual_seed(1)
    with in_sample(8), ThreadPoolExecutor(1) as pool:
        assert pool.submit(ours.initial_seed).result() == 1
