"""Transforms that hold other transforms, or the user's function."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

import native
from datarax_compat._chains import (
    BuiltinTransform,
    Kind,
    Untraceable,
    run_step,
    run_steps,
    translate_each,
    translate_sequence,
    with_torch_inputs,
)
from datarax_compat._random import python_random, stream
from datarax_compat.nn import ModuleList
from datarax_compat.transforms._core import arguments
from datarax_compat.transforms._core.base import identity_operator
from datarax_compat.transforms._core.samples import check_type, sample_of
from datarax_compat.transforms._core.transform import Transform

Transforms: TypeAlias = Sequence[Callable[..., Any]]


def checked_transforms(transforms: Any) -> Any:
    if not isinstance(transforms, Iterable):
        raise TypeError(
            f"transforms must be a list of callables, but got {transforms!r}. Put it in brackets."
        )
    # Looking into an iterator would use it up.
    for index, step in enumerate(transforms if isinstance(transforms, Sequence) else ()):
        if not callable(step):
            raise TypeError(f"Each transform must be callable, but step {index} is {step!r}.")
    return transforms


def checked_sequence(transforms: Any) -> Any:
    if not isinstance(transforms, Sequence):
        raise TypeError(f"transforms must be a list or a tuple of callables, but got {transforms!r}.")
    return checked_transforms(transforms)


def check_weights(p: Any, transforms: Transforms) -> None:
    if len(p) != len(transforms):
        raise ValueError(
            f"p must have one weight for each of the {len(transforms)} transforms, but is {p!r}."
        )


def _v1_repr(container: Any, *first: str) -> str:
    lines = "".join(f"\n    {line}" for line in (*first, *container.transforms))
    return f"{type(container).__name__}({lines}\n)"


def _same_kind(kind: Kind, translated: tuple[list[native.Operator], Kind]) -> list[native.Operator]:
    operators, result = translated
    if result is not kind:
        raise Untraceable(f"it gives {result.value} or {kind.value}, as the draw falls")
    return operators


def _not_empty(transforms: Any) -> Any:
    if not len(transforms):
        raise ValueError("transforms is empty. Pass at least one; Identity() changes nothing.")
    return transforms


def _v2_lines(transforms: Transforms) -> str:
    return "\n".join(f"    {step}" for step in transforms)


class _Compose(BuiltinTransform):
    """Call each transform on the last one's result. `transforms` may be changed later.

    In v2, several arguments stay several for each step.

    >>> from datarax_compat import transforms
    >>> transforms.Compose([abs, str])(-1)
    '1'
    """

    transforms: Any
    _draws_from = ()

    def _sequential_steps(self) -> Transforms:
        return self.transforms

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        operators, kind = translate_sequence(self.transforms, kind)
        return native.sequential(operators), kind


class ComposeV1(_Compose):
    def __init__(self, transforms: Transforms) -> None:
        self.transforms = checked_transforms(transforms)

    def forward(self, img: Any) -> Any:
        return run_steps(self.transforms, img)

    def __repr__(self) -> str:
        return _v1_repr(self)


class ComposeV2(_Compose, Transform):
    def __init__(self, transforms: Transforms) -> None:
        self.transforms = _not_empty(checked_sequence(transforms))

    def forward(self, *inputs: Any) -> Any:
        return run_steps(self.transforms, *inputs)

    def extra_repr(self) -> str:
        return _v2_lines(self.transforms)


class _RandomApply(BuiltinTransform):
    """With probability `p`, call all of the transforms in turn."""

    transforms: Any

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        operators = _same_kind(kind, translate_sequence(self.transforms, kind))
        return native.random_apply(operators, arguments.probability(self)), kind


class RandomApplyV1(_RandomApply):
    def __init__(self, transforms: Transforms, p: float = 0.5) -> None:
        self.transforms = checked_transforms(transforms)
        self.p = arguments.checked_probability(self, p)

    def forward(self, img: Any) -> Any:
        return run_steps(self.transforms, img) if stream().rand() <= self.p else img

    def __repr__(self) -> str:
        return _v1_repr(self, f"p={self.p}")


class RandomApplyV2(_RandomApply, Transform):
    def __init__(self, transforms: Transforms | ModuleList, p: float = 0.5) -> None:
        listed = transforms if isinstance(transforms, ModuleList) else checked_sequence(transforms)
        self.transforms = _not_empty(listed)
        self.p = arguments.checked_probability(self, p)

    def forward(self, *inputs: Any) -> Any:
        return run_steps(self.transforms, *inputs) if stream().rand() < self.p else sample_of(inputs)

    def extra_repr(self) -> str:
        return _v2_lines(self.transforms)


class RandomTransforms(BuiltinTransform):
    """The base of v1's transforms that draw from a list of others."""

    _draws_from = ("python",)

    def __init__(self, transforms: Transforms) -> None:
        self.transforms = checked_sequence(transforms)

    def __repr__(self) -> str:
        return _v1_repr(self)


