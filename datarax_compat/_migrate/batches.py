"""Notes on the code that takes a loader's batches, which the port turns into `jax.Array`s."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import libcst as cst

from datarax_compat._migrate import libraries, names, reach
from datarax_compat._migrate.decisions import Decisions
from datarax_compat._migrate.index import Index, Node, dotted, last_name, parameters
from datarax_compat._tensor import Tensor

Found = Iterator[tuple[Decisions, Node, str]]

_LOADER = re.compile(r"loader|(^|_)dl$", re.IGNORECASE)
_NOW = "A loader's batches are now jax.Arrays"
_FOR_A_MODEL = (
    f"{_NOW}, with int32 labels. For a torch model, convert each with torch.from_dlpack(x), and call .long() "
    "on the labels."
)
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

    file: Decisions
    code: Node
    variables: frozenset[str]


def is_loader(index: Index, node: Any, depth: int = 3) -> bool:
    """It sees through `enumerate`, `tqdm`, `iter` and variables."""
    if isinstance(node, cst.Call):
        wraps = last_name(node.func) not in ("len", "range") and node.args
        return index.path(node.func)[-1] == "DataLoader" or bool(
            wraps and is_loader(index, node.args[0].value, depth)
        )
    values = index.values(node) if isinstance(node, cst.Name) and depth else ()
    return bool(_LOADER.search(last_name(node))) or any(is_loader(index, each, depth - 1) for each in values)


def notes_on_batches(files: list[Decisions]) -> Found:
    paths = [use.path for file in files for use in file.index.uses_in()]
    if any(map(libraries.own_loader, paths)) and not any(path[-1] == "DataLoader" for path in paths):
        return
    tracker, loops = _Tracker(files), {file: list(_loops(file)) for file in files}
    for file in files:
        project = file.project
        in_jax = project.uses_jax and not file.has_model and libraries.JAX.search(file.index.module.code)
        if in_jax or not (project.has_model or (file.mixed and not project.uses_jax)):
            yield from tracker.follow([scope for _, scope in loops[file]] + list(tracker.mapped(file)))
            continue
        for node, scope in loops[file]:
            if not any(
                last_name(call.func) == "from_dlpack" for call in file.index.all(cst.Call, scope.code)
            ):
                yield file, node, _FOR_A_MODEL
        if not any(loops.values()):
            # The loop may be a framework's, out of sight.
            made = [use.name for use in file.ported if use.path[-1] == "DataLoader"]
            yield from ((file, name, _FOR_A_MODEL) for name in made[:1])


def _loops(file: Decisions) -> Iterator[tuple[Node, _Scope]]:
    """Each place that takes a batch from a loader, and the code that has the batch."""
    index = file.index
    takers = [(loop, loop.target, loop.iter, loop) for loop in index.all(cst.For)]
    takers += [(loop, loop.target, loop.iter, index.parents[loop]) for loop in index.all(cst.CompFor)]
    for node, target, source, code in takers:
        if is_loader(index, source):
            yield node, _Scope(file, code, _variables(index, target))
    for assign in index.all(cst.Assign):
        if _is_next_batch(index, assign.value):
            yield assign, _Scope(file, index.parents[index.parents[assign]], frozenset())


def _is_next_batch(index: Index, node: Node) -> bool:
    return isinstance(node, cst.Call) and dotted(node.func) == ("next",) and is_loader(index, node)


def _variables(index: Index, target: Node) -> frozenset[str]:
    stored = (name for name in index.all(cst.Name, target) if name not in index.loads)
    return frozenset(name.value for name in stored if not isinstance(index.parents[name], cst.Attribute))


class _Tracker:
    """Follows batches through variables and into the project's functions."""

    def __init__(self, files: list[Decisions]) -> None:
        self._files = {file.roles: file for file in files}
        self._seen: set[_Scope] = set()

    def follow(self, waiting: list[_Scope]) -> Found:
        while waiting:
            if (scope := waiting.pop()) in self._seen:
                continue
            self._seen.add(scope)
            file, index, held = scope.file, scope.file.index, set(scope.variables)
            steps = index.all(cst.Call | cst.Assign | cst.AugAssign | cst.For | cst.CompFor, scope.code)
            for node in sorted(steps, key=lambda node: _turn(index, node)):
                if isinstance(node, cst.Call):
                    yield from ((file, node, text) for text in _problems(file, node, held))
                    waiting += self._entered(file, node, held)
                elif isinstance(node, cst.For | cst.CompFor):
                    held |= _variables(index, node.target) if _is_batch(index, node.iter, held) else set()
                else:
                    yield from self._assign(scope, node, held)

    def _assign(self, scope: _Scope, node: Any, held: set[str]) -> Found:
        index, is_batch = scope.file.index, _is_batch(scope.file.index, node.value, held)
        for target in [each.target for each in getattr(node, "targets", [node])]:
            if isinstance(target, cst.Subscript):
                if _is_batch(index, target, held) and _is_array_index(index, target):
                    yield scope.file, node, f"{_NOW}. For x[i] = y, write x = x.at[i].set(y)."
            elif is_batch:
                held |= _variables(index, target)
            elif isinstance(node, cst.Assign) and not _is_conditional(index, node, scope.code):
                held -= _variables(index, target)

    def mapped(self, file: Decisions) -> Iterator[_Scope]:
        """The functions that are mapped over a loader."""
        for call in file.index.all(cst.Call):
            if last_name(call.func) == "map" and call.args and is_loader(file.index, call.args[-1].value):
                yield from self._applied(file, call.args[0].value)

    def _applied(self, file: Decisions, function: Node) -> Iterator[_Scope]:
        name = file.index.uses[function].name if function in file.index.uses else function
        found = reach.targets(file.roles, name, list(self._files)) if isinstance(name, cst.Name) else ()
        for roles, node in [(file.roles, function), *found]:
            if isinstance(node, cst.FunctionDef | cst.Lambda):
                yield _Scope(self._files[roles], node, frozenset(parameters(node)[:1]))

    def _entered(self, file: Decisions, call: cst.Call, held: set[str]) -> Iterator[_Scope]:
        given = [(at, arg) for at, arg in enumerate(call.args) if _is_batch(file.index, arg.value, held)]
        if given and last_name(call.func) in ("map", "tree_map"):
            yield from self._applied(file, call.args[0].value)
        for roles, node in reach.callees(file.roles, call, list(self._files)) if given else ():
            if isinstance(node, cst.FunctionDef | cst.Lambda):
                declared, variables = parameters(node), set()
                for at, arg in given:
                    positional = declared[at : None if arg.star else at + 1]
                    variables.update([arg.keyword.value] if arg.keyword else positional)
                yield _Scope(self._files[roles], node, frozenset(variables))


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


def _problems(file: Decisions, call: cst.Call, held: set[str]) -> Iterator[str]:
    index, func = file.index, call.func
    if isinstance(func, cst.Attribute) and _is_batch(index, func.value, held):
        if fix := _spelling(func.attr.value, call):
            yield f"{_NOW}. For x.{func.attr.value}(...), write {fix}."
    elif any(_is_batch(index, arg.value, held) for arg in call.args):
        called = {func, *(index.values(func) if isinstance(func, cst.Name) else ())}
        if any(use.whole in called and use.path[-1] != "from_dlpack" for use in file.kept):
            yield f"{_NOW}, which torch's functions refuse. Use jax.numpy, or give it torch.from_dlpack(x)."
        elif any(use.whole is func and _makes_a_host_tensor(use.path) for use in file.ported):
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
