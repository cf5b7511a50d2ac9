"""The code that takes a loader's batches, and that would fail on `jax.Array`s."""

import re
from collections.abc import Iterable
from typing import Any

import jax
import libcst as cst

from datarax_compat._migrate import names
from datarax_compat._migrate.decisions import Decisions
from datarax_compat._migrate.findings import Finding, Found
from datarax_compat._migrate.index import Node, last_name
from datarax_compat._migrate.modules import closure
from datarax_compat._migrate.symbols import Function
from datarax_compat._tensor import Tensor

_LOADER = re.compile(r"loader|(^|_)dl$", re.IGNORECASE)
_NOW = "A loader's batches are now jax.Arrays"
_LATER = 'This needs return_tensors="pt". Without that, batches are jax.Arrays'
_FOR_A_MODEL = '. If these go to a torch model, give their loader return_tensors="pt".'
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


class Batches:
    """Finds the code that needs a batch to be torch's tensor, by following its values back to a loader."""

    def __init__(self, decisions: Decisions) -> None:
        self._decisions, self._index, self._symbols = decisions, decisions.index, decisions.symbols
        self._maps: dict[Node, list[Node]] = {}
        """The calls of `map` that apply each function."""
        for call in self._index.all(cst.Call):
            if last_name(call.func) in ("map", "tree_map") and call.args:
                for function in [call.args[0].value, *self._symbols.meanings(call.args[0].value)]:
                    self._maps.setdefault(function, []).append(call)
        nodes = self._index.all(cst.Call | cst.AssignTarget | cst.AugAssign | cst.For | cst.CompFor)
        self.torch_uses = [Finding(node, text) for node in nodes if (text := self._torch_use(node))]

    def notes(self, give_torch: set[cst.Module]) -> Found:
        """`give_torch` has the files in which a loader gives torch's tensors."""
        if not give_torch or self._decisions.roles.uses_jax:
            served = self._symbols.modules.beside(give_torch)
            for node, text, _ in self.torch_uses:
                if self._index.module(node) not in served:
                    yield Finding(node, _NOW + text)
                elif text != _FOR_A_MODEL:
                    yield Finding(node, _LATER + text)

    def _torch_use(self, node: Node) -> str:
        index = self._index
        if index.module(node) not in self._decisions.with_model:
            return self._problem(node)
        code = node if isinstance(node, cst.For) else index.holder(cst.IndentedBlock | cst.Module, node)
        called = (last_name(call.func) for call in index.all(cst.Call, code))
        return _FOR_A_MODEL if self._takes_one(node) and "from_dlpack" not in called else ""

    def _takes_one(self, node: Node) -> bool:
        """Whether it is a loop over a loader, or `next` or `map` of one."""
        return any(_LOADER.search(last_name(each)) for each in closure(_iterated(node), self._wrapped))

    def _wrapped(self, node: Node) -> Iterable[Node]:
        """What it may be a loader by way of: `enumerate`, `tqdm`, a generator, a variable or a parameter."""
        if isinstance(node, cst.Attribute):
            return self._symbols.meanings(node)
        if not isinstance(node, cst.Call) or last_name(node.func) in ("len", "range"):
            return self._symbols.handed_over(node)
        # What a plain function makes of a loader, such as a list of losses, is no loader.
        plain = [each for each in self._symbols.functions(node) if not self._index.all(cst.Yield, each)]
        return [result for each in plain for result in self._index.all(cst.Return, each)] or node.args[:1]

    def _is_batch(self, node: Node) -> bool:
        taken = filter(self._takes_one, closure([node], self._made_from))
        return any(self._index.module(each) not in self._decisions.with_model for each in taken)

    def _made_from(self, node: Node) -> Iterable[Node]:
        if isinstance(node, cst.Name):
            return self._last_given(node)
        if isinstance(node, cst.Param):
            maps = self._maps.get(self._index.holder(Function, node), ())
            return *self._symbols.handed_over(node), *maps
        if iterated := _iterated(node):
            return iterated
        if isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute):
            return [] if node.func.attr.value in ("item", "numpy", "size", "tolist") else [node.func.value]
        if isinstance(node, cst.Subscript | cst.Element | cst.Assign):
            return [node.value]
        return node.children if isinstance(node, cst.BinaryOperation | cst.Tuple | cst.List) else ()

    def _last_given(self, name: cst.Name) -> list[Node]:
        """The parameters, assignments and loops that may have been the last to set the variable."""
        index = self._index
        given: dict[int, Node] = {}
        for found in index.assignments(name):
            giver = found.node if isinstance(found.node, cst.Param) else index.statement_of(found.node)
            if isinstance(giver, cst.Param | cst.Assign | cst.For | cst.CompFor):
                given[index.end(getattr(giver, "iter", giver))] = giver
        earlier = [given[end] for end in sorted(given) if end < index.end(name)]
        is_sure = earlier and index.holder(cst.If, earlier[-1]) in (None, *index.around(name))
        return earlier[-1:] if is_sure else earlier or list(given.values())

    def _problem(self, node: Any) -> str:
        """What a call or an assignment does to a batch that it can't do to a `jax.Array`, with the fix."""
        index, decisions = self._index, self._decisions
        if isinstance(target := getattr(node, "target", None), cst.Subscript):
            # A batch that is a dict or a list can still be assigned to, so a single key says nothing.
            is_array = len(target.slice) > 1 or index.all(cst.Slice | cst.Comparison, target)
            return ". For x[i] = y, write x = x.at[i].set(y)." if is_array and self._is_batch(target) else ""
        if not isinstance(node, cst.Call):
            return ""
        func = node.func
        called = {func, *(index.values(func) if isinstance(func, cst.Name) else ())}
        values = [arg.value for arg in node.args]
        if any(each in decisions.kept and index.path(each)[-1] != "from_dlpack" for each in called):
            fix = ", which torch's functions refuse. Use jax.numpy, or give it torch.from_dlpack(x)."
        elif func in decisions.ported and _makes_a_host_tensor(index.path(func)):
            fix = ", and this function would give a Tensor on the host. Use jax.numpy's."
        elif isinstance(func, cst.Attribute) and (spelling := _spelling(func.attr.value, node)):
            fix, values = f". For x.{func.attr.value}(...), write {spelling}.", [func.value]
        else:
            return ""
        return fix if any(map(self._is_batch, values)) else ""


def _iterated(node: Node) -> list[Node]:
    if isinstance(node, cst.Call) and node.args and last_name(node.func) in ("map", "next", "tree_map"):
        return [node.args[0 if last_name(node.func) == "next" else -1].value]
    return [node.iter] if isinstance(node, cst.For | cst.CompFor) else []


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
        return f"{names.OURS}.as_tensor(x).{method}(...)"
    return ""
