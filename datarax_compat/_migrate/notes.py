"""Finds the notes: what a port leaves for a person to do or to look at."""

import os
import re
from collections.abc import Collection
from pathlib import Path

import libcst as cst

from datarax_compat._migrate import libraries, names
from datarax_compat._migrate.batches import notes_on_batches
from datarax_compat._migrate.decisions import Decisions
from datarax_compat._migrate.findings import Finding, Found
from datarax_compat._migrate.index import Definition, Use, last_name
from datarax_compat._migrate.marks import KEEP, MOVE, comment

_BY_STRING = re.compile(r"(torchvision|torch\.utils\.data)(\.\w+)*")
_TO_MOVE = f"mark its line with `{comment(MOVE)}`"
_EITHER = f"If it is data code, {_TO_MOVE}, and if not with `{comment(KEEP)}`."


def notes_on(decisions: Decisions, given: Collection[Path]) -> Found:
    """`given` has the resolved path of each file, whether or not it could be parsed."""
    for notes in (_kept, _kept_imports, _left_on_torch, _by_string, _other_libraries):
        # The user has settled why marked code stays, but it may still be handed a batch.
        yield from (each for each in notes(decisions) if decisions.roles.mark(each.node) != KEEP)
    if decisions.roles.importing_data:
        yield from _not_given(decisions, given)
        for notes in (_seeds, _untraced_loaders, torch_formats, notes_on_batches):
            yield from notes(decisions)


def _kept(decisions: Decisions) -> Found:
    roles, index = decisions.roles, decisions.index
    # With no torch model, whatever is left is all that stands between the data code and dropping torch.
    in_the_way = roles.importing_data | {
        used for user, used in roles.unportable if user in roles.importing_data
    }
    tell_all = in_the_way if roles.uses_jax and not decisions.with_model else ()
    for node, use in decisions.kept.items():
        name, around = ".".join(use.path), list(index.around(node))
        is_told_elsewhere = decisions.running_models.intersection(around) or libraries.own_loader(use.path)
        if is_told_elsewhere or names.is_timms_mixup(use.path):
            continue
        if option := decisions.refused_option(use):
            yield Finding(node, f"{name} stays, as its counterpart doesn't take {option}.", name)
        elif not names.exists(use.path):
            if names.is_data(use.path) or roles.in_data(node) or around[-1] in tell_all:
                yield Finding(node, f"{name} has no counterpart, so it stays. {names.advice(use.path)}", name)
        elif not names.is_data(use.path) or roles.shared.intersection(around):
            continue
        elif any(map(roles.is_module, around)):
            yield Finding(node, f"{name} stays, as it is inside a model. {_EITHER}", name)
        else:
            user = next((roles.model[each] for each in around if each in roles.model), node)
            yield Finding(
                index.holder(cst.BaseSmallStatement, node) or node,
                f"This is not ported, since model code in {index.files[index.module(user)]} uses it. If a "
                f"loader does too, give the loader a copy of its own. If no model does, {_TO_MOVE}.",
            )


def _kept_imports(decisions: Decisions) -> Found:
    for binding in decisions.theirs:
        has_moved = any(each.alias in decisions.moved for each in binding.imports)
        for each in binding.imports:
            name = ".".join(each.path)
            if each.alias in decisions.moved or each.path[0] not in names.THEIRS:
                continue
            if has_moved and each.path == each.bound:
                fix = "Its other import has moved, so delete this branch."
                yield Finding(each.alias, f"{name} has no counterpart, so it stays. {fix}", name)
            elif names.is_data(each.path) and not (binding.uses or names.exists(each.path)):
                fix = "If nothing uses it, delete it."
                yield Finding(each.alias, f"{name} has no counterpart, so it stays. {fix}", name)
            elif binding.name == "*" and decisions.index.module(each.alias) in decisions.roles.importing_data:
                yield Finding(each.alias, f"Can't tell what `from {name} import *` is for. {_EITHER}", name)


def _left_on_torch(decisions: Decisions) -> Found:
    roles, index = decisions.roles, decisions.index
    # torch's answer to a question about the rank suits data code as well as ours does.
    kept = (node for node, use in decisions.kept.items() if not names.is_rank_query(use.path))
    for node in {each for use in kept for each in index.around(use) if isinstance(each, Definition)}:
        name = node.name.value
        if roles.shared.intersection(index.around(index.parents[node])):
            continue
        if node in decisions.running_models:
            text = f"{name} may run a torch model, as it has layers or no_grad, so its tensors stay torch's."
            yield Finding(node.name, f"{text} If it runs none, {_TO_MOVE}.", name)
        elif node in roles.shared:
            fix = f"a model does too. Give the data code a copy of its own. If none does, {_TO_MOVE}."
            fix = "it has layers." if roles.holds_layers(node) else fix
            yield Finding(node.name, f"Data code uses {name}, which stays on torch because {fix}", name)
        elif _may_be_a_transform(decisions, node):
            text = f"Can't tell whether {name} is a transform, so it stays on torch."
            yield Finding(node.name, f"{text} {_EITHER}", name)


