"""Stubs for torch, with which `preview` runs a file that has a model in it without torch."""

import builtins
import inspect
import pkgutil
from types import ModuleType
from typing import Any

from datarax_compat._cli.errors import CommandError
from datarax_compat._migrate import names

_VERSIONS = {"torch": "2.14.1", "torchvision": "0.29.1", "timm": "1.0.32"}


class TorchStubs:
    """An `__import__` that gives stubs for torch, torchvision and timm.

    What this package has is real. The rest does nothing while the file runs, and raises after that.
    """

    def __init__(self) -> None:
        self.raises = False
        self.builtins = {**vars(builtins), "__import__": self._import}

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        path = tuple(name.split("."))
        if level or path[0] not in names.THEIRS:
            return builtins.__import__(name, globals, locals, fromlist, level)
        return _Stub(self, path if fromlist else path[:1])


class _Stub:
    """A stub for one dotted name, which accepts any use."""

    def __init__(self, owner: TorchStubs, path: names.Dotted) -> None:
        self._owner, self._path = owner, path

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__version__":
            raise AttributeError(name)
        path = (*self._path, name)
        is_layer = names.is_under(path, "nn") and not names.is_under(path, "nn", "functional")
        is_here = not is_layer and name != "device" and names.exists(path)
        if name == "__version__":
            return _VERSIONS[path[0]]
        found = pkgutil.resolve_name(names.ported(path)) if is_here else None
        return found if is_here and not isinstance(found, ModuleType) else _Stub(self._owner, path)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._owner.raises or names.is_data(self._path):
            raise self._needed()
        is_decorator = len(args) == 1 and (inspect.isfunction(args[0]) or inspect.isclass(args[0]))
        return args[0] if is_decorator else self

    def _needed(self) -> CommandError:
        return CommandError(
            f"The samples need {'.'.join(self._path)}, which has no counterpart, and preview runs without "
            "torch. Port that first, or call datarax_compat.preview.preview from Python."
        )

    def __mro_entries__(self, bases: Any) -> tuple[type, ...]:
        def start(model: Any, *args: Any, **kwargs: Any) -> None:
            pass

        members: dict[str, Any] = {
            "__init__": start,
            "__call__": lambda _, *args, **kwargs: self(*args, **kwargs),
            "__getattr__": lambda _, name: getattr(self, name),
        }
        return (type(self._path[-1], (), members),)

    def __len__(self) -> int:
        if self._owner.raises:
            raise self._needed()
        return 0

    def __bool__(self) -> bool:
        return False

    def __iter__(self) -> Any:
        return iter(range(len(self)))

    def __repr__(self) -> str:
        return ".".join(self._path)

    def __exit__(self, *error: object) -> None:
        pass

    __enter__ = __getitem__ = __or__ = __ror__ = __call__
