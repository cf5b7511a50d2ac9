import copy
import gc
import subprocess
import sys
import threading

import numpy as np
import pytest

from native import MemorySource, Pipeline
from tests.native.core.toys import Rows, make_batch


@pytest.fixture
def started():
    """The pipeline threads that this test started. The cycle collector is off, or it could hide a leak."""
    before = set(threading.enumerate())
    gc.disable()
    yield lambda: [t for t in set(threading.enumerate()) - before if t.name.startswith("native-pipeline")]
    gc.enable()


LARGE = make_batch(8, side=320)
KINDS = {
    "memory": lambda *stages, **options: Pipeline(MemorySource(LARGE), stages, 2, **options),
    "rows": lambda *stages, **options: Pipeline(Rows(), stages, 2, **options),
    "stream": lambda *stages, **options: Pipeline((make_batch() for _ in range(9)), stages, **options),
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


@each_kind
def test_prefetch_0_starts_no_thread(make, started):
    assert not any(started() for _ in make(prefetch=0))


def test_small_batches_need_a_thread_only_if_they_come_from_disk(started, tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(8))
    for mode, threaded in [(None, False), ("r", True)]:
        pipeline = Pipeline(MemorySource({"x": np.load(tmp_path / "rows.npy", mode)}), batch_size=2)
        assert pipeline.step()["x"].tolist() == [0, 1]
        assert bool(started()) == threaded


@each_kind
def test_threads_end_with_the_epoch_and_after_a_break(make, started):
    pipeline = make()
    assert not started()
    for _ in pipeline:
        assert started()
        break
    assert not started()
    assert list(pipeline)
    assert not started()


@each_kind
def test_threads_end_when_a_stepped_pipeline_is_dropped(make, started):
    pipeline = make()
    pipeline.step()
    assert started()
    del pipeline
    assert not started()


@each_kind
def test_threads_end_when_an_iterator_in_a_cycle_is_collected(make, started):
    cycle = [iter(make())]
    cycle.append(cycle)
    next(cycle[0])
    del cycle
    gc.collect()
    assert not started()


@each_kind
def test_threads_end_after_an_error_in_a_stage(make, started):
    pipeline = make(lambda batch: 1 / 0)
    with pytest.raises(ZeroDivisionError) as held:
        list(pipeline)
    assert held.traceback and not started()


@pytest.mark.parametrize(("raised", "seen"), [(OSError, OSError), (StopIteration, RuntimeError)])
def test_a_sources_error_comes_at_its_own_batch_and_step_can_try_again(raised, seen, started):
    broken = {5}

    def read(index):
        if index in broken:
            raise raised("bad disk")

    pipeline = Pipeline(Rows(on_read=read), (), 2, prefetch=4, num_threads=3)
    assert [pipeline.step()["label"].tolist() for _ in range(2)] == [[0, 1], [2, 3]]
    with pytest.raises(seen, match="sample 5"):
        pipeline.step()
    assert not started()
    broken.clear()
    assert pipeline.step()["label"].tolist() == [4, 5]


def test_prefetch_reads_ahead_by_that_many_batches_and_no_more():
    read, reached = [], threading.Event()

    def on_read(index):
        read.append(index)
        if index == 5:
            reached.set()

    batches = iter(Pipeline(Rows(20, on_read), (), 2, prefetch=2))
    next(batches)
    assert reached.wait(30)
    batches.close()
    assert read == list(range(6))


@pytest.mark.parametrize("source", [MemorySource(make_batch(4)), [{"label": 0}] * 4], ids=["arrays", "rows"])
def test_a_new_pipeline_can_be_copied(source):
    assert len(list(copy.deepcopy(Pipeline(source, (), 2)))) == 2


def test_a_read_that_hangs_times_out():
    release = threading.Event()
    try:
        with pytest.raises(TimeoutError, match=r"samples \[0, 1\]"):
            Pipeline(Rows(on_read=lambda index: release.wait()), (), 2, timeout=0.05).step()
    finally:
        release.set()


def test_building_stages_starts_no_backend_and_python_exits_in_mid_epoch():
    script = (
        "import jax, numpy, native\n"
        "stage = native.random_apply([native.NoiseOperator(1)])\n"
        "jax.config.update('jax_num_cpu_devices', 2)\n"
        "pipeline = native.Pipeline([{'image': numpy.zeros(1)}] * 99, [stage], 2)\n"
        "pipeline.step()"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0 and "Exception" not in result.stderr, result.stderr
