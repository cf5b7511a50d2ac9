"""The operator that turns augmentation off for evaluation."""

from collections.abc import Sequence
from typing import Any

from flax import nnx

from native._composition.container import Container
from native._composition.shortcuts import sequential
from native._core.keys import Key
from native._core.modes import Mode
from native._core.operator import Operator
from native.functional import Size


class TrainOnly(Container):
    """Two chains, of which `deterministic` picks one. Flax's `train()` and `eval()` set that attribute."""

    def __init__(self, training: Operator, evaluation: Operator, rngs: nnx.Rngs | None) -> None:
        super().__init__([training, evaluation], rngs)
        self.deterministic = False

    def set_view(self, deterministic: bool | None = None) -> None:
        """The hook of `nnx.view`.

        Args:
            deterministic: whether to run the chain for evaluation.
        """
        if deterministic is not None:
            self.deterministic = deterministic

    def _count_choices(self) -> int:
        return 0

    def _children(self) -> tuple[Operator, ...]:
        return (self.operators[int(self.deterministic)],)

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        params = self.draw(params, None) if isinstance(params, Key) else params
        return self._children()[0]._run(value, params["operators"][int(self.deterministic)], mode)

    def output_size(self, size: Size | None) -> Size | None:
        return self._children()[0].output_size(size)

    def _steps(self) -> list[tuple[Operator, tuple[int, ...]]]:
        return [(step, (int(self.deterministic), *path)) for step, path in self._children()[0]._steps()]


def train_only(
    operators: Sequence[Operator], otherwise: Sequence[Operator] = (), *, rngs: nnx.Rngs | None = None
) -> Operator:
    """A chain that runs in training. After `eval()`, the chain `otherwise` runs in its place.

    `train()` and `eval()` reach it from any module that holds it, as they reach `nnx.Dropout`.

    >>> import numpy as np
    >>> from native import CenterCrop, RandomCrop
    >>> crop = train_only([RandomCrop(1)], otherwise=[CenterCrop(1)])
    >>> crop.eval()
    >>> crop({"image": np.arange(9).reshape(1, 3, 3, 1)})["image"].item()
    4
    """
    return TrainOnly(sequential(operators), sequential(otherwise), rngs)
