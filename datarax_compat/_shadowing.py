"""Refuses to go on when `native` is some other module, since that is a name that users' own files have."""

import importlib.util
import sys
from pathlib import Path


def _check() -> None:
    loaded = sys.modules.get("native")
    spec = None if loaded else importlib.util.find_spec("native")
    origin = getattr(loaded, "__file__", None) or (spec and spec.origin)
    if origin and not Path(origin).with_name("_pipeline").is_dir():
        raise ImportError(
            f"{origin} shadows the package `native`, which datarax_compat is built on. Rename it.",
            name="native",
        )


_check()
