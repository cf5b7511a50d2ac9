import gc
import itertools
import weakref

import jax
import numpy as np
import pytest

import native
from native import BrightnessOperator, ElementOperator, RandomHorizontalFlip, RandomOrder, RandomVerticalFlip
from tests.native.core.toys import KEY, assert_close, assert_same, costly, make_batch, on_image

BATCH = make_batch()
IMAGE = BATCH["image"]
OUTPUTS = [IMAGE + 1, 2 * IMAGE, IMAGE[:, :, ::-1]]


def three():
    return [BrightnessOperator(1.0), on_image(lambda x: 2 * x), RandomHorizontalFlip(1.0)]


@pytest.mark.parametrize(
    ("merge", "axis", "expected"),
    [
        ("concat", None, np.concatenate(OUTPUTS, -1)),
        ("concat", 0, np.concatenate(OUTPUTS, 0)),
        ("concat", 1, np.concatenate(OUTPUTS, 1)),
        ("concat", -2, np.concatenate(OUTPUTS, -2)),
        ("stack", None, np.stack(OUTPUTS)),
        ("stack", 1, np.stack(OUTPUTS, 1)),
        ("stack", -1, np.stack(OUTPUTS, -1)),
        ("sum", None, sum(OUTPUTS)),
        ("mean", None, sum(OUTPUTS) / 3),
        ("dict", None, {f"op_{index}": output for index, output in enumerate(OUTPUTS)}),
    ],
)
def test_a_merge_changes_only_the_written_field(merge, axis, expected):
    others = {"label": BATCH["label"].astype(np.uint8), "meta": {"weight": np.ones((6, 2), np.float16)}}
    result = native.parallel(three(), merge, axis=axis)({"image": IMAGE, **others})
    jax.tree.map(assert_close, result.pop("image"), expected)
    assert_same(result, others)


@pytest.mark.parametrize(
    ("compose", "expected"),
    [
        (native.ensemble_sum, np.int32(500)),
        (native.ensemble_mean, np.float32(250)),
        (native.ensemble_max, np.uint8(250)),
        (lambda operators: native.weighted_parallel(operators, [1, 0.5]), np.float32(375)),
    ],
)
def test_integer_images_do_not_wrap_around(compose, expected):
    operator = compose([RandomHorizontalFlip(), RandomVerticalFlip()])
    assert_same(
        operator({"image": np.full((2, 4, 4, 3), 250, np.uint8)})["image"], np.full((2, 4, 4, 3), expected)
    )


def test_later_steps_see_n_first_after_a_stack():
    shapes = []
    look = on_image(lambda views: shapes.append(views.shape) or views + 1)
    result = native.sequential([native.parallel(three(), "stack"), look, RandomVerticalFlip(1.0)])(BATCH)
    assert shapes == [(3, 4, 4, 3)]
    assert_close(result["image"], np.stack(OUTPUTS)[:, :, ::-1] + 1)


def test_a_pipeline_moves_the_stacked_axis_only_in_its_output():
    shapes = []
    stages = [native.parallel(three(), "stack"), lambda batch: shapes.append(batch["image"].shape) or batch]
    assert_close(native.Pipeline(native.MemorySource(BATCH), stages, 6).step()["image"], np.stack(OUTPUTS))
    assert shapes == [(6, 3, 4, 4, 3)]


@pytest.mark.parametrize("merge", ["concat", "stack", "sum", "mean", "dict"])
def test_a_conditional_merge_counts_only_the_outputs_whose_condition_holds(merge):
    conditions = [lambda s, bit=bit: s["label"] & bit > 0 for bit in (1, 2, 4)]
    result = native.conditional_parallel(three(), conditions, merge)(BATCH)
    holds = np.array([BATCH["label"] & bit > 0 for bit in (1, 2, 4)])[..., None, None, None]
    slots, total = np.where(holds, OUTPUTS, IMAGE), (holds * np.stack(OUTPUTS)).sum(0)
    expected = {
        "concat": np.concatenate(slots, -1),
        "stack": slots,
        "sum": np.where(holds.any(0), total, IMAGE),
        "mean": np.where(holds.any(0), total / np.maximum(holds.sum(0), 1), IMAGE),
        "dict": {f"op_{index}": slot for index, slot in enumerate(slots)},
    }
    jax.tree.map(assert_close, result["image"], expected[merge])
    assert_same(result["label"], BATCH["label"])


def _brighter(sample):
    return {**sample, "image": sample["image"] + 1}


def _assign(sample, key):
    sample["image"] = sample["image"] + 1
    return sample


