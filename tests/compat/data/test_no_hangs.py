"""Loaders that are abandoned, interleaved or blocked end in time, and leave nothing behind."""

import gc
import multiprocessing
import os
import queue
import random
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pyarrow.parquet
import pytest

import native
from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat.utils.data import DataLoader, IterableDataset, get_worker_info
from datarax_compat.utils.data._loader.workers.pool import Pool
from native.host import _threads
from tests.compat.data.loaders import Calling, arrays, normalized, own_dataset
from tests.native.core.toys import Rows

COUNT = 14
LOCK = threading.Lock()


def in_a_process(script):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    return result.stdout


class Stream(IterableDataset):
    def __iter__(self):
        info = get_worker_info()
        for index in range(COUNT):
            if info is None or index // 2 % info.num_workers == info.id:
                yield np.zeros(3, np.float32), index


def loaders_of_every_route(folder, tmp_path):
    """Each gives the labels 0 to 13 in order, two at a time."""
    chain = normalized(T, T.Resize((8, 8)))
    files = [path.read_bytes() for path in sorted(folder.glob("*/*.jpg"))]
    pyarrow.parquet.write_table(pyarrow.table({"jpg": files, "cls": range(COUNT)}), tmp_path / "a.parquet")
    photos, own = datasets.ImageFolder(folder, chain), own_dataset(folder, chain)
    shards = datasets.Shards(tmp_path / "a.parquet", "jpg", "cls", chain, offsets_dir=tmp_path)
    workers = {"num_workers": 2, "timeout": 60}
    persistent = {**workers, "persistent_workers": True}
    cases = [
        *[(photos, {}), (photos, workers), (photos, {"cache": "memory"}), (photos, {"on_error": "skip"})],
        *[(shards, workers), (arrays(COUNT, chain), workers)],
        (datasets.ImageFolder(folder, chain, int), persistent),
        *[(own, {}), (own, workers), (own, persistent), (own, {**persistent, "on_error": "skip"})],
        *[(Stream(), {}), (Stream(), workers), (Stream(), persistent)],
    ]
    loaders = [DataLoader(dataset, 2, **options) for dataset, options in cases]
    # This one forks from a thread of ours.
    return [*loaders, Restarting(DataLoader(own, 2, **workers))]


class Restarting:
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return ((None, batch["label"]) for batch in native.Pipeline({"label": y} for _, y in self.loader))


@pytest.mark.parametrize("seed", range(3))
def test_loaders_of_every_route_can_start_stop_and_interleave_in_any_order(folder, tmp_path, seed):
    gc.collect()
    process, threads = psutil.Process(), set(threading.enumerate())
    children = set(multiprocessing.active_children())
    loaders, rng, running, finished = loaders_of_every_route(folder, tmp_path), random.Random(seed), [], 0
    for _ in range(150):
        action = rng.choice(["start", "start", "step", "step", "step", "abandon", "finish"])
        if action == "start" or not running:
            running.append([iter(rng.choice(loaders)), 0])
            continue
        at = rng.randrange(len(running))
        for _ in range({"step": 1, "abandon": 0, "finish": COUNT}[action]):
            if (batch := next(running[at][0], None)) is None:
                assert running[at][1] == COUNT
                action, finished = "abandon", finished + 1
                break
            assert batch[1].tolist() == [running[at][1], running[at][1] + 1]
            running[at][1] += 2
        if action == "abandon" or len(running) > 6:
            del running[at]
    assert finished > 10
    del loaders, running
    gc.collect()
    assert set(multiprocessing.active_children()) <= children
    for thread in set(threading.enumerate()) - threads:
        thread.join(30)
        assert not thread.is_alive()
    assert not mailboxes(process)


def mailboxes(process):
    """The sizes of the files that messages go through."""
    paths = [entry.path for entry in os.scandir(f"/proc/{process.pid}/fd")]
    return [os.stat(path).st_size for path in paths if "memfd:datarax-compat" in os.path.realpath(path)]


@pytest.mark.parametrize("take", [iter, lambda loader: next(iter(loader))], ids=["iter", "next"])
def test_abandoned_epochs_of_persistent_workers_do_not_pile_up(take):
    gc.collect()
    batch = np.zeros(100_000, np.uint8)
    loader = DataLoader(Calling(16, lambda index: batch), num_workers=2, persistent_workers=True, timeout=60)
    for _ in range(300):
        take(loader)
    assert sum(mailboxes(psutil.Process())) < 8 * batch.nbytes
    assert len(list(loader)) == 16
    # Idle workers give their memory back by themselves.
    while sum(mailboxes(psutil.Process())) >= batch.nbytes:
        time.sleep(0.01)


def holding_the_lock(wait, holds):
    def read(index):
        with LOCK:
            holds.set()
            wait()

    return native.Pipeline(Rows(on_read=read), (), 2).load([[0]], seed=0)


def takes_the_lock(index):
    return LOCK.acquire(timeout=0) and LOCK.release() is None


def while_a_thread_holds_the_lock(wait, work):
    holds = threading.Event()
    (consumer := threading.Thread(target=lambda: list(holding_the_lock(wait, holds)))).start()
    assert holds.wait(60)
    try:
        return work()
    finally:
        consumer.join()


def test_a_worker_does_not_inherit_a_lock_that_a_pipelines_thread_holds():
    loader = DataLoader(Calling(1, takes_the_lock), num_workers=1)
    assert while_a_thread_holds_the_lock(lambda: time.sleep(0.5), lambda: next(iter(loader)).item())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_nor_does_a_fork_of_the_users():
    def fork():
        if not (child := os.fork()):
            os._exit(not takes_the_lock(0))
        return os.waitpid(child, 0)[1]

    assert while_a_thread_holds_the_lock(lambda: time.sleep(0.5), fork) == 0


