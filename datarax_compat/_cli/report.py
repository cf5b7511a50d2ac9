"""The results of `check`, and its self-contained HTML report."""

import base64
import dataclasses
import io
from collections.abc import Iterator
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from datarax_compat._cli.comparing import LABEL_MAP, LEVELS, Field, gaps, level_of, measure_for, name_of
from datarax_compat._cli.first_mismatch import Mismatch
from datarax_compat.preview._drawing import images_in, pictures_of, shown_range, to_picture
from datarax_compat.preview._values import Leaf, Leaves

_MOST_IMAGES = 6
"""For each field."""
_WHITE_LEVELS = 16
_STYLE = """
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem; }
h1, h2, p, td { overflow-wrap: anywhere; }
h1 { font-size: 1.4rem; }
h2 { font-size: 1.1rem; margin-top: 2rem; }
table { border-collapse: collapse; }
th, td { text-align: left; padding: .25rem 1.2rem .25rem 0; border-bottom: 1px solid #8886; }
.match { color: light-dark(#15702e, #6fd48a); font-weight: 600; }
.mismatch { color: light-dark(#b3261e, #ff8f87); font-weight: 600; }
.sample { display: inline-flex; gap: 4px; margin: 0 1.5rem 1rem 0; max-width: 100%; vertical-align: top; }
figure { margin: 0; min-width: 0; }
img { display: block; max-width: 100%; }
figcaption { font-size: .8rem; opacity: .8; max-width: 176px; }
"""


@dataclasses.dataclass
class Findings:
    """The results of one run of `check`."""

    target: str
    setting: str
    fields: list[Field]
    theirs: list[Leaves]
    ours: list[Leaves]
    mismatch: Mismatch | None = None
    speed: list[str] = dataclasses.field(default_factory=list)

    @property
    def first_bad(self) -> int | None:
        return min((field.first_bad for field in self.fields if field.first_bad is not None), default=None)

    @property
    def verdict(self) -> str:
        if self.first_bad is not None:
            return f"Mismatch, from batch {self.first_bad} on."
        is_identical = not any(field.error for field in self.fields)
        return "The batches match. Their values are identical." if is_identical else "The batches match."

    def table(self) -> list[list[str]]:
        rows = [
            [
                each.name,
                each.form,
                each.outcome,
                each.measure.tolerance,
                "ok" if each.first_bad is None else "DIFFERS",
            ]
            for each in self.fields
        ]
        return [["field", "under torch", "error", "tolerance", "result"], *rows]


def _add(
    parent: ElementTree.Element, tag: str, text: str | None = None, kind: str = ""
) -> ElementTree.Element:
    """The page is built as a tree, so that no name or path of the user's can become markup."""
    element = ElementTree.SubElement(parent, tag, {"class": kind} if kind else {})
    element.text = text
    return element


def _add_figures(body: ElementTree.Element, figures: list[tuple[str, Image.Image]]) -> None:
    sample = _add(body, "div", kind="sample")
    for caption, image in figures:
        image.save(png := io.BytesIO(), "PNG")
        figure = _add(sample, "figure")
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        ElementTree.SubElement(figure, "img", src=source, alt=caption)
        _add(figure, "figcaption", caption)


def page(findings: Findings) -> str:
    html = ElementTree.Element("html", lang="en")
    head, body = _add(html, "head"), _add(html, "body")
    ElementTree.SubElement(head, "meta", charset="utf-8")
    ElementTree.SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    ElementTree.SubElement(head, "link", rel="icon", href="data:,")
    _add(head, "title", f"{findings.target}: {findings.verdict}")
    _add(head, "style", _STYLE)
    _add(body, "h1", findings.target)
    _add(body, "p", findings.verdict, "match" if findings.first_bad is None else "mismatch")
    _add(body, "p", findings.setting)
    table = _add(body, "table")
    for number, cells in enumerate(findings.table()):
        row = _add(table, "tr", kind="mismatch" * (cells[-1] == "DIFFERS"))
        for text in cells:
            _add(row, "td" if number else "th", text)
    for line in findings.speed:
        _add(body, "p", line)
    if findings.mismatch:
        _add(body, "h2", "Where they part")
        _add(body, "p", findings.mismatch.text)
        sides = zip(("input", "torch", "datarax_compat"), findings.mismatch.pictures, strict=False)
        _add_figures(body, [(side, each.image) for side, leaves in sides for each in pictures_of(leaves)[:1]])
    _add_images(body, findings)
    return "<!doctype html>\n" + ElementTree.tostring(html, "unicode", method="html")


def _add_images(body: ElementTree.Element, findings: Findings) -> None:
    number = min(findings.first_bad or 0, len(findings.theirs) - 1, len(findings.ours) - 1)
    pairs: dict[str, list[tuple[float, list[tuple[str, Image.Image]]]]] = {}
    for path, leaf in findings.theirs[number].items() if number >= 0 else ():
        measure = measure_for(path, leaf)
        if measure in (LEVELS, LABEL_MAP) and path in findings.ours[number]:
            pair = leaf, findings.ours[number][path]
            pairs.setdefault(name_of(path, "batch"), []).extend(_side_by_side(*pair, measure is LABEL_MAP))
    for name, found in pairs.items():
        if found:
            _add(body, "h2", f"{name} in batch {number}")
            _add(
                body, "p", f"The largest errors come first. A difference of {_WHITE_LEVELS} levels is white."
            )
        for _, figures in sorted(found, key=lambda pair: -pair[0])[:_MOST_IMAGES]:
            _add_figures(body, figures)


def _side_by_side(
    theirs: Leaf, ours: Leaf, are_labels: bool
) -> Iterator[tuple[float, list[tuple[str, Image.Image]]]]:
    if are_labels:
        # Each label gets a grey of its own, far from its neighbours'.
        theirs, ours = (
            Leaf((leaf.value.astype(np.int64) * 83).astype(np.uint8)[..., None, :, :])
            if np.ndim(leaf.value) > 1 and leaf.value.shape[-1] > 4
            else leaf
            for leaf in (theirs, ours)
        )
    if not images_in(theirs):
        return
    shown, level = shown_range(np.stack(images_in(theirs))), level_of(theirs.value)
    for first, second in zip(images_in(theirs), images_in(ours), strict=False):
        figures = [("torch", to_picture(first, *shown)), ("datarax_compat", to_picture(second, *shown))]
        error = float("inf")
        if first.shape == second.shape:
            gap = gaps(first, second) / level
            error = float((gap > 0).mean() if are_labels else gap.mean())
            text = (LABEL_MAP if are_labels else LEVELS).form.format(error) if error else "none"
            figures.append((f"difference: {text}", to_picture(gap.max(-1, keepdims=True), 0, _WHITE_LEVELS)))
        yield error, figures