def _may_be_a_transform(decisions: Decisions, node: Definition) -> bool:
    roles, index, module = decisions.roles, decisions.index, decisions.index.module(node)
    if module not in roles.importing_data or roles.in_data(node) or roles.holds_layers(node):
        return False
    if roles.is_module(node):
        return all(
            name.value != node.name.value for name in index.all(cst.Name, module) if name in index.loads
        )
    return "__call__" in decisions.symbols.methods(node) and not roles.in_model(node)


def _other_libraries(decisions: Decisions) -> Found:
    index = decisions.index
    for use in index.uses_in():
        name, library = ".".join(use.path), use.path[0]
        if decisions.symbols.modules.find(index.module(use.name), (library,)):
            continue
        is_step = libraries.needs_torch(use.path) and not libraries.is_model(use.path)
        if (fix := libraries.own_loader(use.path)) and index.is_called(use.whole):
            yield Finding(
                use.name, f"{name} makes a loader of its own, which needs torch and isn't ported. {fix}", name
            )
        elif library not in names.THEIRS and (
            libraries.is_for_data(use.path) or (is_step and decisions.roles.in_data(use.name))
        ):
            yield Finding(
                use.name,
                f"Data code uses {library}, which imports torch. Its transforms work in this package's "
                f"loader, but aren't compiled. To do without torch, use {names.OURS}.transforms.",
            )


def _untraced_loaders(decisions: Decisions) -> Found:
    for node in decisions.loaders.untraced:
        yield Finding(
            node, 'Can\'t tell where this loader is made. For a torch model, give it return_tensors="pt".'
        )


def torch_formats(decisions: Decisions) -> Found:
    """Arguments that ask Hugging Face or WebDataset for torch's tensors."""
    roles = decisions.roles
    for call in decisions.index.all(cst.Call):
        for arg in call.args:
            text = arg.value.raw_value if isinstance(arg.value, cst.SimpleString) else ""
            method = last_name(call.func)
            if method in ("set_format", "with_format") and text in ("torch", "pt", "pytorch"):
                other = "numpy"
            elif method == "decode" and text.startswith("torch"):
                other = "pil"
            elif last_name(arg.keyword) == "return_tensors" and text == "pt" and roles.runs_in_data(call):
                if arg in decisions.loaders.chosen:
                    continue
                other = "np"
            else:
                continue
            yield Finding(
                arg,
                f'"{text}" has the library make torch\'s tensors. To do without torch, ask for "{other}".',
            )


def _not_given(decisions: Decisions, given: Collection[Path]) -> Found:
    """The user's own modules that data code needs, but that are not among the files."""
    roles, index = decisions.roles, decisions.index
    needed = roles.reached - roles.shared
    first: dict[Path, Use] = {}
    for use in index.uses_in():
        if needed.isdisjoint(index.around(use.name)):
            continue
        parts = [part for part in use.path if not part.startswith(".")]
        folder = index.files[index.module(use.name)].parent
        stems = [folder.joinpath(*parts[:end]) for end in range(len(parts), 0, -1)]
        files = (file for stem in stems for file in (Path(f"{stem}.py"), stem / "__init__.py"))
        if (file := next(filter(os.path.isfile, files), None)) and file.resolve() not in given:
            first.setdefault(file, use)
    for file, use in first.items():
        if os.access(file, os.R_OK) and re.search(rb"(import|from) torch", file.read_bytes()):
            yield Finding(
                use.name, f"Data code uses {file}, which imports torch. Run migrate on their folder."
            )


def _by_string(decisions: Decisions) -> Found:
    for string in decisions.index.all(cst.SimpleString):
        if _BY_STRING.fullmatch(text := string.raw_value) and names.is_data(path := tuple(text.split("."))):
            yield Finding(
                string, f"A string names {text}. If it is imported by that, write {names.ported(path)}."
            )


def _seeds(decisions: Decisions) -> Found:
    index = decisions.index
    helpers = [call for call in index.all(cst.Call) if libraries.is_seeding(index.path(call.func))]
    for node in [*(use.name for use in decisions.lone_seeds), *helpers]:
        if (names.OURS, "manual_seed") not in index.paths_in(index.module(node)):
            yield Finding(
                node, f"This seeds the data only by way of torch. Give {names.OURS}.manual_seed the seed too."
            )
