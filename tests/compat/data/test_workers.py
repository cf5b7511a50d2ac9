import gc
import os
import random
import signal
import subprocess
import sys
import textwrap
import threading
import time
import traceback

import numpy as np
import psutil
import pytest
import torch
from PIL import Image, ImageFile

import datarax_compat
from datarax_compat.utils.data import DataLoader, IterableDataset, get_worker_info
from tests.compat.data.loaders import Calling, assert_same, epochs, joined


def draws(index):
    return random.random(), np.random.rand(), datarax_compat.rand(1).item(), torch.rand(1).item()


def run_script(tmp_path, text):
    (tmp_path / "script.py").write_text(textwrap.dedent(text))
    return subprocess.Popen(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def test_the_users_draws_differ_by_sample_and_epoch_and_repeat_under_a_seed():
    values = joined(epochs(DataLoader(Calling(6, draws), 2, num_workers=2), 2))
    assert len(set(np.concatenate(values).tolist())) == 48
    assert_same(joined(epochs(DataLoader(Calling(6, draws), 3), 2)), values)


def test_loading_leaves_the_training_loops_generators_alone():
    random.seed(1)
    np.random.seed(1)
    list(DataLoader(Calling(4, draws), 2))
    assert (random.random(), np.random.rand()) == (random.Random(1).random(), np.random.RandomState(1).rand())


def test_workers_are_processes_with_their_own_dataset_and_init():
    def init(worker):
        get_worker_info().dataset.length = 100 + worker

    def load(index):
        info = get_worker_info()
        return os.getpid(), info.id, info.num_workers, info.dataset.length

    pids, ids, counts, lengths = joined(
        list(DataLoader(Calling(4, load), num_workers=2, worker_init_fn=init))
    )
    assert len({*pids, os.getpid()}) == 3 and get_worker_info() is None
    assert (ids.tolist(), counts.tolist(), lengths.tolist()) == ([0, 1, 0, 1], [2] * 4, [100, 101] * 2)


@pytest.mark.parametrize("persistent", [False, True])
def test_only_persistent_workers_outlive_an_epoch(persistent):
    loader = DataLoader(
        Calling(8, lambda index: (os.getpid(), index)), num_workers=2, persistent_workers=persistent
    )
    next(iter(loader))
    pids, indices = joined(epochs(loader, 2))
    assert indices.tolist() == [*range(8)] * 2
    assert len(set(pids)) == (2 if persistent else 4)
    assert [(int(a[1][0]), int(b[1][0])) for a, b in zip(loader, loader, strict=True)] == [
        (i, i) for i in range(8)
    ]
    del loader
    gc.collect()
    assert not any(map(psutil.pid_exists, pids.tolist()))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "make",
    [
        lambda: ValueError("bad value"),
        lambda: KeyError("key"),
        lambda: FileNotFoundError(2, "No such file", "x.jpg"),
        lambda: UnicodeDecodeError("utf-8", b"x", 0, 1, "bad"),
        lambda: type("Local", (LookupError,), {})("local"),
    ],
)
def test_an_exception_keeps_its_type_traceback_and_index_and_the_rest_still_comes(workers, make):
    def faulty_line(index):
        if index == 3:
            raise make()
        return index

    batches = iter(DataLoader(Calling(6, faulty_line), 2, num_workers=workers))
    next(batches)
    with pytest.raises(Exception) as error:
        next(batches)
    text = "".join(traceback.format_exception(error.value))
    assert error.type.__name__ == type(make()).__name__ and "faulty_line" in text
    assert "sample 3" in "".join(traceback.format_exception_only(error.value))
    assert [batch.tolist() for batch in batches] == [[4, 5]]


def test_an_exception_that_cannot_be_pickled_keeps_its_class():
    class Local(Exception):
        def __init__(self, code, *, lock):
            super().__init__(f"code {code}")
            self.lock = lock

    def load(index):
        raise Local(7, lock=threading.Lock())

    with pytest.raises(Local, match="code 7"):
        list(DataLoader(Calling(1, load), num_workers=1))


@pytest.mark.parametrize("workers", [0, 1])
def test_stop_iteration_from_a_dataset_does_not_end_the_epoch_silently(workers):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(DataLoader(Calling(3, lambda index: next(iter(()))), num_workers=workers))


def test_errors_in_the_init_function_and_in_sending_reach_the_caller():
    with pytest.raises(ZeroDivisionError, match="worker_init_fn"):
        list(DataLoader(range(2), num_workers=1, worker_init_fn=lambda worker: 1 / 0))
    with pytest.raises(TypeError, match="must be picklable"):
        list(DataLoader(range(2), num_workers=1, collate_fn=lambda samples: threading.Lock()))


@pytest.mark.parametrize(
    ("end", "words"),
    [(lambda: os.kill(os.getpid(), signal.SIGKILL), "killed by SIGKILL"), (lambda: sys.exit(3), "code 3")],
)
def test_a_dead_worker_is_an_error_that_stays(end, words):
    batches = iter(DataLoader(Calling(8, lambda index: end() if index == 3 else index), num_workers=2))
    with pytest.raises(RuntimeError, match=words):
        list(batches)
    with pytest.raises(RuntimeError, match="earlier error"):
        next(batches)


