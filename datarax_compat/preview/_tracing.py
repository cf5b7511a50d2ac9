"""A tracer that records each call of a transform, without changing or replacing it.

It listens to the interpreter's calls. So it sees the user's own containers, chains that are made inside
`__getitem__`, and torchvision's transforms as well as this package's.
"""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from datarax_compat.preview._values import Leaves, leaves_of

_LIBRARIES = ("datarax_compat", "torch", "torchvision")
_NEVER = frozenset({*sys.stdlib_module_names, "PIL", "flax", "jax", "jaxlib", "native", "numpy"})


class Step(NamedTuple):
    """One finished call. Those that it made come before it."""

    name: str
    within: tuple[str, ...]
    """The containers that led to it, such as `("Compose[2]", "RandomApply[0]")`."""
    text: str
    before: Leaves
    after: Leaves
    is_container: bool
    normalised: tuple[Any, Any] | None
    """For a `Normalize`, its mean and std."""


class _Call(NamedTuple):
    """A call of a transform that has not returned yet."""

    frame: FrameType
    step: Any
    within: tuple[str, ...]
    before: Leaves
    functions: dict[CodeType, Any] | None
    """The plain functions among its own steps. None if what it calls is its own business."""


@contextlib.contextmanager
def tracing(report: Callable[[Step], None], *functions: Any) -> Iterator[None]:
    """Report each call of a transform, or of one of `functions`, that this thread makes."""
    earlier = sys.getprofile()
    sys.setprofile(_Listener(report, _functions_in(functions)))
    try:
        yield
    finally:
        sys.setprofile(earlier if callable(earlier) else None)


def _functions_in(values: Any) -> dict[CodeType, Any]:
    flat = [each for value in values for each in (value if type(value) in (list, tuple) else [value])]
    flat = [each.func if isinstance(each, functools.partial) else each for each in flat]
    return {each.__code__: each for each in flat if isinstance(each, FunctionType)}


def _module_of(step: Any) -> list[str]:
    return str((step if isinstance(step, FunctionType) else type(step)).__module__).split(".")


def _name_of(step: Any) -> str:
    return step.__name__ if isinstance(step, FunctionType) else type(step).__name__


def _is_transform(value: Any) -> bool:
    module = _module_of(value)
    if module[0] in _LIBRARIES:
        return "transforms" in module or _name_of(value) == "Sequential"
    return module[0] not in _NEVER and not isinstance(value, type)


def _children(step: Any) -> list[Any] | None:
    found: Any = step if _name_of(step) == "Sequential" else getattr(step, "transforms", None)
    return list(found) if hasattr(found, "__getitem__") else None


class _Listener:
    """The profile function that turns calls of transforms into `Step`s."""

    def __init__(self, report: Callable[[Step], None], functions: dict[CodeType, Any]) -> None:
        self._report = report
        self._functions = functions
        self._calls: list[_Call] = []

    def __call__(self, frame: FrameType, event: str, result: Any) -> None:
        if event == "call":
            self._enter(frame)
        elif event == "return" and self._calls and self._calls[-1].frame is frame:
            self._leave(self._calls.pop(), result)

    def _enter(self, frame: FrameType) -> None:
        outer = self._calls[-1] if self._calls else None
        functions = outer.functions if outer else self._functions
        if functions is None:
            return
        code = frame.f_code
        if code not in functions and code.co_name not in ("__call__", "forward", "__getitem__"):
            return
        found = inspect.getargvalues(frame)
        given = [found.locals.get(name) for name in found.args[: code.co_argcount]]
        given += found.locals[found.varargs] if found.varargs else ()
        if code in functions:
            given.insert(0, functions[code])
        if not given or (outer and given[0] is outer.step):
            return
        step, *inputs = given
        if code.co_name == "__getitem__":
            held = getattr(step, "__dict__", {}).items()
            functions |= _functions_in(value for name, value in held if "transform" in name or "aug" in name)
        elif code in functions or _is_transform(step):
            self._open(frame, step, inputs, outer)

    def _open(self, frame: FrameType, step: Any, inputs: list[Any], outer: _Call | None) -> None:
        within: tuple[str, ...] = ()
        if outer:
            places = [place for place, each in enumerate(_children(outer.step) or ()) if each is step]
            within = (*outer.within, f"{_name_of(outer.step)}{places[:1] or ''}")
        closed = _module_of(step)[0] in _LIBRARIES and _children(step) is None
        functions = None if closed else _functions_in(getattr(step, "__dict__", {}).values())
        before = leaves_of(inputs[0] if len(inputs) == 1 else inputs)
        self._calls.append(_Call(frame, step, within, before, functions))

    def _leave(self, call: _Call, result: Any) -> None:
        step, name = call.step, _name_of(call.step)
        has_text = type(step).__repr__ is not object.__repr__ and not isinstance(step, FunctionType)
        is_container = _module_of(step)[0] in _LIBRARIES and call.functions is not None
        normalises = name == "Normalize" and hasattr(step, "mean") and hasattr(step, "std")
        self._report(
            Step(
                name,
                call.within,
                " ".join(repr(step).split()) if has_text else name,
                call.before,
                leaves_of(result),
                is_container,
                (step.mean, step.std) if normalises else None,
            )
        )
