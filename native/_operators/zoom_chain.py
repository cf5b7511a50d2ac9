"""Steps that start with a drawn size and end at a fixed one, as one operator that `jit` can take."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from flax import nnx

from native._core.image_operator import GeometricOperator, Params, Role, coordinates_of, still_valid
from native._core.keys import Draws
from native._core.operator import Operator
from native._operators.annotations import OnCoordinates
from native._operators.crops import CenterCrop, RandomCrop, RandomHorizontalFlip, RandomVerticalFlip
from native._operators.moves import Frame, Mirror, Move, Scale, Sides, moved
from native._operators.resizes import Resize
from native._operators.zooms import Canvas, Resampling, Zoom, Zoomed
from native.functional import Picture, Size
from native.kernels import Array, namespace
from native.kernels._fusion import unfused

_FLIPS = (RandomHorizontalFlip, RandomVerticalFlip)
_NO_FILL = (0.0,)


def fixes_size(step: Operator) -> bool:
    """Whether it can end a chain."""
    if isinstance(step, RandomCrop):
        return step.padding_mode == "constant"
    return isinstance(step, CenterCrop) or (isinstance(step, Resize) and isinstance(step.size, tuple))


def takes_any_size(step: Operator) -> bool:
    """Whether it can stand within a chain."""
    return isinstance(step, (Zoom, OnCoordinates, *_FLIPS))


class ZoomChain(GeometricOperator):
    """Steps that take any size, each with its probability, and then one that fixes the size.

    On the host, its pixels are those of the steps one by one. Under `jit` nothing is rounded in between.
    """

    def __init__(self, steps: Sequence[Operator], chances: Sequence[float], last: Any) -> None:
        super().__init__()
        self.steps = nnx.List(steps)
        self.chances = tuple(chances)
        self.last = last
        if isinstance(last, Resize):
            _resampling(last).checked()
        if isinstance(last, RandomCrop) and not last.pad_if_needed:
            raise TypeError(
                "After a step that draws a size, RandomCrop needs pad_if_needed=True, since a compiled "
                "program can't raise for an image that comes out too small."
            )

    def output_size(self, size: Size | None) -> Size:
        return self.last.size

    def _label(self) -> str:
        return " + ".join(step._label() for step in (*self.steps, self.last))

    def _draw(self, draws: Draws, size: Size) -> Params:
        # A crop can be drawn only once the boxes are known.
        return {"key": draws.key()}

    def _apply(self, sample: Mapping[str, Any], params: Params) -> dict[str, Any]:
        roles = {name: role for name, role in self._roles_in(sample) if name in sample}
        places = {
            name: coordinates_of(self._label(), name, role, sample)
            for name, role in roles.items()
            if role in (Role.BOXES, Role.KEYPOINTS)
        }
        places |= {flags: sample[flags] for name in places if (flags := f"{name}_valid") in sample}
        size = self._size(sample)
        moves, places = unfused(lambda key, given: self._plan(key, given, roles, size), params["key"], places)
        return super()._apply(sample, {"moves": moves, "places": places}) | places

    def _image(self, image: Picture, params: Params) -> Picture:
        return moved(image, params["moves"], self.last.size, is_mask=False)

    def _mask(self, mask: Picture, params: Params) -> Picture:
        return moved(mask, params["moves"], self.last.size, is_mask=True)

    def _other(self, name: str, role: Role, sample: Mapping[str, Any], params: Params) -> Any:
        return super()._other(name, role, sample, params) if role is Role.MASK else params["places"][name]

    def _writes(self) -> frozenset[Any]:
        return super()._writes().union(*(step._writes() for step in self.steps))

    def _plan(self, key: Any, places: dict[str, Any], roles: dict[str, Role], size: Size) -> Any:
        """The moves that the key draws, and the boxes, keypoints and their flags after them."""
        canvas, moves = Canvas.of(size), []
        for index, (step, chance) in enumerate(zip(self.steps, self.chances, strict=True)):
            draws = key.child(index).draws()
            if isinstance(step, OnCoordinates):
                places = step.on_canvas(places, canvas.size)
                continue
            drawn = _draw_step(step, draws, canvas, _valid_boxes(places, roles))
            drawn = drawn if chance == 1 else _where(draws.chance(chance), drawn, canvas)
            places, canvas = _move_places(places, roles, drawn.move, drawn.kept), drawn.canvas
            moves.append(drawn.move)
        for move in _last_moves(self.last, key.child(len(self.steps)).draws(), canvas):
            places = _move_places(places, roles, move)
            moves.append(move)
        return moves, places


def _resampling(step: Resize) -> Resampling:
    return Resampling(step.interpolation, step.antialias, step.eight_bit)


def _draw_step(step: Any, draws: Draws, canvas: Canvas, boxes: Array) -> Zoomed:
    if isinstance(step, Zoom):
        return step.zoom(draws, canvas, boxes)
    flips = draws.chance(step.p)
    is_vertical = isinstance(step, RandomVerticalFlip)
    return Zoomed(Mirror(canvas.size, (flips & is_vertical, flips & (not is_vertical))), canvas)


def _where(chosen: Any, drawn: Zoomed, canvas: Canvas) -> Zoomed:
    """The draw if `chosen`, and otherwise a move of the same kind that changes nothing."""
    move, size = drawn.move, canvas.size
    idle: Move
    if isinstance(move, Frame):
        idle = Frame(size, size, (0, 0), move.fill, move.mask_fill)
    elif isinstance(move, Scale):
        idle = Scale(size, size, move.largest, move.interpolation, move.antialias, move.eight_bit)
    else:
        idle = Mirror(size, (False, False))
    move = jax.tree.map(lambda new, old: namespace(chosen, new).where(chosen, new, old), move, idle)
    rows, columns = map(max, canvas.largest, drawn.canvas.largest)
    kept = None if drawn.kept is None else drawn.kept | (chosen == 0)
    return Zoomed(move, Canvas(move.size, (rows, columns), max(canvas.aspect, drawn.canvas.aspect)), kept)


def _last_moves(step: Any, draws: Draws, canvas: Canvas) -> list[Move]:
    if isinstance(step, Resize):
        return [_resampling(step).scale(canvas, step.size)]  # type: ignore[arg-type]
    xp, size = namespace(*canvas.size, draws.uniform()), canvas.size
    if isinstance(step, CenterCrop):
        rooms = [have - want for have, want in zip(size, step.size, strict=True)]
        top, left = (xp.where(room < 0, -(-room // 2), xp.round(room / 2).astype(np.int32)) for room in rooms)
        return [Frame(size, step.size, (top, left), _NO_FILL, _NO_FILL)]
    left, top, right, bottom = step.padding
    padded: Sides = top + size[0] + bottom, left + size[1] + right
    # A side that is too short gets the whole shortfall at both of its ends.
    rooms = [have - want for have, want in zip(padded, step.size, strict=True)]
    down, across = (draws.integer(abs(room) + 1) + xp.minimum(room, 0) for room in rooms)
    return [
        *([Frame(size, padded, (-top, -left), step.fill, step.mask_fill)] if any(step.padding) else []),
        Frame(padded, step.size, (down, across), step.fill, step.mask_fill),
    ]


def _valid_boxes(places: dict[str, Any], roles: dict[str, Role]) -> Array:
    name = next((name for name, role in roles.items() if role is Role.BOXES), None)
    if name is None or (valid := places.get(f"{name}_valid")) is None:
        return places.get(name or "")
    return namespace(valid, places[name]).where(valid[..., None] != 0, places[name], 0)


def _move_places(places: dict[str, Any], roles: dict[str, Role], move: Move, kept: Array = None) -> Any:
    """`kept` is for the first field of boxes."""
    result = dict(places)
    for name, role in roles.items():
        if role is Role.KEYPOINTS:
            x, y = move.points(places[name][..., 0], places[name][..., 1], True)
            result[name] = namespace(x, y).stack([x, y], axis=-1).astype(places[name].dtype)
        elif role is Role.BOXES:
            result[name], kept = _move_boxes(places[name], move, kept), None
            if (flags := f"{name}_valid") in places:
                result[flags] = still_valid(flags, places[flags], places[name], result[name])
    return result


def _move_boxes(boxes: Array, move: Move, kept: Array) -> Array:
    x, y = move.points(boxes[..., 0::2], boxes[..., 1::2], False)
    xp = namespace(x, y, kept, *move.size)
    x, y = xp.clip(x, 0, move.size[1]), xp.clip(y, 0, move.size[0])
    result = xp.stack([x.min(-1), y.min(-1), x.max(-1), y.max(-1)], axis=-1).astype(boxes.dtype)
    result = result if kept is None else xp.where(kept[..., None], result, 0)
    return xp.where((xp.abs(boxes) > 0).any(axis=-1, keepdims=True), result, boxes)
