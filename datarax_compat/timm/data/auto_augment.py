"""timm's RandAugment and AutoAugment, and the strings that configure them."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

import native
from datarax_compat._chains import Kind, Untraceable, translate
from datarax_compat._random import numpy_random, python_random
from datarax_compat.timm.data._base import TimmTransform
from datarax_compat.timm.data._policies import INCREASING_STEPS, POLICIES, RAND_STEPS, STEP_SETS

__all__ = [
    "AugmentOp", "AutoAugment", "RandAugment", "auto_augment_policy", "auto_augment_transform",
    "rand_augment_ops", "rand_augment_transform",
]  # fmt: skip

_HPARAMS = ("img_mean", "interpolation", "magnitude_max", "magnitude_std", "translate_const", "translate_pct")
_WARP_FILTERS = {Image.Resampling[name.upper()]: name for name in ("nearest", "bilinear", "bicubic")}
_EITHER_FILTER = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC)


class AugmentOp(TimmTransform):
    """One step of a policy, which changes a PIL image with probability `prob`.

    Args:
        name: timm's name for it, such as "Rotate" or "ColorIncreasing".
        magnitude: its strength, usually from 0 to 10.
        hparams: may hold `img_mean`, the colour that a warp brings in; `interpolation`, one of Pillow's
            filters or a list to draw from; and `magnitude_std`, `magnitude_max`, `translate_const` and
            `translate_pct`, as for `native.PolicyStep`.
    """

    _takes = frozenset({Kind.PIL})
    _shown = ("name", "prob", "magnitude", "magnitude_std")

    def __init__(
        self, name: str, prob: float = 0.5, magnitude: float = 10, hparams: Mapping[str, Any] | None = None
    ) -> None:
        self.hparams = dict(hparams or {})
        if unknown := sorted(self.hparams.keys() - set(_HPARAMS)):
            raise ValueError(f"hparams has {unknown}, which no step reads. It may hold {list(_HPARAMS)}.")
        self.name = name
        self.prob = prob
        self.magnitude = magnitude
        self.magnitude_std = self.hparams.get("magnitude_std", 0)
        self.magnitude_max = self.hparams.get("magnitude_max")
        self.kwargs = {
            "fillcolor": self.hparams.get("img_mean", 128),
            "resample": self.hparams.get("interpolation", _EITHER_FILTER),
        }
        if self._step().is_warp:
            self._interpolations()

    def _step(self) -> native.PolicyStep:
        reaches = {name: value for name, value in self.hparams.items() if name.startswith("translate")}
        return native.PolicyStep(
            self.name, self.prob, self.magnitude, self.magnitude_std, self.magnitude_max or 10, **reaches
        )

    def _interpolations(self) -> list[str]:
        given = self.kwargs["resample"]
        filters = given if isinstance(given, list | tuple) else [given]
        if not filters or not set(filters) <= _WARP_FILTERS.keys():
            raise ValueError(
                f"{self.name} needs an interpolation among Pillow's NEAREST, BILINEAR and BICUBIC, but got "
                f"{given!r}."
            )
        return [_WARP_FILTERS[each] for each in filters]

    def forward(self, img: Image.Image) -> Any:
        if not isinstance(img, Image.Image):
            raise TypeError(
                f"{self.name} takes a PIL image, but got {type(img).__name__}. Put it before ToTensor."
            )
        if self.prob < 1 and python_random().random() > self.prob:
            return img
        step, magnitude = self._step(), self.magnitude
        if self.magnitude_std == math.inf:
            magnitude = python_random().uniform(0, magnitude)
        elif self.magnitude_std:
            magnitude = python_random().gauss(magnitude, self.magnitude_std)
        argument = step.argument(magnitude, python_random().random() if step.needs_coin else 0.0)
        if not step.is_warp:
            return step.apply(img, argument)
        names = self._interpolations()
        # Even a choice among one uses up a draw.
        interpolation = (
            python_random().choice(names) if isinstance(self.kwargs["resample"], list | tuple) else names[0]
        )
        return step.apply(img, argument, interpolation, self.kwargs["fillcolor"])

    def _operator(self, kind: Kind) -> native.Operator:
        step = self._step()
        if not step.is_warp:
            return native.PolicyAugment([[step]])
        return native.PolicyAugment(
            [[step]], interpolation=self._interpolations(), fill=self.kwargs["fillcolor"]
        )


def _policy_operator(policy: Iterable[Iterable[Any]], count: int, weights: Any) -> native.Operator:
    """One operator for rows of `AugmentOp`s, which must agree on how they warp."""
    warps = set()

    def step_of(op: Any) -> native.PolicyStep:
        alone: Any = translate(op, Kind.PIL)[0]
        if not isinstance(op, AugmentOp):
            raise Untraceable(f"its step {type(op).__name__} is not an AugmentOp")
        if (step := alone.policy[0][0]).is_warp:
            warps.add((alone.interpolation, alone.fill))
        return step

    steps = [list(map(step_of, row)) for row in policy]
    if len(warps) > 1:
        raise Untraceable("its warps differ in their interpolation or fill")
    return native.PolicyAugment(steps, count, weights, *next(iter(warps), ()))


class RandAugment(TimmTransform):
    """Run `num_layers` of `ops`, chosen at random. With `choice_weights`, none is chosen twice."""

    _takes = frozenset({Kind.PIL})
    _draws_from = ("numpy",)
    _shown = ("num_layers", "ops")

    def __init__(
        self, ops: Sequence[Callable[..., Any]], num_layers: int = 2, choice_weights: Any = None
    ) -> None:
        self.ops = ops
        self.num_layers = num_layers
        self.choice_weights = choice_weights

    def forward(self, img: Image.Image) -> Any:
        weights = self.choice_weights
        for place in numpy_random().choice(len(self.ops), self.num_layers, weights is None, weights):
            img = self.ops[place](img)
        return img

    def _operator(self, kind: Kind) -> native.Operator:
        return _policy_operator([[op] for op in self.ops], self.num_layers, self.choice_weights)


class AutoAugment(TimmTransform):
    """Run one random row of `policy`, which is a list of lists of `AugmentOp`s."""

    _takes = frozenset({Kind.PIL})
    _shown = ("policy",)

    def __init__(self, policy: Sequence[Sequence[Callable[..., Any]]]) -> None:
        self.policy = policy

    def forward(self, img: Image.Image) -> Any:
        for op in python_random().choice(self.policy):
            img = op(img)
        return img

    def _operator(self, kind: Kind) -> native.Operator:
        return _policy_operator(self.policy, 1, None)


def rand_augment_ops(
    magnitude: float = 10,
    prob: float = 0.5,
    hparams: Mapping[str, Any] | None = None,
    transforms: Iterable[str] | None = None,
) -> list[AugmentOp]:
    """An `AugmentOp` for each name in `transforms`, by default RandAugment's fifteen."""
    return [AugmentOp(name, prob, magnitude, hparams) for name in transforms or RAND_STEPS]