def test_timeout_covers_the_wait_to_fork(monkeypatch):
    monkeypatch.setattr(_threads, "STREAM_PATIENCE", 0.1)
    release = threading.Event()

    def load():
        try:
            with pytest.raises(RuntimeError, match=r"timed out .* waiting to fork"):
                iter(DataLoader(range(2), num_workers=1, timeout=0.3))
        finally:
            release.set()

    while_a_thread_holds_the_lock(release.wait, load)


def test_a_pipeline_can_wait_for_a_thread_of_the_users_that_forks_workers():
    batches, inherited = queue.Queue(), os.getpid()

    def fill():
        time.sleep(0.2)
        for batch in DataLoader(
            Calling(2, lambda index: os.getppid() == inherited), num_workers=1, timeout=1
        ):
            batches.put({"label": batch})
        batches.put(None)

    threading.Thread(target=fill).start()
    assert [batch["label"].item() for batch in native.Pipeline(iter(batches.get, None))] == [True, True]


def test_a_fork_waits_for_a_streams_import_however_slow(tmp_path, monkeypatch):
    monkeypatch.setattr("native._pipeline.stream.STREAM_PATIENCE", 0.01)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "slow_module.py").write_text("import time\ntime.sleep(1)\nVALUE = 7")
    stream = native.Pipeline({"label": np.array([__import__("slow_module").VALUE])} for _ in range(1))
    (consumer := threading.Thread(target=stream.step)).start()
    while "slow_module" not in sys.modules:
        time.sleep(0.001)
    dataset = Calling(1, lambda index: __import__("slow_module").VALUE)
    assert next(iter(DataLoader(dataset, num_workers=1, timeout=30))).item() == 7
    consumer.join()


def test_a_read_that_timed_out_holds_up_no_fork_and_the_source_is_still_read_by_one_thread():
    release, reading = threading.Event(), []

    def read(index):
        reading.append(index)
        release.wait()

    pipeline = native.Pipeline(Rows(on_read=read), (), 2, timeout=0.1)
    try:
        for _ in range(2):
            with pytest.raises(TimeoutError):
                pipeline.step()
        assert reading == [0]
        assert len(list(DataLoader(range(2), num_workers=1, timeout=5))) == 2
    finally:
        release.set()


@pytest.mark.parametrize("method", ["send", "receive"])
def test_ctrl_c_just_after_a_message_leaves_the_next_epoch_of_persistent_workers_right(monkeypatch, method):
    loader, real = (
        DataLoader(range(12), 2, num_workers=2, persistent_workers=True, timeout=30),
        getattr(Pool, method),
    )

    def interrupted(*arguments):
        monkeypatch.undo()
        real(*arguments)
        raise KeyboardInterrupt

    next(batches := iter(loader))
    monkeypatch.setattr(Pool, method, interrupted)
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    assert np.concatenate(list(loader)).tolist() == list(range(12))


def test_timeout_covers_the_start_of_spawned_workers():
    class NeverArrives:
        def __len__(self):
            return 1

        __getitem__ = None

        def __reduce__(self):
            return time.sleep, (1000,)

    with pytest.raises(RuntimeError, match="timed out"):
        iter(DataLoader(NeverArrives(), num_workers=1, timeout=0.5, multiprocessing_context="spawn"))


def test_timeout_covers_the_batches_of_an_abandoned_epoch():
    dataset = Calling(2, lambda index: time.sleep(1000 * index) or index)
    loader = DataLoader(dataset, num_workers=2, timeout=2, persistent_workers=True)
    next(iter(loader))
    with pytest.raises(RuntimeError, match=r"timed out .* worker 1"):
        iter(loader)


def test_a_read_that_never_returns_holds_up_neither_a_break_nor_the_exit(folder, tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    in_a_process(f"""
from datarax_compat import datasets, transforms as T
from datarax_compat.utils.data import DataLoader
from native.host import _threads
_threads.PATIENCE = 1
photos = datasets.ImageFolder({str(folder)!r}, T.Compose([T.Resize((8, 8)), T.ToTensor()]))
photos.samples[1] = {str(tmp_path / "pipe.jpg")!r}, 0
for batch in DataLoader(photos, num_workers=2, timeout=3):
    break
""")


def test_a_thread_of_the_users_can_finish_its_epoch_during_the_exit(folder):
    printed = in_a_process(f"""
import atexit, threading
exiting = threading.Event()
atexit.register(lambda: exiting.set() or thread.join())
from datarax_compat import datasets, transforms as T
from datarax_compat.utils.data import DataLoader
loader = DataLoader(datasets.ImageFolder({str(folder)!r}, T.Compose([T.Resize((8, 8)), T.ToTensor()])))
list(loader)
(thread := threading.Thread(target=lambda: exiting.wait() and print(len(list(loader))), daemon=True)).start()
""")
    assert printed == "14\n"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_an_iterator_whose_threads_a_fork_left_behind_says_so(folder):
    batches = iter(DataLoader(datasets.ImageFolder(folder, normalized(T, T.Resize((8, 8)))), num_workers=2))
    with pytest.raises(RuntimeError, match="before the process forked"):
        list(DataLoader(Calling(1, lambda index: next(batches)), num_workers=1, timeout=60))


def test_batches_that_wait_need_no_descriptors_of_a_user_who_is_not_root():
    in_a_process("""
import os, resource
from datarax_compat.utils.data import DataLoader
def loader():
    return DataLoader(range(300), num_workers=2, prefetch_factor=60, collate_fn=list, timeout=60)
list(loader())
resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
if not os.getuid():
    os.setuid(65534)
assert sum(1 for _ in zip(loader(), loader(), loader(), strict=True)) == 300
""")
