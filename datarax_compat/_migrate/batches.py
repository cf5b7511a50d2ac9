"""Notes on the code that takes a loader's batches, which the port turns into `jax.Array`s."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import libcst as cst

from datarax_compat._migrate import libraries, names
from datarax_compat._migrate.decisions import Decisions
from datarax_compat._migrate.findings import Finding, Found
from datarax_compat._migrate.index import Index, Node, dotted, last_name
from datarax_compat._migrate.modules import closure
from datarax_compat._migrate.symbols import Function, bound_arguments, parameters
from datarax_compat._tensor import Tensor

_LOADER = re.compile(r"loader|(^|_)dl$", re.IGNORECASE)
_NOW = "A loader's batches are now jax.Arrays"
_FOR_A_MODEL = f'{_NOW}. If these go to a torch model, give their loader return_tensors="pt".'
_AS_TENSOR = f"{names.OURS}.as_tensor(x)"
_IN_JAX = {
    "contiguous": "x",
    "cpu": "numpy.asarray(x)",
    "cuda": "x",
    "detach": "x",
    "dim": "x.ndim",
    "float": "x.astype(float)",
    "long": "x",
    "numpy": "numpy.asarray(x)",
    "permute": "x.transpose(...)",
    "repeat": "jax.numpy.tile(x, ...)",
    "size": "x.shape",
    "std": "x.std(..., ddof=1)",
    "to": "x",
    "unsqueeze": "jax.numpy.expand_dims(x, ...)",
    "var": "x.var(..., ddof=1)",
    "view": "x.reshape(...)",
}
_TORCH_ONLY = {name for name in dir(Tensor) if not hasattr(jax.Array, name)} - {"get", "items", "values"}


class _Scope(NamedTuple):
    """Code in which some variables start out holding a batch, or a part of one."""

    code: Node
    variables: frozenset[str]


def _is_loader(index: Index, node: Any, depth: int = 3) -> bool:
    """It sees through `enumerate`, `tqdm`, `iter` and variables."""
    if isinstance(node, cst.Call):
        wraps = last_name(node.func) not in ("len", "range") and node.args
        return index.path(node.func)[-1] == "DataLoader" or bool(
            wraps and _is_loader(index, node.args[0].value, depth)
        )
    values = index.values(node) if isinstance(node, cst.Name) and depth else ()
    return bool(_LOADER.search(last_name(node))) or any(_is_loader(index, each, depth - 1) for each in values)


def notes_on_batches(decisions: Decisions) -> Found:
    index, roles = decisions.index, decisions.roles
    paths = index.paths_in()
    if any(map(libraries.own_loader, paths)) and not any(path[-1] == "DataLoader" for path in paths):
        return
    if decisions.loaders.give_torch and not roles.uses_jax:
        return
    tracker = _Tracker(decisions)
    for module in index.files:
        loops = list(_loops(decisions, module))
        if module not in decisions.with_model:
            yield from tracker.follow([scope for _, scope in loops] + list(tracker.mapped(module)))
        elif decisions.loaders.give_torch.isdisjoint(decisions.symbols.modules.loaded_with(module)):
            for node, scope in loops:
                if all(last_name(call.func) != "from_dlpack" for call in index.all(cst.Call, scope.code)):
                    yield Finding(node, _FOR_A_MODEL)


def _loops(decisions: Decisions, module: cst.Module) -> Iterator[tuple[Node, _Scope]]:
    """Each place that takes a batch from a loader, and the code that has the batch."""
    index = decisions.index
    for loop in index.all(cst.For | cst.CompFor, module):
        if _is_loader(index, loop.iter) or _is_handed_a_loader(decisions, loop.iter):
            code = loop if isinstance(loop, cst.For) else index.parents[loop]
            yield loop, _Scope(code, _variables(index, loop.target))
    for assign in index.all(cst.Assign, module):
        if _is_next_batch(index, assign.value):
            yield assign, _Scope(index.parents[index.parents[assign]], frozenset())


def _is_handed_a_loader(decisions: Decisions, node: Any) -> bool:
    """Whether it is a parameter that some caller gives a loader, however that is named on its way."""
    index, symbols = decisions.index, decisions.symbols
    while isinstance(node, cst.Call) and node.args and last_name(node.func) not in ("len", "range"):
        node = node.args[0].value

    def step(value: Node) -> Iterable[Node]:
        # What a function makes of a loader, such as a list of losses, is no loader.
        is_result = isinstance(value, cst.Call) and any(symbols.functions(value))
        return (each for each in symbols.handed_over(value) if not (is_result and isinstance(each, cst.Arg)))

    starts: list[Node] = [each for each in symbols.meanings(node) if isinstance(each, cst.Param)]
    given = closure(starts, step)
    return any(isinstance(each, cst.Call) and index.path(each.func)[-1] == "DataLoader" for each in given)


def _is_next_batch(index: Index, node: Node) -> bool:
    return isinstance(node, cst.Call) and dotted(node.func) == ("next",) and _is_loader(index, node)


def _variables(index: Index, target: Node) -> frozenset[str]:
    stored = (name for name in index.all(cst.Name, target) if name not in index.loads)
    return frozenset(name.value for name in stored if not isinstance(index.parents[name], cst.Attribute))


class _Tracker:
    """Follows batches through variables and into the project's functions."""

    def __init__(self, decisions: Decisions) -> None:
        self._decisions, self._index, self._symbols = decisions, decisions.index, decisions.symbols
        self._seen: set[_Scope] = set()

    def follow(self, waiting: list[_Scope]) -> Found:
        index = self._index
        while waiting:
            if (scope := waiting.pop()) in self._seen:
                continue
            self._seen.add(scope)
            held = set(scope.variables)
            steps = index.all(cst.Call | cst.Assign | cst.AugAssign | cst.For | cst.CompFor, scope.code)
            for node in sorted(steps, key=lambda node: _turn(index, node)):
                if isinstance(node, cst.Call):
                    yield from (Finding(node, text) for text in _problems(self._decisions, node, held))
                    waiting += self._entered(node, held)
                elif isinstance(node, cst.For | cst.CompFor):
                    held |= _variables(index, node.target) if _is_batch(index, node.iter, held) else set()
                else:
                    yield from self._assign(scope, node, held)

    def _assign(self, scope: _Scope, node: Any, held: set[str]) -> Found:
        index, is_batch = self._index, _is_batch(self._index, node.value, held)
        for target in [each.target for each in getattr(node, "targets", [node])]:
            if isinstance(target, cst.Subscript):
                if _is_batch(index, target, held) and _is_array_index(index, target):
                    yield Finding(node, f"{_NOW}. For x[i] = y, write x = x.at[i].set(y).")
            elif is_batch:
                held |= _variables(index, target)
            elif isinstance(node, cst.Assign) and not _is_conditional(index, node, scope.code):
                held -= _variables(index, target)

    def mapped(self, module: cst.Module) -> Iterator[_Scope]:
        """The functions that are mapped over a loader."""
        for call in self._index.all(cst.Call, module):
            if last_name(call.func) == "map" and call.args and _is_loader(self._index, call.args[-1].value):
                yield from self._applied(call.args[0].value)

    def _applied(self, function: Node) -> Iterator[_Scope]:
        for node in [function, *self._symbols.meanings(function)]:
            if isinstance(node, Function):
                yield _Scope(node, frozenset(parameters(node)[:1]))

    def _entered(self, call: cst.Call, held: set[str]) -> Iterator[_Scope]:
        given = [arg for arg in call.args if _is_batch(self._index, arg.value, held)]
        if given and last_name(call.func) in ("map", "tree_map"):
            yield from self._applied(call.args[0].value)
        for node in self._symbols.functions(call) if given else ():
            yield _Scope(node, frozenset(name for name, arg in bound_arguments(call, node) if arg in given))


