"""Keeping masks, boxes and keypoints out of a merge, whose mean or join of them would mark nothing real."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from native._composition.merge import untouched
from native._core.image_operator import USUAL_ROLES, GeometricOperator, ImageOperator, Role
from native._core.operator import BuiltIn, Operator

_ANNOTATIONS = (Role.MASK, Role.BOXES, Role.KEYPOINTS)


def _within(operator: Operator) -> Iterator[Operator]:
    yield operator
    for child in operator._children():
        yield from _within(child)


def _annotation_fields(operators: Sequence[Operator]) -> set[str]:
    nodes = [node for operator in operators for node in _within(operator)]
    given = [pair for node in nodes if isinstance(node, ImageOperator) for pair in node.roles]
    names = {name for name, role in given if role in _ANNOTATIONS} | (USUAL_ROLES.keys() - dict(given))
    return names | {f"{name}_valid" for name in names}


def _may_write(operator: Operator, name: str) -> bool:
    return operator._has_stages() or any(
        not isinstance(node, BuiltIn) or isinstance(node, GeometricOperator) or name in node._writes()
        for node in _within(operator)
    )


def _moves(operator: Operator, name: str) -> list[Any] | None:
    """The settings of the steps that change the field, or None unless they alone say what becomes of it."""
    steps = [step for step, _ in operator._steps() if _may_write(step, name)]
    if not all(isinstance(step, ImageOperator) and step._always_acts_alike() for step in steps):
        return None
    return [
        (type(step), {key: value for key, value in vars(step).items() if key[0] != "_" and key != "rngs"})
        for step in steps
    ]


def split_annotations(
    before: Any, afters: list[Any], operators: Sequence[Operator], is_conditional: bool, how: str
) -> tuple[dict[str, Any], list[Any]]:
    """The annotations that every operator has changed in the same way, and the outputs without them."""
    if not all(isinstance(value, Mapping) for value in (before, *afters)):
        return {}, afters
    shared = {}
    for name in sorted(_annotation_fields(operators)):
        values = [after[name] for after in afters if name in after]
        if name in before:
            # On the host, a step that a draw skips hands its input back. The error mustn't depend on that.
            is_written = any(name in operator._writes() for operator in operators)
            if not is_written and all(untouched(before[name], value) for value in values):
                continue
        elif len(values) < 2:
            continue
        moves = [_moves(operator, name) for operator in operators]
        if len(moves) > 1 and (is_conditional or moves[0] is None or moves.count(moves[0]) < len(moves)):
            raise ValueError(
                f"Can't merge sample[{name!r}] by {how!r}: the operators may move it differently, and the "
                "result would fit none of their images. Put the steps that move it before or after the "
                "merge, pick one operator with random_choice, or keep each one's by 'stack' or 'dict'."
            )
        if values:
            shared[name] = values[0]
    return shared, [{name: value for name, value in after.items() if name not in shared} for after in afters]
