"""Finds the notes for one file: what its port leaves for a person to do or to look at."""

import os
import re
from pathlib import Path

import libcst as cst

from datarax_compat._migrate import libraries, names
from datarax_compat._migrate.batches import is_loader
from datarax_compat._migrate.decisions import Decisions
from datarax_compat._migrate.findings import Finding, Found
from datarax_compat._migrate.index import Index, Node, last_name
from datarax_compat._migrate.torch_boundaries import TO_TORCH, handed_to_torch

_BY_STRING = re.compile(r"(torchvision|torch\.utils\.data)(\.\w+)*")


def notes_on(decisions: Decisions) -> Found:
    yield from _missing(decisions)
    yield from _left_on_torch(decisions)
    yield from _by_string(decisions.index)
    yield from _other_libraries(decisions)
    if decisions.project.has_data:
        for notes in (_seeds, _not_given, _not_sharded, torch_formats, handed_to_torch):
            yield from notes(decisions)


def _missing(decisions: Decisions) -> Found:
    roles, index, project = decisions.roles, decisions.index, decisions.project
    # With no torch model, whatever is left is all that stands between the file and dropping torch.
    tell_all = project.uses_jax and not project.has_model
    tell_all = tell_all and (roles.imports_data or roles.keeps_data_on_torch)
    for use in decisions.kept:
        name = ".".join(use.path)
        if decisions.with_models.intersection(index.around(use.name)):
            continue
        if names.is_timms_mixup(use.path) or libraries.own_loader(use.path):
            continue
        if option := decisions.refused_option(use):
            yield Finding(use.name, f"{name} stays, as its counterpart doesn't take {option}.", name)
        elif not names.exists(use.path):
            if names.is_data(use.path) or roles.in_data(use.name) or tell_all:
                yield Finding(
                    use.name, f"{name} has no counterpart, so it stays. {names.advice(use.path)}", name
                )
        elif names.is_data(use.path) and any(map(roles.is_module, index.around(use.name))):
            yield Finding(
                use.name,
                f"{name} stays, as it is inside a model. If a loader uses it, port it by hand.",
                name,
            )
        elif names.is_data(use.path):
            statements = (node for node in index.around(use.name) if isinstance(node, cst.BaseSmallStatement))
            user = next(
                (roles.model[node] for node in index.around(use.name) if node in roles.model), roles.path
            )
            yield Finding(
                next(statements, use.name),
                f"This is not ported, since model code in {user} uses it. If a loader does too, give the "
                "loader a copy of its own, and run again.",
            )
    for binding in decisions.theirs:
        for each in () if binding.uses else binding.imports:
            name = ".".join(each.path)
            if each.alias in decisions.moved or each.path[0] not in names.THEIRS:
                continue
            if names.is_data(each.path) and not names.exists(each.path):
                yield Finding(
                    each.alias,
                    f"{name} has no counterpart, so it stays. If nothing uses it, delete it.",
                    name,
                )
            elif binding.name == "*" and roles.imports_data:
                yield Finding(
                    each.alias,
                    f"Can't tell what `from {name} import *` is for. Import each name, and run again.",
                    name,
                )


def _left_on_torch(decisions: Decisions) -> Found:
    roles, index = decisions.roles, decisions.index
    # torch's answer to a question about the rank suits data code as well as ours does.
    kept = (use for use in decisions.kept if not names.is_rank_query(use.path))
    holders = {node for use in kept for node in index.around(use.name)}
    for node in index.all(cst.FunctionDef | cst.ClassDef):
        name = node.name.value
        if node not in holders:
            continue
        if node in decisions.with_models:
            yield Finding(
                node.name,
                f"{name} may run a torch model, as it has layers or no_grad, so its tensors stay torch's. If "
                "it runs none, take those out and run again.",
                name,
            )
        elif node in roles.shared:
            if roles.holds_layers(node):
                fix = f"it has layers. Give it {TO_TORCH} in place of each Tensor x."
            else:
                fix = "a model does too. Give the data code a copy of its own, and run again."
            yield Finding(node.name, f"Data code uses {name}, which stays on torch because {fix}", name)
        elif _may_be_a_transform(decisions, node):
            yield Finding(
                node.name,
                f"Can't tell whether {name} is a transform, so it stays on torch. If it is one, write "
                f"{names.OURS} for torch in it.",
                name,
            )


