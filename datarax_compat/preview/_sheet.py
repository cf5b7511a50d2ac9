"""Lays out a sample's steps as rows of captioned pictures."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from datarax_compat.preview._drawing import SIDE, Picture, pictures_of
from datarax_compat.preview._tracing import Step
from datarax_compat.preview._values import Leaves

_COLUMNS = 9
_GAP, _TITLE, _FACTS = 10, 19, 34


class Cell(NamedTuple):
    """One picture in the sheet, with its captions."""

    title: str
    picture: Picture
    column: int


class Strip:
    """One sample's cells. Each further view of it starts a row."""

    def __init__(self, title: str, steps: list[Step], result: Leaves) -> None:
        self.cells: list[Cell] = []
        self.normalised: tuple[Any, Any] | None = None
        self._column = 0
        self._shown: list[Leaves] = []
        # The outermost call has the whole sample, of which the first step may be given only a part.
        self.add(title, next((step.before for step in steps if not step.within), {}))
        for place, step in enumerate(steps):
            called = place > 0 and len(steps[place - 1].within) > len(step.within)
            if step.is_container and (called or step.name != "RandomApply"):
                continue
            if called:
                self._add_result(step.name, step.after)
                continue
            self._start_from(title, step.before)
            self.normalised = step.normalised or self.normalised
            self.add(f"{step.name}: skipped" if step.is_container else step.name, step.after)
        self._add_result("result" if self._shown else title, result)

    def _start_from(self, title: str, before: Leaves) -> None:
        if not self._shown:
            self.add(title, before)
        elif not _holds(self._shown[-1:], before):
            if _holds(self._shown, before):
                self._column, self.normalised = 1, None
            else:
                self.add("your code", before)

    def _add_result(self, title: str, leaves: Leaves) -> None:
        """Only if it has something that no step has shown."""
        if not _holds(self._shown, leaves):
            self.add(title, leaves)

    def add(self, title: str, leaves: Leaves) -> None:
        pictures = pictures_of(leaves, self.normalised)
        for number, picture in enumerate(pictures, 1):
            self._column = self._column if self._column < _COLUMNS else 1
            self.cells.append(
                Cell(f"{title} {number}" if len(pictures) > 1 else title, picture, self._column)
            )
            self._column += 1
        if pictures:
            self._shown.append(leaves)

    def rows(self) -> Iterator[list[Cell]]:
        row: list[Cell] = []
        for cell in self.cells:
            if row and cell.column <= row[-1].column:
                yield row
                row = []
            row.append(cell)
        if row:
            yield row


def _holds(shown: list[Leaves], leaves: Leaves) -> bool:
    """Whether each array that could be drawn is among those shown."""
    known = [leaf.value for each in shown for leaf in each.values() if np.ndim(leaf.value) > 1]
    return all(
        any(array.dtype == leaf.value.dtype and np.array_equal(array, leaf.value) for array in known)
        for leaf in leaves.values()
        if np.ndim(leaf.value) > 1
    )


def sheet(strips: list[Strip]) -> Image.Image:
    rows = [row for strip in strips for row in strip.rows()]
    heights = [_TITLE + max(cell.picture.image.height for cell in row) + _FACTS + _GAP for row in rows]
    width = (1 + max(row[-1].column for row in rows)) * (SIDE + _GAP) + _GAP
    page = Image.new("RGB", (width, sum(heights) + _GAP), "white")
    draw, large, small = ImageDraw.Draw(page), ImageFont.load_default(13), ImageFont.load_default(12)
    top = _GAP
    for row, height in zip(rows, heights, strict=True):
        if row[0].column == 0 and top > _GAP:
            draw.line((_GAP, top - _GAP // 2, width - _GAP, top - _GAP // 2), "#ccc")
        for title, (image, facts), column in row:
            left = _GAP + column * (SIDE + _GAP)
            while large.getlength(title) > SIDE:
                title = title[:-4] + "..."
            draw.text((left, top), title, "black", large)
            page.paste(image, (left, top + _TITLE))
            draw.multiline_text((left, top + _TITLE + image.height + 3), facts, "#555", small, spacing=2)
        top += height
    return page
