import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from native import MemorySource, NoiseOperator, Pipeline
from tests.native.core.toys import Count, Rows, assert_close, assert_same, make_batch, make_pipeline


def total(batch):
    return batch["image"].sum()


@pytest.mark.parametrize("source", [MemorySource(make_batch(10)), Rows()], ids=["memory", "rows"])
@pytest.mark.parametrize("length", [None, 1, 2, 7])
def test_scan_sees_the_batches_of_step_and_ends_in_the_same_state(source, length):
    scanned, stepped = (Pipeline(source, [NoiseOperator(1), Count()], 4, shuffle=True) for _ in range(2))
    assert_same(scanned.step(), stepped.step())
    assert_close(scanned.scan(total, length=length), [total(stepped.step()) for _ in range(length or 2)])
    assert scanned.state_dict() == stepped.state_dict()
    assert_same(scanned.step(), stepped.step())


def test_scan_threads_a_carry_and_updates_modules():
    def step(carry, count, batch):
        count(batch)
        return carry + batch["label"].sum(), {"seen": count.seen[...]}

    count = Count()
    carry, outputs = make_pipeline().scan(step, modules=(count,), init_carry=0)
    assert (carry, outputs["seen"].tolist(), count.seen[...]) == (45, [4, 8, 10], 10)


def test_a_stage_that_is_also_an_argument_stays_one_module():
    count = Count()
    assert make_pipeline([count]).scan(lambda count, _: count.seen[...], modules=[count]).tolist() == [
        4,
        8,
        10,
    ]


def test_a_module_may_draw_from_its_own_rngs():
    dropout = nnx.Dropout(0.5, rngs=nnx.Rngs(0))
    twin = nnx.clone(dropout)
    masks = make_pipeline().scan(lambda dropout, _: dropout(jnp.ones(32)), modules=[dropout])
    assert_same([*masks, dropout(jnp.ones(32))], [twin(jnp.ones(32)) for _ in range(4)])


def test_epochs_share_one_compiled_program():
    traces = []

    def step(batch):
        traces.append(len(batch["label"]))
        return total(batch)

    pipeline = make_pipeline([NoiseOperator(1), Count()], length=40, shuffle=True)
    assert [len(pipeline.scan(step)) for _ in range(3)] == [10, 10, 10]
    assert traces == [4]


def test_a_short_scan_sends_only_its_own_samples_to_the_device():
    pipeline = Pipeline(MemorySource({"id": np.array([1, 2, 3, 4, 2**40])}), batch_size=2)
    assert pipeline.scan(lambda batch: batch["id"], length=2).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("step", "options", "error", "message"),
    [
        (lambda batch: batch["label"], {}, ValueError, "drop_last=True"),
        (lambda carry, batch: carry, {"init_carry": 0}, TypeError, r"\(carry, output\)"),
        (total, {"length": 0}, ValueError, "length must be at least 1"),
        (total, {"modules": Count()}, TypeError, "modules must be a list"),
    ],
)
def test_a_bad_scan_is_an_error_and_leaves_the_place_alone(step, options, error, message):
    pipeline = make_pipeline()
    before = pipeline.state_dict()
    with pytest.raises(error, match=message):
        pipeline.scan(step, **options)
    assert pipeline.state_dict() == before
