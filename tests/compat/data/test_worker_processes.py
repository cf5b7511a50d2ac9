"""What forked workers inherit, what spawned ones are sent, and the change from one to the other."""

import contextlib
import importlib
import multiprocessing
import os
import random
import signal
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from PIL import ImageOps, PngImagePlugin

import datarax_compat
from datarax_compat import datasets, tv_tensors
from datarax_compat import transforms as T
from datarax_compat.transforms import v2
from datarax_compat.utils.data import DataLoader, DistributedSampler, IterableDataset, default_collate
from datarax_compat.utils.data._loader.workers import ipc, jax_guard
from tests.compat.data.loaders import Calling, assert_same, counting_compiles, epochs, joined, normalized

SETTING = 0


def test_a_fork_after_jax_has_started_inherits_what_torchs_worker_does(tmp_path, monkeypatch):
    jnp.ones(2).sum().block_until_ready()
    monkeypatch.setattr(sys.modules[__name__], "SETTING", 7)
    monkeypatch.setattr(sys, "argv", ["train.py", "--flag"])
    (tmp_path / "file").write_bytes(b"abc")
    shared, caught = multiprocessing.Value("i", 0), []
    before = signal.signal(signal.SIGUSR1, lambda *_: caught.append(1))
    try:
        with open(tmp_path / "file", "rb") as file:

            def load(index):
                os.kill(os.getpid(), signal.SIGUSR1)
                return SETTING, len(sys.argv), os.pread(file.fileno(), 3, 0)[1], shared.value, len(caught)

            loader = DataLoader(Calling(1, load), num_workers=1, persistent_workers=True)
            first = next(iter(loader))
            shared.value = 5
            second = next(iter(loader))
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert np.ravel([first, second]).tolist() == [7, 2, 98, 0, 1, 7, 2, 98, 5, 2]


def test_a_spawned_worker_shares_maps_and_values_on_a_system_with_no_unnamed_files(tmp_path, monkeypatch):
    monkeypatch.setattr(ipc, "has_unnamed_files", lambda: False)
    monkeypatch.setattr(sys, "argv", ["train.py", "--flag"])
    mapped = np.memmap(tmp_path / "map", np.int32, "w+", shape=(4, 5000))[1:]
    shared = multiprocessing.get_context("spawn").Value("i", 0)

    class Data:
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return self.mapped[index], self.shared.value, sys.argv[1]

    dataset = Data()
    dataset.mapped, dataset.shared = mapped, shared
    loader = DataLoader(dataset, 2, num_workers=1, multiprocessing_context="spawn", persistent_workers=True)
    assert not next(iter(loader))[0].any()
    mapped[1], shared.value = 3, 5
    rows, values, words = next(iter(loader))
    assert (rows.sum(1).tolist(), values.tolist(), words) == ([0, 15000], [5, 5], ("--flag",) * 2)


def test_a_worker_that_computes_with_jax_in_mid_epoch_is_spawned_and_loses_no_batch():
    class Data:
        def __len__(self):
            return 6

        def __getitem__(self, index):
            try:
                return int(jnp.add(index, 0)) if index >= 3 else index, random.random()
            except Exception:
                return -1, 0.0

    loader = DataLoader(Data(), num_workers=1)
    with pytest.warns(UserWarning, match=r"computes with JAX, at .*test_worker_processes.*spawned"):
        batches = epochs(loader)
    assert_same(batches, epochs(DataLoader(Data())))
    assert joined(batches)[0].tolist() == list(range(6))
    assert any("spawned" in reason for reason in loader.explain().reasons)


CONFIG = """
import threading, types
SIZE, options, lock, MISSING = 1, types.SimpleNamespace(size=1), threading.Lock(), object()
class Defaults:
    size = 1
def is_missing(value=MISSING):
    return value is MISSING
"""


