"""What a file's port leaves for a person to do or to look at."""

import os
import re
from pathlib import Path

import libcst as cst

from datarax_compat._migrate import names
from datarax_compat._migrate.decisions import Decisions
from datarax_compat._migrate.index import Index
from datarax_compat._migrate.torch_boundaries import TO_TORCH, Found, batches, handed_to_torch

_BY_STRING = re.compile(r"(torchvision|torch\.utils\.data)(\.\w+)*")


def notes_on(decisions: Decisions) -> list[tuple[int, str]]:
    """Each note with its line."""
    found = [*_missing(decisions), *_left_on_torch(decisions), *_by_string(decisions.index)]
    if decisions.project.has_data:
        found += [
            *_seeds(decisions),
            *_not_given(decisions),
            *batches(decisions),
            *handed_to_torch(decisions),
        ]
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
            fix = f"it has layers. Give it {TO_TORCH} in place of each Tensor x."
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
    for use in decisions.ported:
        base = index.parents[use.whole]
        if use.path[-1] == "Module" and isinstance(base, cst.Arg) and not roles.in_data(base):
            yield base, "This module is taken for a transform. If it is a loss or a layer, keep it on torch."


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
                yield use.name, f"Data code uses {file}, which imports torch. Run migrate on their folder."


def _by_string(index: Index) -> Found:
    for string in index.all(cst.SimpleString):
        if _BY_STRING.fullmatch(text := string.raw_value) and names.is_data(path := tuple(text.split("."))):
            yield string, f"A string names {text}. If it is imported by that, write {names.ported(path)}."


def _seeds(decisions: Decisions) -> Found:
    calls = decisions.index.all(cst.Call)
    helpers = [call for call in calls if _is_seed_helper(decisions.index.path(call.func))]
    seeded = any(use.path == (names.OURS, "manual_seed") for use in decisions.index.uses_in())
    for node in [] if seeded else [*(use.name for use in decisions.lone_seeds), *helpers]:
        yield node, f"This seeds torch, but not the data. Call {names.OURS}.manual_seed with the same seed."


def _is_seed_helper(path: names.Dotted) -> bool:
    libraries = ("accelerate", "lightning", "pytorch_lightning", "timm", "transformers")
    return path[0] in libraries and path[-1] in ("random_seed", "seed_everything", "set_seed")
