"""The tables of classes in docs/transforms.md and docs/operators.md, with a row for each family's module."""

import re
from collections import defaultdict
from typing import Any

import native
from datarax_compat.transforms import v2
from docs._site.calls import VERSIONS, names_in
from docs._site.compatibility import table
from native._core.image_operator import GeometricOperator

_TABLE = re.compile(r"(?<=<!-- Written by `python -m docs._site`. -->\n).*?(?=\n\n)", re.DOTALL)


def defined_as(value: Any) -> tuple[str, str]:
    """The module and the name that a public transform or function has in the source."""
    return vars(value).get("_defined_as") or (value.__module__, value.__qualname__)


def updated(page: str) -> str:
    """The page, with today's table after its mark."""
    classes, in_v1 = names_in(v2), names_in(VERSIONS["v1"])
    families: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for name, cls in vars(v2).items():
        if name in classes:
            families[defined_as(cls)[0]][name not in in_v1].append(f"`{name}`")
    return _with_table(page, ["family", "v1 and v2", "v2 only"], families)


def with_operators(page: str) -> str:
    """The page, with today's table of native operators after its mark."""
    families: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for name in sorted(native.__all__):
        cls = getattr(native, name)
        if isinstance(cls, type) and cls.__module__.startswith("native._operators."):
            families[cls.__module__][not issubclass(cls, GeometricOperator)].append(f"`{name}`")
    header = ["family", "move masks, boxes and keypoints with the image", "others"]
    return _with_table(page, header, dict(sorted(families.items())))


def _with_table(page: str, header: list[str], families: dict[str, tuple[list[str], list[str]]]) -> str:
    rows = [
        [f"[{module.rpartition('.')[2]}](../{module.replace('.', '/')}.py)", *map(", ".join, columns)]
        for module, columns in families.items()
    ]
    page, count = _TABLE.subn(table(header, rows), page)
    if count != 1:
        raise ValueError(f"The page needs one mark above its table of classes, but has {count}.")
    return page
