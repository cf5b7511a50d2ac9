"""Operators that do plain arithmetic on a field of any shape."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from flax import nnx

from native._core import checks, live
from native._core.fields import Views, expose, restore
from native._core.keys import Key
from native._core.live import Amount
from native._core.modes import Mode
from native._core.operator import BuiltIn
from native.functional import Size
from native.kernels import Array, namespace

Clip = bool | Sequence[float]


class _Arithmetic(BuiltIn):
    """The base of the operators that change one field by a fixed or drawn amount."""

    def __init__(self, amount: Any, field: str, clip: Clip, rngs: nnx.Rngs | None) -> None:
        super().__init__(rngs=rngs)
        self.amount = amount
        self.field = field
        self.clip = None if clip is False else checks.span("clip", (0, 1) if clip is True else clip)

    def _change(self, values: Array, params: dict[str, Any], stacked: bool) -> Array:
        """With `stacked`, the first axis counts the views of one sample."""
        raise NotImplementedError

    def draw(self, key: Any, size: Size | None) -> dict[str, Any]:
        low, high = live.read(self.amount)
        is_fixed = not live.has_live(self) and low == high
        return {"amount": low if is_fixed else Key.of(key).draws().uniform(low, high)}

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        if not isinstance(value, Mapping) or self.field not in value:
            found = f"the fields {list(value)}" if isinstance(value, Mapping) else f"a {type(value).__name__}"
            raise KeyError(f"{self._label()} needs a dict with the field {self.field!r}, but got {found}.")
        return mode.each(self._run_one, value, params)

    def _run_one(self, sample: Any, params: Any) -> Any:
        plain = expose(sample[self.field])
        if isinstance(plain, Mapping):
            raise TypeError(
                f"{self._label()} needs the field {self.field!r} to be an array, but it is a dict of "
                f"{list(plain)}. Put this operator before the merge."
            )
        values = namespace(plain).asarray(plain)
        if not jax.dtypes.issubdtype(values.dtype, np.inexact):
            values = values.astype(np.float32)
        params = self.draw(params, None) if isinstance(params, Key) else params
        result = self._change(values, params, isinstance(sample[self.field], Views))
        if self.clip is not None:
            result = result.clip(*self.clip)
        return {**sample, self.field: restore(result.astype(values.dtype), plain, sample[self.field])}

    def _writes(self) -> frozenset[Any]:
        return frozenset([self.field])

    def _costly(self) -> bool:
        return False

    def _is_built_in(self) -> bool:
        return not live.has_live(self)


class BrightnessOperator(_Arithmetic):
    """Add `amount`: a fixed value, or a (low, high) range to draw from. Integers become float32.

    `clip` is True for [0, 1], or a (low, high) range.

    >>> BrightnessOperator(0.25)({"image": np.zeros((1, 1, 1, 1))})["image"].item()
    0.25
    """

    def __init__(
        self, amount: Amount, field: str = "image", *, clip: Clip = False, rngs: nnx.Rngs | None = None
    ) -> None:
        super().__init__(checks.live_span("amount", amount), field, clip, rngs)

    def _change(self, values: Array, params: dict[str, Any], stacked: bool) -> Array:
        return values + params["amount"]


class ContrastOperator(_Arithmetic):
    """Scale about the mean of the whole image by `factor`. Otherwise as `BrightnessOperator`."""

    def __init__(
        self, factor: Amount, field: str = "image", *, clip: Clip = False, rngs: nnx.Rngs | None = None
    ) -> None:
        super().__init__(checks.live_span("factor", factor), field, clip, rngs)

    def _change(self, values: Array, params: dict[str, Any], stacked: bool) -> Array:
        mean = values.mean(tuple(range(stacked, values.ndim)), keepdims=True)
        return (values - mean) * params["amount"] + mean


class NoiseOperator(_Arithmetic):
    """Add Gaussian noise whose standard deviation is `std`. Otherwise as `BrightnessOperator`."""

    def __init__(
        self, std: Amount, field: str = "image", *, clip: Clip = False, rngs: nnx.Rngs | None = None
    ) -> None:
        super().__init__(checks.live_span("std", std, least=0), field, clip, rngs)

    def draw(self, key: Any, size: Size | None) -> dict[str, Any]:
        return super().draw(key, size) | {"noise": Key.of(key).child(0)}

    def _change(self, values: Array, params: dict[str, Any], stacked: bool) -> Array:
        return values + params["amount"] * params["noise"].normal(values.shape)

    def _costly(self) -> bool:
        return True
