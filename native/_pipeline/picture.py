"""Pictures of a graph: text, Mermaid and SVG."""

import html
from collections.abc import Sequence
from typing import NamedTuple

from native._core.operator import Operator
from native._pipeline.graph import SOURCE, Graph, name_of


class Box(NamedTuple):
    """A node as a picture shows it."""

    name: str
    kind: str
    inputs: tuple[int, ...]
    """Indices in the list of boxes, whose first is the source."""
    is_sink: bool


def _kind(module: object) -> str:
    children = module._children() if isinstance(module, Operator) else ()
    return name_of(module) + (f"[{', '.join(map(_kind, children))}]" if children else "")


def boxes(graph: Graph, names: Sequence[str], source: object) -> list[Box]:
    stages = zip(names, graph.modules, graph.nodes, strict=True)
    return [Box("source", type(source).__name__, (), graph.sink == SOURCE)] + [
        Box(str(name), _kind(module), tuple(at + 1 for at in node.inputs), index == graph.sink)
        for index, (name, module, node) in enumerate(stages)
    ]


def to_text(drawn: Sequence[Box]) -> str:
    lines = []
    for box in drawn:
        arrow = f" <- {', '.join(drawn[at].name for at in box.inputs)}" if box.inputs else ""
        lines.append(f"{box.name}: {box.kind}{arrow}{' (sink)' if box.is_sink else ''}")
    return "\n".join(lines)


def _mermaid_text(text: str) -> str:
    # Entity codes keep a name from being read as Mermaid, Markdown or HTML.
    return "".join(char if char.isalnum() or char in " ,." else f"#{ord(char)};" for char in text)


def to_mermaid(drawn: Sequence[Box]) -> str:
    lines = ["flowchart TD"]
    for index, box in enumerate(drawn):
        text = f'"{_mermaid_text(box.name)}<br/>{_mermaid_text(box.kind)}"'
        lines.append(f"    n{index}[[{text}]]" if box.is_sink else f"    n{index}[{text}]")
    lines += [f"    n{at} --> n{index}" for index, box in enumerate(drawn) for at in box.inputs]
    return "\n".join(lines)


def _printable(text: str) -> str:
    """XML has no way to hold most control characters."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


_HEIGHT, _GAP, _CHARACTER, _LONGEST = 44, 32, 7.5, 48


def to_svg(drawn: Sequence[Box]) -> str:
    """One row for each depth, with the source on top."""
    drawn = [box._replace(name=_printable(box.name), kind=_printable(box.kind)) for box in drawn]
    depths: list[int] = []
    for box in drawn:
        depths.append(1 + max((depths[at] for at in box.inputs), default=-1))
    texts = [
        [t if len(t) <= _LONGEST else t[: _LONGEST - 1] + "…" for t in (box.name, box.kind)] for box in drawn
    ]
    width = _CHARACTER * max(len(text) for pair in texts for text in pair) + 24
    page = max(map(depths.count, depths)) * (width + _GAP) + 2 * _GAP
    corners = [
        (
            page / 2 + (depths[:index].count(depth) - depths.count(depth) / 2) * (width + _GAP) + _GAP / 2,
            depth * (_HEIGHT + _GAP) + 4,
        )
        for index, depth in enumerate(depths)
    ]
    parts = []
    for index, box in enumerate(drawn):
        x, y = corners[index][0] + width / 2, corners[index][1]
        for at in box.inputs:
            from_x, from_y = corners[at][0] + width / 2, corners[at][1] + _HEIGHT
            # An edge that skips a row bows out, so as not to hide behind the boxes on it.
            bow = 0.8 * width if depths[index] - depths[at] > 1 else 0
            curve = f"M{from_x} {from_y} C{from_x + bow} {from_y + 18} {x + bow} {y - 22} {x} {y - 6}"
            parts.append(
                f'<path d="{curve}" fill="none" stroke="#667"/><path d="M{x} {y} l-4 -7 h8 z" fill="#667"/>'
            )
    for box, (x, y), (name, kind) in zip(drawn, corners, texts, strict=True):
        parts.append(
            f'<g><title>{html.escape(box.kind)}</title><rect x="{x}" y="{y}" width="{width}" '
            f'height="{_HEIGHT}" rx="6" fill="{"#d7ecd9" if box.is_sink else "#e8eefa"}" stroke="#667"/>'
            f'<text x="{x + width / 2}" y="{y + 18}" font-weight="bold">{html.escape(name)}</text>'
            f'<text x="{x + width / 2}" y="{y + 35}">{html.escape(kind)}</text></g>'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{page}" '
        f'height="{max(y for _, y in corners) + _HEIGHT + 4}" font-family="monospace" font-size="12" '
        f'text-anchor="middle" fill="#112">{"".join(parts)}</svg>'
    )


class Drawable:
    """The base of what can be drawn as a graph."""

    def _boxes(self) -> list[Box]:
        raise NotImplementedError

    def to_text(self) -> str:
        """A line for each stage or node, with its inputs."""
        return to_text(self._boxes())

    def to_mermaid(self) -> str:
        """The graph as a Mermaid flowchart."""
        return to_mermaid(self._boxes())

    def to_svg(self) -> str:
        """The graph as an SVG image."""
        return to_svg(self._boxes())
