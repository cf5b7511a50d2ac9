"""Post-import hooks, which run a function on a module as soon as the program has imported it."""

import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Adapter = Callable[[Any], None]


def when_imported(adapters: Mapping[str, Adapter]) -> None:
    """Call each adapter with the module of its name: now if it is loaded, and otherwise when it is."""
    sys.meta_path.insert(0, _Finder(adapters))
    for name, adapter in adapters.items():
        if (module := sys.modules.get(name)) is not None:
            adapter(module)


class _Finder:
    """Lets the other finders find the named modules, and wraps the loader that they give."""

    def __init__(self, adapters: Mapping[str, Adapter]) -> None:
        self._adapters = adapters

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._adapters:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)) is not None:
                if spec.loader is not None:
                    wrapped: Any = _Loader(spec.loader, self._adapters[name])
                    spec.loader = wrapped
                return spec
        return None


class _Loader:
    """A module loader that calls an adapter after the real loader has run."""

    def __init__(self, loader: Any, adapter: Adapter) -> None:
        self._loader = loader
        self._adapter = adapter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._adapter(module)