HANDING_BACK = {
    "assignment": lambda: ElementOperator(_assign),
    "jit": lambda: ElementOperator(jax.jit(lambda sample, key: _brighter(sample))),
    "cond": lambda: ElementOperator(lambda s, key: jax.lax.cond(s["label"] >= 0, _brighter, lambda s: s, s)),
    "loop": lambda: ElementOperator(lambda s, key: jax.lax.fori_loop(0, 1, lambda _, s: _brighter(s), s)),
    "checkpoint": lambda: ElementOperator(lambda s, key: jax.checkpoint(_brighter)(s)),
    "left out": lambda: ElementOperator(lambda s, key: {"image": s["image"] + 1}),
    "an operator's call": lambda: ElementOperator(
        lambda s, key: jax.tree.map(lambda x: x, BrightnessOperator(1.0).apply(s, {"amount": 1.0}))
    ),
    "random order": lambda: RandomOrder([costly(lambda x: x + 0.5), BrightnessOperator(0.5)]),
    "cheap random order": lambda: RandomOrder([BrightnessOperator(0.5), BrightnessOperator(0.5)]),
    "random choice": lambda: native.random_choice([costly(lambda x: x + 1), BrightnessOperator(1.0)]),
    "random apply": lambda: native.random_apply([on_image(lambda x: x + 1)], 1.0),
}


@pytest.mark.parametrize("way", HANDING_BACK)
def test_a_label_is_never_merged_however_an_operator_hands_it_back(way):
    result = native.ensemble_sum([HANDING_BACK[way](), on_image(lambda x: 2 * x)])(BATCH, key=KEY)
    assert_close(result["image"], 3 * IMAGE + 1)
    assert_same(result["label"], BATCH["label"])


def test_a_field_that_one_operator_adds_is_kept_as_it_is():
    score = ElementOperator(lambda s, key: {**s, "score": s["image"].max()})
    result = native.ensemble_mean([score, BrightnessOperator(1.0)])(BATCH)
    assert_close(result["score"], IMAGE.max((1, 2, 3)))
    assert_close(result["image"], IMAGE + 0.5)


def test_tuples_merge_leaf_by_leaf():
    operators = [ElementOperator(lambda s, key, n=n: (s[0] * n, s[1])) for n in (2, 4)]
    image, label = native.ensemble_mean(operators)((IMAGE, BATCH["label"]))
    assert_close(image, 3 * IMAGE)
    assert_same(label, BATCH["label"])


def test_merge_fn_sees_only_the_written_fields_of_one_sample():
    def difference(outputs):
        assert [jax.tree.map(np.shape, output) for output in outputs] == [{"image": (4, 4, 3)}] * 3
        return {"image": outputs[0]["image"] - outputs[2]["image"]}

    result = native.parallel(three(), difference)(BATCH)
    assert_close(result["image"], OUTPUTS[0] - OUTPUTS[2])
    assert_same(result["label"], BATCH["label"])


def test_dict_merges_views_of_different_sizes():
    result = native.parallel([native.CenterCrop(2), native.CenterCrop(4)], "dict")(BATCH)
    assert_same(result["image"], {"op_0": IMAGE[:, 1:3, 1:3], "op_1": IMAGE})


@pytest.mark.parametrize("merge", ["sum", "concat", lambda outputs: {"image": outputs[0]["image"] * 3}])
def test_a_merge_before_the_images_share_a_size_counts_users_operators_that_are_skipped(merge):
    def pipeline(operator):
        halves = [native.random_apply([operator], 0.5), native.random_apply([operator], 0.5)]
        images = [np.full((9 + row, 9, 3), row, np.float32) for row in range(8)]
        samples = [{"image": image, "name": "a", "label": 1} for image in images]
        return native.Pipeline(samples, [native.parallel(halves, merge), native.CenterCrop(4)], 8)

    users, built_in = (pipeline(each).step() for each in (on_image(lambda x: x + 1), BrightnessOperator(1.0)))
    np.testing.assert_array_equal(users["image"], built_in["image"])
    np.testing.assert_array_equal(users["label"], np.ones(8))


def test_the_skipped_operators_of_a_merge_are_traced_once_and_again_after_an_edit():
    traces = itertools.count()

    def writing(field):
        return lambda sample, key: (next(traces), {**sample, field: sample[field] + 1})[1]

    operator = native.ElementOperator(writing("image"))
    merge = native.parallel([native.random_apply([operator], 1e-9), native.Identity()], "sum")

    def run(size):
        sample = {"image": np.ones((size, 4, 3), np.float32), "label": np.float32(1)}
        merged = merge.apply(sample, merge.draw(jax.random.key(size), (size, 4)))
        return merged["image"].max(), merged["label"]

    assert run(5) == (2, 1)
    before = next(traces)
    assert run(6) == (2, 1) and next(traces) == before + 1
    operator.fn = writing("label")
    assert run(6) == (1, 2)
    alive, merge = weakref.ref(merge), None
    gc.collect()
    assert alive() is None
