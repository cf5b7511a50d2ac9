"""Finding the stretches of a chain in which the image's size is drawn, and making each one operator."""

from collections.abc import Sequence

from flax import nnx

from native._composition.choices import RandomCondition
from native._composition.composite import CompositeOperatorModule
from native._composition.config import CompositionStrategy
from native._core.operator import Operator
from native._operators.annotations import OnCoordinates
from native._operators.zoom_chain import ZoomChain, fixes_size, takes_any_size
from native._operators.zooms import Zoom

_ENDINGS = "Resize((height, width)), CenterCrop, or RandomCrop with pad_if_needed=True and a constant fill"


def _first_zoom(step: Operator) -> Zoom | None:
    return next((node for _, node in nnx.iter_graph(step) if isinstance(node, Zoom)), None)


def _with_chance(step: Operator) -> tuple[Operator, float]:
    """The one step of a `random_apply` and its probability. Any other step is certain."""
    if (
        isinstance(step, CompositeOperatorModule)
        and step.strategy is CompositionStrategy.CONDITIONAL_SEQUENTIAL
    ):
        (inner, _), *others = [part for child in step.operators for part in child._steps()] or [(step, ())]
        condition = step.conditions[0]
        if not others and isinstance(condition, RandomCondition) and not isinstance(inner, OnCoordinates):
            return inner, condition.p
    return step, 1.0


def join_zooms(steps: Sequence[Operator]) -> list[Operator]:
    """The same chain, with a `ZoomChain` from each step that draws a size to the one that fixes it again."""
    if not any(map(_first_zoom, steps)):
        return list(steps)
    joined: list[Operator] = []
    waiting: list[tuple[Operator, float]] = []
    first = ""
    for index, step in ((at, part) for at, outer in enumerate(steps) for part, _ in outer._steps()):
        inner, chance = _with_chance(step)
        if isinstance(inner, Zoom) or (waiting and takes_any_size(inner)):
            first = first if waiting else f"step {index} ({inner._label()})"
            waiting.append((inner, chance))
        elif waiting and fixes_size(step):
            joined.append(ZoomChain([each for each, _ in waiting], [p for _, p in waiting], step))
            waiting = []
        elif zoom := _first_zoom(step):
            raise TypeError(
                f"Can't trace {zoom._label()} within a random choice or order, since it draws a size. Put it "
                "in the chain itself, or alone in a RandomApply."
            )
        elif waiting:
            raise TypeError(
                f"Can't trace {step._label()} after {first}, which draws a size. Only flips "
                f"and steps on boxes or keypoints may come before the size is fixed by {_ENDINGS}. Move it "
                "before or after those steps."
            )
        else:
            joined.append(step)
    if waiting:
        raise TypeError(
            f"Can't trace {first}: the size of its result depends on the draw. Follow it, "
            f"in one Compose, with {_ENDINGS}."
        )
    return joined
