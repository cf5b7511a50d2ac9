"""Transforms that hold other transforms."""

import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import native
from datarax_compat._chains import Kind, Untraceable, run_steps, translate_each, translate_sequence
from datarax_compat._random import stream
from datarax_compat.transforms._families.base import Body, ChanceBody

Steps: TypeAlias = Sequence[Callable[..., Any]]


def checked_steps(transforms: Any) -> Any:
    if not isinstance(transforms, Iterable):
        raise TypeError(
            f"transforms must be a list of callables, but got {transforms!r}. Put it in brackets."
        )
    # Looking into an iterator would use it up.
    for place, step in enumerate(transforms if isinstance(transforms, Sequence) else ()):
        if not callable(step):
            raise TypeError(f"Each transform must be callable, but step {place} is {step!r}.")
    return transforms


def checked_sequence(transforms: Any) -> Any:
    if not isinstance(transforms, Sequence):
        raise TypeError(f"transforms must be a list or a tuple of callables, but got {transforms!r}.")
    return checked_steps(transforms)


def check_weights(p: Any, transforms: Steps) -> None:
    if len(p) != len(transforms):
        raise ValueError(
            f"p must have one weight for each of the {len(transforms)} transforms, but is {p!r}."
        )


def _listing(container: Any, *first: str) -> str:
    lines = "".join(f"\n    {line}" for line in (*first, *container.transforms))
    return f"{type(container).__name__}({lines}\n)"


def _keeping(kind: Kind, translated: tuple[list[native.Operator], Kind]) -> list[native.Operator]:
    operators, result = translated
    if result is not kind:
        raise Untraceable(f"it gives {result.value} or {kind.value}, as the draw falls")
    return operators


class ComposeBody(Body):
    transforms: Any

    def _sequential_steps(self) -> Steps:
        return self.transforms

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        operators, kind = translate_sequence(self.transforms, kind)
        return native.sequential(operators), kind


class RandomApplyBody(ChanceBody):
    transforms: Any

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        operators = _keeping(kind, translate_sequence(self.transforms, kind))
        return native.random_apply(operators, self._chance()), kind


class RandomChoiceBody(Body):
    transforms: Any
    p: Any

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        operators, kind = translate_each(self.transforms, kind)
        try:
            return native.random_choice(operators, self.p), kind
        except ValueError as error:
            raise Untraceable(str(error).rstrip(".")) from error


class RandomOrderBody(Body):
    transforms: Any

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        return native.RandomOrder(_keeping(kind, translate_each(self.transforms, kind))), kind


class Compose(ComposeBody):
    """Call each transform on the last one's result. `transforms` may be changed later.

    >>> Compose([abs, str])(-1)
    '1'
    """

    def __init__(self, transforms: Steps) -> None:
        self.transforms = checked_steps(transforms)

    def forward(self, img: Any) -> Any:
        return run_steps(self.transforms, img)

    def __repr__(self) -> str:
        return _listing(self)


class RandomApply(RandomApplyBody):
    """With probability `p`, call all of the transforms in turn."""

    def __init__(self, transforms: Steps, p: float = 0.5) -> None:
        self.transforms = checked_steps(transforms)
        super().__init__(p)

    def forward(self, img: Any) -> Any:
        return run_steps(self.transforms, img) if stream().rand() <= self.p else img

    def __repr__(self) -> str:
        return _listing(self, f"p={self.p}")


class RandomTransforms(Body):
    """The base of transforms that draw from a list of others."""

    def __init__(self, transforms: Steps) -> None:
        self.transforms = checked_sequence(transforms)

    def __repr__(self) -> str:
        return _listing(self)


class RandomChoice(RandomChoiceBody, RandomTransforms):
    """Call one transform, which Python's `random` picks in proportion to the weights `p`, or evenly."""

    def __init__(self, transforms: Steps, p: Sequence[float] | None = None) -> None:
        super().__init__(transforms)
        if p is not None:
            if not isinstance(p, Sequence):
                raise TypeError(f"p must be a sequence of weights, but got {p!r}.")
            check_weights(p, transforms)
            if not sum(p) > 0:
                raise ValueError(f"The weights in p must sum to more than zero, but are {p!r}.")
        self.p = p

    def forward(self, *args: Any) -> Any:
        (step,) = random.choices(self.transforms, self.p)
        return step(*args)

    def __repr__(self) -> str:
        return f"{_listing(self)}(p={self.p})"


class RandomOrder(RandomOrderBody, RandomTransforms):
    """Call every transform once, in an order that Python's `random` draws."""

    def forward(self, img: Any) -> Any:
        steps = list(self.transforms)
        random.shuffle(steps)
        for step in steps:
            img = step(img)
        return img


class LambdaBody(Body):
    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        if not callable(lambd):
            raise TypeError(f"lambd must be callable, but got {lambd!r}.")
        self.lambd = lambd

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        raise Untraceable("it calls the user's own code")


class Lambda(LambdaBody):
    """Call `lambd` on the image."""

    def forward(self, img: Any) -> Any:
        return self.lambd(img)