def _turn(index: Index, node: Node) -> tuple[int, int]:
    """A key that sorts the steps as they run. A comprehension binds its variables before its first part."""
    if isinstance(node, cst.CompFor):
        return index.end(index.parents[node].children[0]), -1
    return index.end(node.iter if isinstance(node, cst.For) else node), not isinstance(node, cst.Call)


def _is_conditional(index: Index, node: Node, code: Node) -> bool:
    around = list(index.around(node))
    return any(isinstance(each, cst.If) for each in around[: around.index(code)])


def _is_array_index(index: Index, target: cst.Subscript) -> bool:
    """A batch that is a dict or a list can still be assigned to, so a single key says nothing."""
    return len(target.slice) > 1 or bool(index.all(cst.Slice | cst.Comparison, target))


def _is_batch(index: Index, node: Any, held: set[str]) -> bool:
    if isinstance(node, cst.Name):
        return node.value in held
    if isinstance(node, cst.Subscript | cst.Element):
        return _is_batch(index, node.value, held)
    if isinstance(node, cst.BinaryOperation):
        return _is_batch(index, node.left, held) or _is_batch(index, node.right, held)
    if isinstance(node, cst.Tuple | cst.List):
        return any(_is_batch(index, each, held) for each in node.elements)
    if isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute):
        leaves_jax = node.func.attr.value in ("item", "numpy", "size", "tolist")
        return not leaves_jax and _is_batch(index, node.func.value, held)
    return _is_next_batch(index, node)


def _problems(decisions: Decisions, call: cst.Call, held: set[str]) -> Iterator[str]:
    index, func = decisions.index, call.func
    if isinstance(func, cst.Attribute) and _is_batch(index, func.value, held):
        if fix := _spelling(func.attr.value, call):
            yield f"{_NOW}. For x.{func.attr.value}(...), write {fix}."
    elif any(_is_batch(index, arg.value, held) for arg in call.args):
        called = {func, *(index.values(func) if isinstance(func, cst.Name) else ())}
        if any(each in decisions.kept and index.path(each)[-1] != "from_dlpack" for each in called):
            yield f"{_NOW}, which torch's functions refuse. Use jax.numpy, or give it torch.from_dlpack(x)."
        elif func in decisions.ported and _makes_a_host_tensor(index.path(func)):
            yield f"{_NOW}, and this function would give a Tensor on the host. Use jax.numpy's."


def _makes_a_host_tensor(path: names.Dotted) -> bool:
    """Transforms keep a `jax.Array` one, and a conversion is what its writer wants."""
    return path[0] == "torch" and not names.is_data(path) and path[-1] not in ("as_tensor", "is_tensor")


def _spelling(method: str, call: cst.Call) -> str:
    """How to write the call for a `jax.Array`, if that differs."""
    keywords = {last_name(arg.keyword) for arg in call.args}
    if method in _IN_JAX and not keywords & {"axis", "ddof"}:
        return _IN_JAX[method]
    if method == "transpose" and len(call.args) == 2:
        return "x.swapaxes(...)"
    takes_other_arguments = method in ("flatten", "max", "min", "sort") and "" in keywords
    if method in _TORCH_ONLY or takes_other_arguments or keywords & {"dim", "keepdim"}:
        return f"{_AS_TENSOR}.{method}(...)"
    return ""