def test_a_stuck_worker_times_out_and_is_killed(tmp_path):
    def stick(index):
        (tmp_path / "pid").write_text(str(os.getpid()))
        time.sleep(600)

    with pytest.raises(RuntimeError, match="timed out after 1 seconds"):
        list(DataLoader(Calling(2, stick), num_workers=1, timeout=1))
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_out_of_order_batches_do_not_wait_for_a_slow_one(tmp_path):
    def load(index):
        while index == 0 and not (tmp_path / "go").exists():
            time.sleep(0.01)
        return index

    batches = iter(DataLoader(Calling(8, load), num_workers=2, in_order=False))
    early = [int(next(batches)[0]) for _ in range(6)]
    (tmp_path / "go").touch()
    assert early + [int(batch[0]) for batch in batches] == [1, 3, 4, 5, 6, 7, 0, 2]


@pytest.mark.parametrize("fault", ["pickle", "unpickle"])
def test_only_a_spawned_worker_needs_a_dataset_that_pickles(fault):
    class Stays:
        def __reduce__(self):
            return divmod, (1, 0)

    dataset = Calling(4, lambda index: index)
    dataset.handle = threading.Lock() if fault == "pickle" else Stays()
    assert joined(epochs(DataLoader(dataset, 2, num_workers=2))).tolist() == [0, 1, 2, 3]
    loader = DataLoader(dataset, 2, num_workers=1, multiprocessing_context="spawn")
    with pytest.warns(UserWarning, match="main process.*To mend") as caught:
        assert joined(epochs(loader, 2)).tolist() == [0, 1, 2, 3] * 2
    # The collector may warn of what earlier tests left open.
    assert [each.category for each in caught if each.category is not ResourceWarning] == [UserWarning]


def test_a_dataset_that_does_not_pickle_is_refused_where_an_option_needs_workers():
    dataset = Calling(4, lambda index: index)
    dataset.handle = threading.Lock()
    loader = DataLoader(
        dataset, num_workers=1, multiprocessing_context="spawn", worker_init_fn=print, timeout=60
    )
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"can't be pickled.*can't honour worker_init_fn or timeout"):
            iter(loader)


def test_workers_follow_pillows_settings(folder, tmp_path, monkeypatch):
    data = (folder / "00" / "image.jpg").read_bytes()
    (tmp_path / "half.jpg").write_bytes(data[: len(data) // 2])
    loader = DataLoader(Calling(1, lambda index: np.array(Image.open(tmp_path / "half.jpg"))), num_workers=1)
    with pytest.raises(OSError, match="truncated"):
        list(loader)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert next(iter(loader)).shape == (1, 70, 120, 3)


def test_large_batches_arrive_whole_and_stay_as_they_are():
    table = np.arange(12 * 2**16, dtype=np.int32).reshape(12, -1)
    assert_same(joined(list(DataLoader(Calling(12, lambda index: table[index]), num_workers=2))), table)


@pytest.mark.parametrize("base", [IterableDataset, torch.utils.data.IterableDataset])
def test_workers_share_an_iterable_dataset_as_in_torch(base):
    def shards(base, info):
        class Shards(base):
            def __iter__(self):
                return iter(range(100 * info().id, 100 * info().id + 3 + 4 * info().id))

        return Shards()

    info = get_worker_info if base is IterableDataset else torch.utils.data.get_worker_info
    theirs = shards(torch.utils.data.IterableDataset, torch.utils.data.get_worker_info)
    assert_same(
        list(DataLoader(shards(base, info), 2, num_workers=2)),
        list(torch.utils.data.DataLoader(theirs, 2, num_workers=2)),
    )


def test_abandoned_iterators_leave_nothing_behind():
    def held():
        process = psutil.Process()
        return process.num_fds(), threading.active_count(), len(process.children(recursive=True))

    loader = DataLoader(Calling(50, lambda index: index), num_workers=2)
    list(loader)
    gc.collect()
    before = held()
    for _ in range(10):
        next(iter(loader))
    assert held() == before


@pytest.mark.parametrize(("started", "context"), [(False, None), (True, "spawn")])
def test_a_script_needs_no_main_guard_and_no_torch(tmp_path, started, context):
    script = run_script(
        tmp_path,
        f"""
        import sys
        import jax
        from datarax_compat.utils.data import DataLoader
        jax.config.update("jax_num_cpu_devices", 2)  # An error once anything has started JAX.
        scale = int(jax.numpy.ones(2).sum()) if {started} else 2
        class Batch:
            def __init__(self, samples): self.samples = samples
            def scaled(self): return [scale * sample for sample in self.samples]
        print("start")
        options = dict(collate_fn=lambda samples: Batch(samples), multiprocessing_context={context!r})
        batches = list(DataLoader(range(4), 2, num_workers=1, **options))
        scale = 10
        print([batch.scaled() for batch in batches], type(batches[0]) is Batch, "torch" in sys.modules)
        """,
    )
    assert script.communicate(timeout=120) == ("start\n[[0, 10], [20, 30]] True False\n", "")


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_an_interrupted_script(tmp_path, sent):
    script = run_script(
        tmp_path,
        """
        import signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may have it ignored.
        from datarax_compat.utils.data import DataLoader
        try:
            for batch in DataLoader(range(9), num_workers=2, collate_fn=lambda at: time.sleep(600 * at[0])):
                print("ready", flush=True)
        except KeyboardInterrupt:
            pass
        """,
    )
    assert script.stdout.readline() == "ready\n"
    children = psutil.Process(script.pid).children(recursive=True)
    os.killpg(script.pid, sent)
    assert len(children) == 2 and script.communicate(timeout=60) == ("", "")

    def running(child):
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while any(map(running, children)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(running, children))


def test_a_users_own_native_module_is_named(tmp_path):
    (tmp_path / "native.py").write_text("")
    _, errors = run_script(tmp_path, "import datarax_compat").communicate(timeout=60)
    assert f"ImportError: {tmp_path / 'native.py'} shadows" in errors
