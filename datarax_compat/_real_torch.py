"""The one place that knows whether the program has imported torch or torchvision. It imports neither."""

import sys
from typing import Any


def torch_module(name: str = "torch") -> Any:
    """That module of torch or torchvision, or None if nothing has imported it."""
    return sys.modules.get(name)


def torch_class(name: str, module: str = "torch") -> Any:
    """That class, for `isinstance`. Until its module is imported it has no instances, and this is `()`."""
    return getattr(sys.modules.get(module), name, ())
