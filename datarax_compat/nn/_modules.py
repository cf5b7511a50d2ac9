"""Module and its containers. They hold no parameters, and only call `forward`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any, Self


class Module:
    """A callable that runs `forward`. Its children are those of its attributes that are Modules.

    >>> class Double(Module):
    ...     def forward(self, x):
    ...         return 2 * x
    >>> Sequential(Double(), Double())(1)
    4
    """

    training = True

    if TYPE_CHECKING:
        # Subclasses give it whatever signature they need.
        forward: Any
    else:

        def forward(self, *args: Any, **kwargs: Any) -> Any:
            raise NotImplementedError(f"{type(self).__name__} can't be called: define forward on it.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def add_module(self, name: str, module: Module | None) -> None:
        setattr(self, name, None if module is None else _checked(module))

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Set an attribute. `persistent` has no meaning here, because there is no `state_dict`."""
        setattr(self, name, tensor)

    def _members(self) -> list[tuple[str, Module]]:
        return [(name, value) for name, value in vars(self).items() if isinstance(value, Module)]

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Each distinct child, under its first name."""
        first: dict[int, tuple[str, Module]] = {}
        for name, child in self._members():
            first.setdefault(id(child), (name, child))
        return iter(first.values())

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator[Module]:
        """This module and each distinct one below it, depth first."""
        below = (module for child in self.children() for module in child.modules())
        return iter({id(module): module for module in (self, *below)}.values())

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and on every child."""
        if not isinstance(mode, bool):
            raise ValueError(f"mode must be True or False, but got {mode!r}.")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def extra_repr(self) -> str:
        """What `repr` shows between the brackets."""
        return ""

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._members()]

    def __repr__(self) -> str:
        extra, children = self.extra_repr(), self._child_lines()
        if children or "\n" in extra:
            body = "\n".join(["", *filter(None, [extra]), *children])
            extra = body.replace("\n", "\n  ") + "\n"
        return f"{type(self).__name__}({extra})"


class Identity(Module):
    """Returns its input. As in torch it takes any arguments and uses none, to stand in for any module."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input


class _Container(Module):
    """An ordered set of children, each named by its position unless it was given a name."""

    def __init__(self) -> None:
        self._modules: dict[str, Module] = {}

    def _members(self) -> list[tuple[str, Module]]:
        return list(self._modules.items())

    def _renumber(self, modules: Iterable[Module]) -> None:
        self._modules = {str(place): _checked(module) for place, module in enumerate(modules)}

    def _name_at(self, index: int) -> str:
        if not -len(self) <= index < len(self):
            raise IndexError(f"Index {index} is out of range for {len(self)} modules.")
        return list(self._modules)[index]

    def _slice(self, members: dict[str, Module]) -> Self:
        raise NotImplementedError

    def add_module(self, name: str, module: Module | None) -> None:
        self._modules[name] = _checked(module)

    def append(self, module: Module) -> Self:
        self.add_module(str(len(self)), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in list(modules):
            self.append(module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        self._renumber([*list(self)[:index], module, *list(self)[index:]])
        return self

    def pop(self, key: int | slice) -> Any:
        removed = self[key]
        del self[key]
        return removed

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._modules.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._slice(dict(list(self._modules.items())[index]))
        return self._modules[self._name_at(index)]

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._name_at(index), module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index]
        self._renumber(modules)

    def __add__(self, other: Iterable[Module]) -> Self:
        return self._slice({str(place): module for place, module in enumerate([*self, *other])})

    def __iadd__(self, other: Iterable[Module]) -> Self:
        return self.extend(other)

    def __setattr__(self, name: str, value: Any) -> None:
        # Otherwise `chain.name = module` would look as if it had worked, and never run.
        if isinstance(value, Module):
            self.add_module(name, value)
        else:
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Module:
        try:
            return vars(self)["_modules"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no attribute or child {name!r}.") from None


class Sequential(_Container):
    """Calls each module on the result of the one before. It takes modules, or one dict that names them."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], Mapping):
            self._modules = {name: _checked(module) for name, module in args[0].items()}
        else:
            self._renumber(args)

    def _slice(self, members: dict[str, Module]) -> Self:
        return type(self)(members)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_Container):
    """A list of modules. It can't be called."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self._renumber(() if modules is None else modules)

    def _slice(self, members: dict[str, Module]) -> Self:
        return type(self)(members.values())

    def _child_lines(self) -> list[str]:
        lines, start = [], 0
        for text, run in groupby(map(repr, self)):
            count = len(list(run))
            last = start + count - 1
            lines.append(f"({start}): {text}" if count == 1 else f"({start}-{last}): {count} x {text}")
            start += count
        return lines


def _checked(module: object) -> Module:
    if not isinstance(module, Module):
        raise TypeError(
            f"Expected a datarax_compat.nn.Module, but got {type(module).__name__}. "
            "To chain any callables, use transforms.Compose."
        )
    return module
