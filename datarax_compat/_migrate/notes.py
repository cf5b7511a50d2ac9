"""What a file's port leaves for a person to do or to look at."""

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
_BY_STRING = re.compile(r"(torchvision|torch\.utils\.data)(\.\w+)*")
_TO_TORCH = "torch.from_numpy(x.numpy())"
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
_FALSE_FRIENDS = ("size", "view")


def notes_on(decisions: Decisions, has_data: bool, has_model: bool) -> list[tuple[int, str]]:
    """Each note with its line. `has_data` and `has_model` are about the whole project."""
    found = [*_missing(decisions), *_left_on_torch(decisions), *_by_string(decisions.index)]
    if has_data:
        found += [*_seeds(decisions, has_model), *_batches(decisions), *_handed_to_torch(decisions)]
    return sorted({(decisions.index.line(node), text) for node, text in found})


def _missing(decisions: Decisions) -> Found:
    roles = decisions.roles
    for use in decisions.kept:
        name = ".".join(use.path)
        if names.exists(use.path):
            if names.is_data(use.path):
                yield (
                    use.name,
                    f"{name} stays, as it is inside a model. If this is a transform, port it by hand.",
                )
        elif names.is_data(use.path) or roles.in_data(use.name):
            yield use.name, f"{name} has no counterpart, so it stays. {names.advice(use.path)}"
    for binding in decisions.theirs:
        for each in () if binding.uses else binding.imports:
            name = ".".join(each.path)
            if each.alias in decisions.moved or each.path[0] not in names.THEIRS:
                continue
            if names.is_data(each.path) and not names.exists(each.path):
                yield each.alias, f"{name} has no counterpart, so it stays. {names.advice(each.path)}"
            elif binding.name == "*" and roles.imports_data:
                yield (
                    each.alias,
                    f"Can't tell what `from {name} import *` is for. Import each name, and run again.",
                )


def _left_on_torch(decisions: Decisions) -> Found:
    roles, index = decisions.roles, decisions.index
    holders = {node for use in decisions.kept for node in index.around(use.name)}
    for node in holders & roles.shared:
        assert isinstance(node, cst.FunctionDef | cst.ClassDef)
        if roles.holds_layers(node):
            fix = f"it has layers. Give it {_TO_TORCH} in place of each Tensor x."
        else:
            fix = "a model does too. Give the data code a copy of its own, and run again."
        yield node.name, f"Data code uses {node.name.value}, which stays on torch because {fix}"
    for node in index.all(cst.ClassDef) if roles.imports_data else ():
        calls = any(each.name.value == "__call__" for each in index.all(cst.FunctionDef, node))
        if (
            calls
            and node in holders
            and not (roles.in_data(node) or node in roles.shared or roles.holds_layers(node))
        ):
            yield (
                node.name,
                f"Can't tell whether {node.name.value} is a transform, so it stays on torch. If it is one, "
                f"write {names.OURS} for torch in it.",
            )


def _by_string(index: Index) -> Found:
    for string in index.all(cst.SimpleString):
        if _BY_STRING.fullmatch(text := string.raw_value) and names.is_data(path := tuple(text.split("."))):
            yield string, f"A string names {text}. If it is imported by that, write {names.ported(path)}."


def _seeds(decisions: Decisions, has_model: bool) -> Found:
    calls = decisions.index.all(cst.Call)
    helpers = [call for call in calls if _is_seed_helper(decisions.index.path(call.func))]
    seeded = any(use.path == (names.OURS, "manual_seed") for use in decisions.index.uses_in())
    for node in [] if seeded else [*(use.name for use in decisions.lone_seeds), *helpers]:
        yield node, f"This seeds torch, but not the data. Call {names.OURS}.manual_seed with the same seed."
    for use in decisions.ported if has_model else ():
        if names.is_seeding(use.path) and not decisions.roles.in_data(use.name):
            yield use.name, "This now seeds the data alone. If the model relied on it, seed torch as well."


def _is_seed_helper(path: names.Dotted) -> bool:
    libraries = ("accelerate", "lightning", "pytorch_lightning", "timm", "transformers")
    return path[0] in libraries and path[-1] in ("random_seed", "seed_everything", "set_seed")


def _is_loader(index: Index, node: Any, depth: int = 3) -> bool:
    """It sees through `enumerate`, `tqdm`, `iter` and variables."""
    if isinstance(node, cst.Call):
        wraps = last_name(node.func) not in ("len", "range") and node.args
        return index.path(node.func)[-1] == "DataLoader" or bool(
            wraps and _is_loader(index, node.args[0].value, depth)
        )
    values = index.values(node) if isinstance(node, cst.Name) and depth else ()
    return bool(_LOADER.search(last_name(node))) or any(_is_loader(index, each, depth - 1) for each in values)


def _batches(decisions: Decisions) -> Found:
    index = decisions.index
    takers = [(loop, loop.target, loop.iter) for loop in index.all(cst.For | cst.CompFor)]
    for assign in index.all(cst.Assign):
        if isinstance(assign.value, cst.Call) and dotted(assign.value.func) == ("next",):
            takers.append((assign, assign.targets[0].target, assign.value))
    for node, target, source in takers:
        if not _is_loader(index, source):
            continue
        if decisions.mixed or (decisions.kept and not decisions.all_data):
            yield (
                node,
                "A loader's batches are now jax.Arrays, with int32 labels. For a torch model, convert each "
                "with torch.from_dlpack(x), and call .long() on the labels.",
            )
            continue
        taken = {name.value for name in index.all(cst.Name, target)}
        reach = node if isinstance(node, cst.For) else index.parents[index.parents[node]]
        for call in index.all(cst.Call, index.parents[node] if isinstance(node, cst.CompFor) else reach):
            *owner, method = dotted(call.func) or ("",)
            lacks = hasattr(Tensor, method) and (method in _FALSE_FRIENDS or not hasattr(jax.Array, method))
            if lacks and len(owner) == 1 and owner[0] in taken:
                fix = _IN_JAX.get(method, f"{names.OURS}.as_tensor(x).{method}(...)")
                yield call, f"A loader's batches are now jax.Arrays. For x.{method}(...), write {fix}."


def _handed_to_torch(decisions: Decisions) -> Found:
    index, kept = decisions.index, {use.whole for use in decisions.kept}
    for call in index.all(cst.Call) if decisions.mixed else ():
        if decisions.roles.in_data(call) or decisions.roles.in_model(call):
            continue
        if call.func in kept and index.path(call.func)[-1] not in ("as_tensor", "tensor"):
            suspects = [name for name in index.all(cst.Name, call) if not _is_counted(index, name)]
        else:
            suspects = [call.func] if isinstance(call.func, cst.Name) else []
        for name in suspects:
            makers = [index.path(each.func) for each in index.values(name) if isinstance(each, cst.Call)]
            if name in index.loads and any(
                names.is_data(path) and path[-1] != "DataLoader" for path in makers
            ):
                yield (
                    call,
                    f"{name.value} now gives this package's Tensors. Before torch gets one, convert it with "
                    f"{_TO_TORCH}.",
                )


def _is_counted(index: Index, name: cst.Name) -> bool:
    return any(isinstance(node, cst.Call) and dotted(node.func) == ("len",) for node in index.around(name))
