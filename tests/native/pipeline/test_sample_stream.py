import collections
import itertools
import json
import threading

import numpy as np
import pytest

import native
from datarax_compat.utils.data import IterableDataset
from native import Key, Pipeline
from native._pipeline.stream import shuffled
from tests.native.core.toys import Rows, assert_same, record_draw

DRAW = record_draw()


class Numbers:
    def __init__(self, length=10, first=0, fails_at=None):
        self.numbers, self.fails_at = range(first, first + length), fails_at

    def __iter__(self):
        for number in self.numbers:
            if number == self.fails_at:
                raise OSError("the disk is gone")
            yield {"n": number}


def numbers(batches):
    return [batch["n"].tolist() for batch in batches]


@pytest.mark.parametrize("options", [{}, {"drop_last": True}, {"pad_last": True, "prefetch": 0}], ids=str)
def test_a_stream_gives_the_batches_and_draws_of_a_list_of_its_samples(options):
    streamed, listed = (Pipeline(source, [DRAW], 4, **options) for source in (Numbers(), list(Numbers())))
    assert_same([*streamed, *streamed], [*listed, *listed])


def test_the_buffer_gives_each_sample_once_in_an_order_for_each_epoch_whatever_the_batch_size():
    pipeline = Pipeline(Numbers(50), batch_size=4, shuffle_buffer=8)
    first, second = (np.concatenate(numbers(pipeline)) for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(50))
    assert first.tolist() != second.tolist()
    assert (first - np.arange(50)).max() == 7
    assert numbers(Pipeline(Numbers(50), batch_size=50, shuffle_buffer=8)) == [first.tolist()]


def test_a_buffer_that_holds_the_stream_makes_every_order_as_likely():
    counts = collections.Counter(tuple(shuffled(iter("abc"), 5, Key.of(seed))) for seed in range(1200))
    assert len(counts) == 6 and all(160 < count < 240 for count in counts.values())


@pytest.mark.parametrize("taken", range(5))
def test_a_new_pipeline_resumes_at_the_exact_batch_and_decodes_nothing_before_it(taken):
    decoded = []

    def made(seed, **options):
        return Pipeline(Numbers(), batch_size=4, rngs=seed, shuffle=True, **options)

    first = made(0)
    second = made(1, prefetch=0, sample_fn=lambda sample, key: decoded.append(sample["n"]) or sample)
    for _ in range(taken):
        first.step()
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    expected = numbers(first.step() for _ in range(4))
    assert numbers(second.step() for _ in range(4)) == expected
    assert decoded == list(itertools.chain(*expected))


@pytest.mark.parametrize("other", [Numbers(first=1), Numbers(3)], ids=["other samples", "too short"])
def test_a_stream_that_does_not_repeat_itself_is_not_resumed(other):
    first, second = Pipeline(Numbers(), batch_size=4), Pipeline(other, batch_size=4)
    first.step()
    second.load_state_dict(first.state_dict())
    with pytest.raises(ValueError, match="same samples"):
        second.step()
    with pytest.raises(ValueError, match="shuffle_buffer is 2"):
        Pipeline(other, batch_size=4, shuffle=True).load_state_dict(
            Pipeline(other, batch_size=4, shuffle_buffer=2).state_dict()
        )


@pytest.mark.parametrize("prefetch", [0, 3])
def test_no_sample_of_an_iterator_is_lost_between_step_scan_and_loops(prefetch):
    threads = threading.active_count()
    pipeline = Pipeline(iter(Numbers(20)), batch_size=2, prefetch=prefetch)
    start = pipeline.state_dict()
    seen = numbers([pipeline.step()])
    with pytest.raises(ZeroDivisionError):
        pipeline.scan(lambda batch: 1 / 0, length=2)
    seen += pipeline.scan(lambda batch: batch["n"], length=2).tolist()
    seen += numbers(itertools.islice(pipeline, 2))
    assert threading.active_count() <= threads
    assert np.ravel(seen + numbers(pipeline)).tolist() == list(range(20))
    pipeline.load_state_dict(start)
    with pytest.raises(ValueError, match="already been read"):
        pipeline.step()


def test_an_error_comes_after_the_batches_before_it_and_does_not_end_the_epoch():
    source = Numbers(fails_at=5)
    once, again = Pipeline(iter(source), batch_size=2), Pipeline(source, batch_size=2)
    for pipeline in (once, again):
        assert numbers([pipeline.step(), pipeline.step()]) == [[0, 1], [2, 3]]
        for _ in range(2):
            with pytest.raises(OSError, match="sample 5 of the stream"):
                pipeline.step()
    source.fails_at = None
    assert numbers(again) == [[4, 5], [6, 7], [8, 9]]


def test_images_of_many_sizes_are_resized_on_the_host_after_a_look_at_the_first():
    def images():
        return ({"image": np.full((8 + n, 8, 3), n, np.uint8)} for n in range(20))

    stages = [native.ElementOperator(lambda sample, key: sample), native.Resize((4, 4))]
    batches = Pipeline(images(), stages, 10, num_threads=2)
    assert np.ravel([batch["image"][:, 0, 0, 0] for batch in batches]).tolist() == list(range(20))


def test_an_iterable_dataset_is_a_stream_whatever_length_it_claims():
    class Claims(Numbers, IterableDataset):
        def __len__(self):
            return 2

    pipeline = Pipeline(Claims(3), batch_size=2)
    assert numbers(pipeline.step() for _ in range(3)) == [[0, 1], [2], [0, 1]]


@pytest.mark.parametrize(
    ("source", "options"),
    [(Rows(), {}), (Numbers(), {"shuffle": False}), (Numbers(), {"shuffle_buffer": 0})],
)
def test_a_buffer_that_cannot_apply_is_an_error(source, options):
    with pytest.raises(ValueError, match="shuffle_buffer"):
        Pipeline(source, batch_size=2, **{"shuffle_buffer": 4} | options)
