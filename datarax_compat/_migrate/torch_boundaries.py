"""Notes on the places where values from ported data code reach code that stays on torch."""

import re
from collections.abc import Iterator
from typing import Any

import jax
import libcst as cst

from datarax_compat._migrate import names
from datarax_compat._migrate.decisions import Decisions
from datarax_compat._migrate.index import Index, Node, dotted, last_name
from datarax_compat._tensor import Tensor

Found = Iterator[tuple[Node, str]]

_LOADER = re.compile(r"loader|(^|_)dl$", re.IGNORECASE)
TO_TORCH = "torch.from_numpy(x.numpy())"
_IN_JAX = {
    "cpu": "numpy.asarray(x)",
    "cuda": "x",
    "dim": "x.ndim",
    "float": "x.astype(float)",
    "long": "x",
    "numpy": "numpy.asarray(x)",
    "permute": "x.transpose(...)",
    "size": "x.shape",
    "to": "x",
    "unsqueeze": "jax.numpy.expand_dims(x, ...)",
    "view": "x.reshape(...)",
}
_FOR_A_MODEL = (
    "A loader's batches are now jax.Arrays, with int32 labels. For a torch model, convert each with "
    "torch.from_dlpack(x), and call .long() on the labels."
)


def _is_loader(index: Index, node: Any, depth: int = 3) -> bool:
    """It sees through `enumerate`, `tqdm`, `iter` and variables."""
    if isinstance(node, cst.Call):
        wraps = last_name(node.func) not in ("len", "range") and node.args
        return index.path(node.func)[-1] == "DataLoader" or bool(
            wraps and _is_loader(index, node.args[0].value, depth)
        )
    values = index.values(node) if isinstance(node, cst.Name) and depth else ()
    return bool(_LOADER.search(last_name(node))) or any(_is_loader(index, each, depth - 1) for each in values)


def batches(decisions: Decisions) -> Found:
    index = decisions.index
    takers = [(loop, loop.target, loop.iter, loop) for loop in index.all(cst.For)]
    takers += [(loop, loop.target, loop.iter, index.parents[loop]) for loop in index.all(cst.CompFor)]
    for assign in index.all(cst.Assign):
        if isinstance(assign.value, cst.Call) and dotted(assign.value.func) == ("next",):
            takers.append(
                (assign, assign.targets[0].target, assign.value, index.parents[index.parents[assign]])
            )
    takers = [taker for taker in takers if _is_loader(index, taker[2])]
    for node, target, _, reach in takers:
        calls = index.all(cst.Call, reach)
        if not decisions.mixed:
            yield from _torch_methods(calls, {name.value for name in index.all(cst.Name, target)})
        elif not any(last_name(call.func) == "from_dlpack" for call in calls):
            yield node, _FOR_A_MODEL
    if decisions.project.has_model and not takers:
        # The loop may be a framework's, out of sight.
        made = [use.name for use in decisions.ported if use.path[-1] == "DataLoader"]
        yield from ((name, _FOR_A_MODEL) for name in made[:1])


def _torch_methods(calls: list[cst.Call], batch_names: set[str]) -> Found:
    for call in calls:
        *owner, method = dotted(call.func) or ("",)
        lacks = hasattr(Tensor, method) and not hasattr(jax.Array, method)
        if (lacks or method in _IN_JAX) and len(owner) == 1 and owner[0] in batch_names:
            fix = _IN_JAX.get(method, f"{names.OURS}.as_tensor(x).{method}(...)")
            yield call, f"A loader's batches are now jax.Arrays. For x.{method}(...), write {fix}."


def handed_to_torch(decisions: Decisions) -> Found:
    index, kept = decisions.index, {use.whole for use in decisions.kept}
    for call in index.all(cst.Call) if decisions.mixed else ():
        if (
            decisions.roles.in_data(call)
            or decisions.roles.in_model(call)
            or _is_inside(index, call, "from_numpy")
        ):
            continue
        if call.func in kept:
            suspects = [name for name in index.all(cst.Name, call) if not _is_inside(index, name, "len")]
        else:
            suspects = [call.func] if isinstance(call.func, cst.Name) else []
        for name in filter(index.loads.__contains__, suspects):
            makers = [index.path(each.func) for each in index.values(name) if isinstance(each, cst.Call)]
            makers += (
                [index.path(name)] if call.func in kept and index.uses.get(name) in decisions.ported else []
            )
            if any(names.is_data(path) and path[-1] != "DataLoader" for path in makers):
                yield (
                    call,
                    f"{name.value} now gives this package's Tensors. Before torch gets one, convert it with "
                    f"{TO_TORCH}.",
                )


def _is_inside(index: Index, node: Node, *functions: str) -> bool:
    return any(
        isinstance(each, cst.Call) and last_name(each.func) in functions for each in index.around(node)
    )