def _may_be_a_transform(decisions: Decisions, node: cst.FunctionDef | cst.ClassDef) -> bool:
    roles, index = decisions.roles, decisions.index
    if not roles.imports_data or roles.in_data(node) or roles.holds_layers(node):
        return False
    if roles.is_module(node):
        return not any(name.value == node.name.value for name in index.all(cst.Name) if name in index.loads)
    return "__call__" in roles.methods(node) and not roles.in_model(node)


def _other_libraries(decisions: Decisions) -> Found:
    roles = decisions.roles
    for use in decisions.index.uses_in():
        name, library = ".".join(use.path), use.path[0]
        if library in decisions.project.modules:
            continue
        if (fix := libraries.own_loader(use.path)) and decisions.index.is_called(use.whole):
            yield Finding(
                use.name, f"{name} makes a loader of its own, which needs torch and isn't ported. {fix}", name
            )
        elif library not in names.THEIRS and (
            libraries.is_for_data(use.path)
            or (
                libraries.needs_torch(use.path)
                and not libraries.is_model(use.path)
                and roles.in_data(use.name)
            )
        ):
            yield Finding(
                use.name,
                f"Data code uses {library}, which imports torch. Its transforms work in this package's "
                f"loader, but aren't compiled. To do without torch, use {names.OURS}.transforms.",
            )


def _not_sharded(decisions: Decisions) -> Found:
    index = decisions.index
    for call in index.all(cst.Call):
        method, owner = last_name(call.func), last_name(getattr(call.func, "value", None))
        library = libraries.shards_loaders(method, owner, decisions.roles.imported)
        if library and any(is_loader(index, arg.value) for arg in call.args):
            yield Finding(
                call,
                f"{library}'s {method} splits only torch's loaders among processes, so with this one each "
                "would read all of the data. Give the loader a DistributedSampler, call its set_epoch in "
                "each epoch, and move each batch to the device yourself.",
            )


def torch_formats(decisions: Decisions) -> Found:
    """Arguments that ask Hugging Face or WebDataset for torch's tensors."""
    index = decisions.index
    for call in index.all(cst.Call):
        for arg in call.args:
            text = arg.value.raw_value if isinstance(arg.value, cst.SimpleString) else ""
            method = last_name(call.func)
            if method in ("set_format", "with_format") and text in ("torch", "pt", "pytorch"):
                other = "numpy"
            elif method == "decode" and text.startswith("torch"):
                other = "pil"
            elif last_name(arg.keyword) == "return_tensors" and text == "pt" and _in_loader(decisions, call):
                other = "np"
            else:
                continue
            yield Finding(
                arg,
                f'"{text}" has the library make torch\'s tensors. To do without torch, ask for "{other}".',
            )


def _in_loader(decisions: Decisions, node: Node) -> bool:
    return decisions.roles.in_data(node) and decisions.roles.runs_in_data(node)


def _not_given(decisions: Decisions) -> Found:
    """The user's own modules that data code needs, but that are not among the files."""
    roles, told = decisions.roles, set()
    uses = [use for node in roles.reached - roles.shared for use in roles.index.uses_in(node)]
    for use in sorted(uses, key=lambda use: roles.index.line(use.name)):
        parts = [part for part in use.path if part != "."]
        stems = [roles.path.parent.joinpath(*parts[:end]) for end in range(len(parts), 0, -1)]
        files = (file for stem in stems for file in (Path(f"{stem}.py"), stem / "__init__.py"))
        file = next(filter(os.path.isfile, files), None)
        if file and file not in told and file.resolve() not in decisions.project.files:
            told.add(file)
            if os.access(file, os.R_OK) and re.search(rb"(import|from) torch", file.read_bytes()):
                yield Finding(
                    use.name, f"Data code uses {file}, which imports torch. Run migrate on their folder."
                )


def _by_string(index: Index) -> Found:
    for string in index.all(cst.SimpleString):
        if _BY_STRING.fullmatch(text := string.raw_value) and names.is_data(path := tuple(text.split("."))):
            yield Finding(
                string, f"A string names {text}. If it is imported by that, write {names.ported(path)}."
            )


def _seeds(decisions: Decisions) -> Found:
    calls = decisions.index.all(cst.Call)
    helpers = [call for call in calls if libraries.is_seeding(decisions.index.path(call.func))]
    seeded = any(use.path == (names.OURS, "manual_seed") for use in decisions.index.uses_in())
    for node in [] if seeded else [*(use.name for use in decisions.lone_seeds), *helpers]:
        yield Finding(
            node,
            f"This seeds the data only by way of torch. Give {names.OURS}.manual_seed the seed too.",
        )
