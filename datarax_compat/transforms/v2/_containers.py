"""Transforms that hold other transforms, or the user's function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import native
from datarax_compat._chains import Kind, run_steps
from datarax_compat._random import stream
from datarax_compat.nn import ModuleList
from datarax_compat.transforms._families import containers as bodies
from datarax_compat.transforms._families.base import unchanged
from datarax_compat.transforms._families.containers import Steps
from datarax_compat.transforms.v2._transform import Transform
from datarax_compat.transforms.v2._tree import sample_of
from datarax_compat.transforms.v2._utils import check_type


def _some(transforms: Any) -> Any:
    if not len(transforms):
        raise ValueError("transforms is empty. Pass at least one; Identity() changes nothing.")
    return transforms


def _listing(transforms: Steps) -> str:
    return "\n".join(f"    {step}" for step in transforms)


class Compose(Transform, bodies.ComposeBody):
    """Call each transform on the last one's result. Several arguments stay several for each step."""

    def __init__(self, transforms: Steps) -> None:
        self.transforms = _some(bodies.checked_sequence(transforms))

    def forward(self, *inputs: Any) -> Any:
        return run_steps(self.transforms, *inputs)

    def extra_repr(self) -> str:
        return _listing(self.transforms)


class RandomApply(Transform, bodies.RandomApplyBody):
    """With probability `p`, call all of the transforms in turn."""

    def __init__(self, transforms: Steps | ModuleList, p: float = 0.5) -> None:
        listed = transforms if isinstance(transforms, ModuleList) else bodies.checked_sequence(transforms)
        self.transforms = _some(listed)
        super().__init__(p)

    def forward(self, *inputs: Any) -> Any:
        return run_steps(self.transforms, *inputs) if stream().rand() < self.p else sample_of(inputs)

    def extra_repr(self) -> str:
        return _listing(self.transforms)


class RandomChoice(Transform, bodies.RandomChoiceBody):
    """Call one transform, picked in proportion to the weights `p`, or evenly."""

    def __init__(self, transforms: Steps, p: Sequence[float] | None = None) -> None:
        self.transforms = _some(bodies.checked_sequence(transforms))
        weights = [1] * len(transforms) if p is None else p
        bodies.check_weights(weights, transforms)
        if not (total := sum(weights)):
            raise ZeroDivisionError(f"The weights in p must not sum to zero, but are {p!r}.")
        self.p = [weight / total for weight in weights]
        if min(self.p) < 0:
            raise RuntimeError(f"The weights in p can't be negative, but are {p!r}.")

    def forward(self, *inputs: Any) -> Any:
        return self.transforms[stream().multinomial(np.float32(self.p))](*inputs)


class RandomOrder(Transform, bodies.RandomOrderBody):
    """Call every transform once, in a random order."""

    def __init__(self, transforms: Steps) -> None:
        self.transforms = _some(bodies.checked_sequence(transforms))

    def forward(self, *inputs: Any) -> Any:
        for index in stream().randperm(len(self.transforms)):
            result = self.transforms[index](*inputs)
            inputs = result if len(inputs) > 1 else (result,)
        return result


class Identity(Transform):
    """Change nothing."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return inpt

    def _operator(self, kind: Kind) -> native.Operator:
        return unchanged()


class Lambda(Transform, bodies.LambdaBody):
    """Call `lambd` on each leaf that has one of `types`. With none given, that is strings and numbers too."""

    _transformed_types = (object,)

    def __init__(self, lambd: Callable[[Any], Any], *types: type) -> None:
        super().__init__(lambd)
        self.types = types or (object,)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self.lambd(inpt) if check_type(inpt, self.types) else inpt

    def extra_repr(self) -> str:
        types = f"types={[cls.__name__ for cls in self.types]}"
        return ", ".join(filter(None, [getattr(self.lambd, "__name__", None), types]))