class _RandomChoice(BuiltinTransform):
    """Call one transform, picked in proportion to the weights `p`, or evenly. v1 draws from `random`."""

    transforms: Any
    p: Any

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        operators, kind = translate_each(self.transforms, kind)
        try:
            return native.random_choice(operators, self.p), kind
        except ValueError as error:
            raise Untraceable(str(error).rstrip(".")) from error


class RandomChoiceV1(_RandomChoice, RandomTransforms):
    def __init__(self, transforms: Transforms, p: Sequence[float] | None = None) -> None:
        super().__init__(transforms)
        if p is not None:
            if not isinstance(p, Sequence):
                raise TypeError(f"p must be a sequence of weights, but got {p!r}.")
            check_weights(p, transforms)
            if not sum(p) > 0:
                raise ValueError(f"The weights in p must sum to more than zero, but are {p!r}.")
        self.p = p

    def forward(self, *args: Any) -> Any:
        (index,) = python_random().choices(range(len(self.transforms)), self.p)
        return run_step(self.transforms[index], index, *args)

    def __repr__(self) -> str:
        return f"{_v1_repr(self)}(p={self.p})"


class RandomChoiceV2(_RandomChoice, Transform):
    def __init__(self, transforms: Transforms, p: Sequence[float] | None = None) -> None:
        self.transforms = _not_empty(checked_sequence(transforms))
        weights = [1] * len(transforms) if p is None else p
        check_weights(weights, transforms)
        if not (total := sum(weights)):
            raise ZeroDivisionError(f"The weights in p must not sum to zero, but are {p!r}.")
        self.p = [weight / total for weight in weights]
        if min(self.p) < 0:
            raise RuntimeError(f"The weights in p can't be negative, but are {p!r}.")

    def forward(self, *inputs: Any) -> Any:
        index = stream().multinomial(np.float32(self.p))
        return run_step(self.transforms[index], index, *inputs)


class _RandomOrder(BuiltinTransform):
    """Call every transform once, in a random order. v1 draws it from Python's `random`."""

    transforms: Any

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        return native.RandomOrder(_same_kind(kind, translate_each(self.transforms, kind))), kind


class RandomOrderV1(_RandomOrder, RandomTransforms):
    def forward(self, img: Any) -> Any:
        order = list(range(len(self.transforms)))
        python_random().shuffle(order)
        for index in order:
            img = run_step(self.transforms[index], index, img)
        return img


class RandomOrderV2(_RandomOrder, Transform):
    def __init__(self, transforms: Transforms) -> None:
        self.transforms = _not_empty(checked_sequence(transforms))

    def forward(self, *inputs: Any) -> Any:
        for index in stream().randperm(len(self.transforms)):
            result = run_step(self.transforms[index], index, *inputs)
            inputs = result if len(inputs) > 1 else (result,)
        return result


class _Lambda(BuiltinTransform):
    """Call `lambd` on the image.

    v2 calls it on each leaf that has one of `types`. With none given, that is strings and numbers too.
    """

    _runs_only_our_code = False

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        if not callable(lambd):
            raise TypeError(f"lambd must be callable, but got {lambd!r}.")
        self.lambd = lambd

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        raise Untraceable("it calls the user's own code")


class LambdaV1(_Lambda):
    def forward(self, img: Any) -> Any:
        return with_torch_inputs(self.lambd)(img)


class LambdaV2(_Lambda, Transform):
    _transformed_types = (object,)

    def __init__(self, lambd: Callable[[Any], Any], *types: type) -> None:
        super().__init__(lambd)
        self.types = types or (object,)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return with_torch_inputs(self.lambd)(inpt) if check_type(inpt, self.types) else inpt

    def extra_repr(self) -> str:
        types = f"types={[cls.__name__ for cls in self.types]}"
        return ", ".join(filter(None, [getattr(self.lambd, "__name__", None), types]))


class Identity(Transform):
    """Change nothing."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return inpt

    def _operator(self, kind: Kind) -> native.Operator:
        return identity_operator()
