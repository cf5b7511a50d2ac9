"""Nothing is frozen into a program unseen: not a key, and not what a function reads from outside."""

import dataclasses
import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import native
from native import BrightnessOperator, ElementOperator, NoiseOperator
from tests.native.core.toys import assert_close, assert_same, make_batch, make_pipeline

BATCH = make_batch(4)


class Calls(nnx.Module):
    def __init__(self, way, operator):
        self.way, self.operator = way, operator

    def __call__(self, batch):
        return {"views": jnp.stack(list(self.way(self.operator, batch)))}


def through_one_helper(operator, batch):
    helper = nnx.jit(lambda operator, batch: operator(batch)["image"])
    return helper(operator, batch), helper(operator, batch)


def under_vmap(operator, batch):
    return jax.vmap(lambda _: operator(batch)["image"])(jnp.arange(2))


def under_map(operator, batch):
    return jax.lax.map(lambda _: operator(batch)["image"], jnp.arange(2))


def plainly(operator, batch):
    return [operator(batch)["image"] for _ in range(2)]


def under_cond(operator, batch):
    return [jax.lax.cond(True, lambda b: operator(b), lambda b: b, batch)["image"] for _ in range(2)]


def under_nnx_cond_and_jit(operator, batch):
    first = nnx.cond(True, lambda op, b: op(b), lambda op, b: b, operator, batch)["image"]
    return first, nnx.jit(lambda op, b: op(b))(operator, batch)["image"]


@pytest.mark.parametrize("way", [under_vmap, under_map, through_one_helper])
def test_a_keyless_call_that_would_repeat_its_draws_is_refused(way):
    with pytest.raises(ValueError, match=r"calls NoiseOperator without a key.*key="):
        make_pipeline([Calls(way, NoiseOperator(1))]).step()
    assert_close(make_pipeline([Calls(way, BrightnessOperator(1))]).step()["views"][1], BATCH["image"] + 1)


@pytest.mark.parametrize("way", [under_cond, under_nnx_cond_and_jit])
def test_a_keyless_call_that_runs_once_draws_as_a_plain_call_does(way):
    views, expected = (make_pipeline([Calls(w, NoiseOperator(1))]).step()["views"] for w in (way, plainly))
    assert_close(views, expected)
    assert (views[0] != views[1]).all()


class Gain(nnx.Module):
    def __init__(self):
        self.gain = nnx.Param(jnp.float32(1))

    def scale(self, sample, key=None):
        return {**sample, "image": sample["image"] * self.gain[...]}


@dataclasses.dataclass
class Settings:
    gain: float = 1.0
    loss: float = 0.0


GLOBAL = {"gain": jnp.float32(1)}


def scaled(sample, gain):
    return {**sample, "image": sample["image"] * gain}


def by_global(sample, key=None):
    return scaled(sample, GLOBAL["gain"])


def holders():
    """Functions that scale by a gain from outside, each with a way to set that."""
    module, settings, array, cell = Gain(), Settings(), np.ones((), np.float32), 1.0

    def set_cell(value):
        nonlocal cell
        cell = value

    def set_param(value):
        module.gain[...] = value

    return {
        "module": (lambda sample, key=None: module.scale(sample), set_param),
        "method": (module.scale, set_param),
        "partial": (functools.partial(Gain.scale, module), set_param),
        "object": (
            lambda sample, key=None: scaled(sample, settings.gain),
            lambda v: setattr(settings, "gain", v),
        ),
        "in place": (lambda sample, key=None: scaled(sample, array), array.fill),
        "cell": (lambda sample, key=None: scaled(sample, cell), set_cell),
        "global": (lambda sample, key=None: by_global(sample), lambda v: GLOBAL.update(gain=jnp.float32(v))),
    }


@pytest.mark.parametrize("holder", holders())
def test_a_call_sees_a_change_to_what_its_function_reads(holder):
    fn, change = holders()[holder]
    operator = native.sequential([ElementOperator(fn)])
    for gain in (1.0, 2.0):
        change(gain)
        assert_close(operator(BATCH)["image"], BATCH["image"] * gain)


def test_a_router_and_a_subclass_are_watched_too():
    settings = Settings()

    class Scale(native.Operator):
        def apply(self, sample, params):
            return scaled(sample, settings.gain)

    routed = native.branching([native.Identity(), BrightnessOperator(1)], lambda sample: settings.gain > 1)
    scale = Scale()
    for settings.gain in (1.0, 2.0):
        assert_close(scale(BATCH)["image"], BATCH["image"] * settings.gain)
        assert_close(routed(BATCH)["image"], BATCH["image"] + (settings.gain > 1))


def test_only_what_the_function_reads_costs_a_compile_and_many_changes_warn():
    settings, traces = Settings(), []
    operator = ElementOperator(lambda sample, key: traces.append(1) or scaled(sample, settings.gain))
    with warnings.catch_warnings(action="error"):
        for settings.loss in (0.3, 0.2, 0.1, 0.0):
            operator(BATCH)
        assert len(traces) == 1
        for settings.gain in (2.0, 3.0):
            operator(BATCH)
    settings.gain = 4.0
    with pytest.warns(UserWarning, match=r"settings\.gain keeps changing.*nnx\.Module"):
        assert_same(operator(BATCH)["image"], BATCH["image"] * 4)


def test_an_integer_and_a_write_into_a_large_array_show_but_a_count_of_calls_costs_no_compile():
    gain, options, table, calls, counts = 1, {"gain": 1}, np.ones(1 << 15, np.float32), 0, {"calls": 0}

    def counting(sample, key):
        nonlocal calls
        calls += 1
        counts["calls"] += 1
        return scaled(sample, gain * table[0])

    first = ElementOperator(counting)
    second = ElementOperator(lambda sample, key: scaled(sample, options["gain"]))
    second(first(BATCH))
    traces = calls
    first(BATCH)
    assert calls == traces
    gain, options["gain"] = 2, 3
    assert_close(second(first(BATCH))["image"], BATCH["image"] * 6)
    table *= 2
    assert_close(first(BATCH)["image"], BATCH["image"] * 4)