@pytest.mark.filterwarnings("ignore:A DataLoader worker computes with JAX")
def test_a_stream_goes_on_where_it_was_with_the_programs_settings_when_its_workers_are_spawned(
    tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("early_config", "late_config"):
        (tmp_path / f"{name}.py").write_text(CONFIG)
        module = importlib.import_module(name)
        module.SIZE, module.options.size, module.Defaults.size = 2, 3, 4
    early = sys.modules["early_config"]
    monkeypatch.setattr(PngImagePlugin, "MAX_TEXT_CHUNK", 5)
    monkeypatch.setattr(ImageOps, "flip", lambda: 6)

    (tmp_path / "catalog.py").write_text("NAMES = []")
    (tmp_path / "listed.py").write_text("import catalog\ncatalog.NAMES.append('listed')")
    catalog, listed = map(importlib.import_module, ("catalog", "listed"))

    class Stream(IterableDataset):
        def __getstate__(self):
            return [catalog, listed]

        def __setstate__(self, state):
            self.unpickled_with = early.SIZE, list(catalog.NAMES)

        def __iter__(self):
            for index in range(8):
                seen = [int(jnp.add(index, 0)) if index >= 5 else index]
                for each in (early, importlib.import_module("late_config")):
                    seen += [each.SIZE, each.options.size, each.Defaults.size, each.is_missing()]
                keeps_role = type(tv_tensors.Mask([[0]]) + 1) is tv_tensors.Mask
                yield np.array([*seen, PngImagePlugin.MAX_TEXT_CHUNK, ImageOps.flip(), keeps_role])
            assert self.unpickled_with == (2, ["listed"])

    with tv_tensors.set_return_type("TVTensor"):
        rows = joined(list(DataLoader(Stream(), 2, num_workers=1))).tolist()
    assert rows == [[index, 2, 3, 4, 1, 2, 3, 4, 1, 5, 6, 1] for index in range(8)]


DRAWING = """
import multiprocessing, numpy as np
from random import random
from numpy.random import uniform
rng, _is_open, file, pipe = np.random.default_rng(), False, None, multiprocessing.Pipe()
class OnlyPickles:
    def __setstate__(self, state):
        raise ValueError
odd = OnlyPickles()
def load():
    global _is_open, file
    if not _is_open:
        _is_open, file = True, open(__file__, "rb")
    pipe[0].send(1)
    return [random(), uniform(), pipe[1].recv(), file.readable(), rng.random()]
"""


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_spawned_worker_has_its_own_generators_files_and_what_it_cant_unpickle(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "drawing.py").write_text(DRAWING)
    drawing = importlib.import_module("drawing")
    drawing.odd.size, drawing.pipe, draw = 2, multiprocessing.Pipe(), random.uniform
    data = Calling(2, lambda index: np.array([draw(0, 1), *drawing.load()]))

    def run(**options):
        datarax_compat.manual_seed(0)
        return joined(list(DataLoader(data, **options)))

    here, spawned = run(), run(num_workers=2, multiprocessing_context="spawn")
    drawing.file.close()
    del sys.modules["drawing"]
    np.testing.assert_array_equal(spawned[:, :-1], here[:, :-1])
    assert spawned[0, -1] != spawned[1, -1]


@pytest.mark.parametrize("deaf", [None, "register_scalar_listener", "transfer_guard"])
def test_the_guard_for_forks_finds_out_whether_jax_still_tells_it_of_a_use(deaf, monkeypatch):
    jnp.ones(1)
    if deaf == "transfer_guard":
        monkeypatch.setattr(jax, deaf, lambda level: contextlib.nullcontext())
    elif deaf:
        for name in (deaf, f"un{deaf}"):
            monkeypatch.setattr(jax.monitoring, name, lambda listener: None)
    assert jax_guard.has_jax_started() and jax_guard._hears_of_uses.__wrapped__() == (deaf is None)
    assert str(jax.errors.JaxRuntimeError("text")) == "text"


@pytest.mark.filterwarnings("error::UserWarning")
def test_our_own_code_neither_needs_jax_in_a_worker_nor_compiles_again_in_each_epoch():
    chain, mix = normalized(T, T.RandomCrop(7), T.ColorJitter(0.3)), v2.MixUp(num_classes=10)

    def collate(samples):
        images, labels = default_collate(samples)
        return mix(images, labels), default_collate(samples)[0].mean()

    loader = DataLoader(
        datasets.FakeData(8, (3, 9, 9), transform=chain), 4, num_workers=2, collate_fn=collate
    )
    list(loader)
    with counting_compiles() as compiled:
        assert len(epochs(loader, 2)) == 4
    assert not compiled


def test_ranks_never_share_draws_and_rank_0_has_those_of_a_single_process():
    def draws(**options):
        dataset = Calling(8, lambda index: (random.random(), np.random.rand(), datarax_compat.rand(1).item()))
        return np.ravel(joined(epochs(DataLoader(dataset, 4, **options))[:1])).tolist()

    ranks = [draws(sampler=DistributedSampler(range(8), 2, rank)) for rank in range(2)]
    assert ranks[0] == draws() and len({*ranks[0], *ranks[1]}) == 24


def test_ranks_that_shard_over_their_own_devices_draw_apart_too(monkeypatch):
    sharding = NamedSharding(Mesh(jax.devices()[:1], "data"), PartitionSpec("data"))
    dataset = datasets.FakeData(4, (3, 9, 9), transform=normalized(T, T.RandomCrop(4)))

    def images(**options):
        datarax_compat.manual_seed(0)
        loader = DataLoader(dataset, 4, **options)
        return np.array([next(iter(loader))[0], loader.to_native().step()["image"]])

    first = images(sharding=sharding)
    monkeypatch.setattr(datarax_compat.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(datarax_compat.distributed, "get_rank", lambda: 1)
    assert_same(second := images(sharding=sharding), images())
    assert not any(map(np.array_equal, first, second))


def test_off_the_main_thread_a_loader_leaves_random_and_numpy_alone():
    seen = []
    random.seed(3)
    np.random.seed(3)
    loader = DataLoader(Calling(3, lambda index: (random.random(), np.random.rand())), 3, collate_fn=list)
    (thread := threading.Thread(target=lambda: seen.extend(*loader))).start()
    thread.join()
    python, numpy = random.Random(3), np.random.RandomState(3)
    assert seen == [(python.random(), numpy.rand()) for _ in range(3)]
    assert (random.random(), np.random.rand()) == (python.random(), numpy.rand())