def auto_augment_policy(name: str = "v0", hparams: Mapping[str, Any] | None = None) -> list[list[AugmentOp]]:
    """The rows of the policy "original", "originalr", "v0", "v0r" or "3a"."""
    _check_name("AutoAugment policy", name, POLICIES)
    return [[AugmentOp(*step, hparams) for step in row] for row in POLICIES[name]]


def rand_augment_transform(
    config_str: str,
    hparams: Mapping[str, Any] | None = None,
    transforms: str | Sequence[str] | Mapping[str, float] | None = None,
) -> RandAugment:
    """The `RandAugment` for "rand" and any of these parts, joined by dashes.

    | part | sets | default |
    |---|---|---|
    | `m9` | the magnitude | 10 |
    | `n2` | the number of steps | 2 |
    | `p0.5` | the probability that a chosen step acts | 0.5 |
    | `mstd0.5` | noise on the magnitude. Above 100, the magnitude is drawn evenly from 0 up | 0 |
    | `mmax20` | the limit of the magnitude | 10 |
    | `inc1` | steps that all grow stronger with the magnitude | off |
    | `t3a`, `t3aw`, `tweights` | another set of steps | |

    >>> rand_augment_transform("rand-m9-n3-mstd0.5").num_layers
    3

    Args:
        hparams: as for `AugmentOp`. Its values win over the string's.
        transforms: the name of a set, the names of steps, or a weight for each name. It wins over the string.
    """
    readers = {"m": int, "n": int, "p": float, "mstd": float, "mmax": int, "inc": int, "t": str}
    name, parts = _parse(config_str, readers)
    _check_name("kind of RandAugment", name, ["rand"])
    std = parts.get("mstd", 0)
    noise = {"magnitude_std": math.inf if std > 100 else std, "magnitude_max": parts.get("mmax")}
    chosen = parts.get("t") if transforms is None else transforms
    if isinstance(chosen, str):
        _check_name("set of steps", chosen, STEP_SETS)
        chosen = STEP_SETS[chosen]
    elif chosen is None and parts.get("inc"):
        chosen = INCREASING_STEPS
    ops = rand_augment_ops(parts.get("m", 10), parts.get("p", 0.5), {**noise, **(hparams or {})}, chosen)
    weights = np.array(list(chosen.values())) if isinstance(chosen, Mapping) else None
    return RandAugment(ops, parts.get("n", 2), None if weights is None else weights / weights.sum())


def auto_augment_transform(config_str: str, hparams: Mapping[str, Any] | None = None) -> AutoAugment:
    """The `AutoAugment` for a policy's name, which may be followed by noise, as in "original-mstd0.5"."""
    name, parts = _parse(config_str, {"mstd": float})
    return AutoAugment(auto_augment_policy(name, {"magnitude_std": parts.get("mstd", 0), **(hparams or {})}))


def _parse(config: str, readers: Mapping[str, Callable[[str], Any]]) -> tuple[str, dict[str, Any]]:
    """A configuration string's first part, and the value of each later one by its key."""
    name, *parts = config.split("-")
    values = {}
    for part in filter(None, parts):
        key = re.split(r"(?<=^t)|\d", part)[0]
        try:
            values[key] = readers[key](part.removeprefix(key))
        except (KeyError, ValueError):
            forms = ", ".join(f"{key}<{reader.__name__}>" for key, reader in readers.items())
            raise ValueError(f"Can't read the part {part!r} of {config!r}. The parts are {forms}.") from None
    return name, values


def _check_name(what: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise ValueError(f"There is no {what} {name!r}. Use one of {list(known)}.")
