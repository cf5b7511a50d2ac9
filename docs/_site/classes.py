"""The table of classes in docs/transforms.md, with a row for each family's module."""

import re
from collections import defaultdict

from datarax_compat.transforms import v2
from docs._site.calls import VERSIONS, names_in
from docs._site.compatibility import table

_TABLE = re.compile(r"(?<=<!-- Written by `python -m docs._site`. -->\n).*?(?=\n\n)", re.DOTALL)


def updated(page: str) -> str:
    """The page, with today's table after its mark."""
    classes, in_v1 = names_in(v2), names_in(VERSIONS["v1"])
    families: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for name, cls in vars(v2).items():
        if name in classes:
            families[cls.__module__][name not in in_v1].append(f"`{name}`")
    rows = [
        [f"[{module.rpartition('.')[2]}](../{module.replace('.', '/')}.py)", *map(", ".join, columns)]
        for module, columns in families.items()
    ]
    page, count = _TABLE.subn(table(["family", "v1 and v2", "v2 only"], rows), page)
    if count != 1:
        raise ValueError(f"docs/transforms.md needs one mark above its table of classes, but has {count}.")
    return page
