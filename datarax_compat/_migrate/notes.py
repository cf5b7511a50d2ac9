"""Finds the notes: what a port leaves for a person to do or to look at."""

import os
import re
from collections.abc import Collection
from pathlib import Path

import libcst as cst

from datarax_compat._migrate import libraries, names
from datarax_compat._migrate.decisions import Decisions
from datarax_compat._migrate.findings import Finding, Found
from datarax_compat._migrate.index import Definition, last_name
from datarax_compat._migrate.loaders import Loaders
from datarax_compat._migrate.marks import KEEP, MOVE, comment

_BY_STRING = re.compile(r"(torchvision|torch\.utils\.data)(\.\w+)*")
_TORCH_FORMAT = re.compile("torch.*|pt|pytorch")
_OTHER_FORMATS = {"set_format": "numpy", "with_format": "numpy", "decode": "pil"}
_TO_MOVE = f"mark its line with `{comment(MOVE)}`"
_EITHER = f"If it is data code, {_TO_MOVE}, and if not with `{comment(KEEP)}`."


def notes_on(decisions: Decisions, loaders: Loaders, given: Collection[Path]) -> Found:
    """`given` has the resolved path of each file, whether or not it could be parsed."""
    for notes in (_kept, _kept_imports, _left_on_torch, _by_string, _own_loaders):
        # The user has settled why marked code stays, but it may still be handed a batch.
        yield from (each for each in notes(decisions) if decisions.roles.mark(each.node) != KEEP)
    if decisions.roles.importing_data:
        yield from (*_not_given(decisions, given), *torch_formats(decisions, loaders), *loaders.notes)


def _kept(decisions: Decisions) -> Found:
    roles, index = decisions.roles, decisions.index
    # With no torch model, whatever is left is all that stands between the data code and dropping torch.
    is_all_jax = roles.uses_jax and not decisions.with_model
    tell_all = decisions.symbols.modules.beside(roles.importing_data if is_all_jax else ())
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
        kept = [each for each in binding.imports if each.alias not in decisions.moved]
        for alias, path, bound in (each for each in kept if each.path[0] in names.THEIRS):
            name, is_branch = ".".join(path), len(kept) < len(binding.imports) and path == bound
            if is_branch or (names.is_data(path) and not (binding.uses or names.exists(path))):
                fix = "Its other import has moved" if is_branch else "Nothing here uses it"
                yield Finding(alias, f"{name} has no counterpart, so it stays. {fix}, so delete it.", name)
            elif binding.name == "*" and decisions.index.module(alias) in decisions.roles.importing_data:
                yield Finding(alias, f"Can't tell what `from {name} import *` is for. {_EITHER}", name)


def _left_on_torch(decisions: Decisions) -> Found:
    roles, index = decisions.roles, decisions.index
    # torch's answer to a question about the rank suits data code as well as ours does.
    kept = (node for node, use in decisions.kept.items() if not names.is_under(use.path, "distributed"))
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


def _own_loaders(decisions: Decisions) -> Found:
    index, find = decisions.index, decisions.symbols.modules.find
    for call in index.all(cst.Call):
        path = index.path(call.func)
        if (fix := libraries.own_loader(path)) and not find(index.module(call), path[:1]):
            text = f"{'.'.join(path)} makes a loader of its own, which needs torch and isn't ported. {fix}"
            yield Finding(call, text, ".".join(path))


def torch_formats(decisions: Decisions, loaders: Loaders) -> Found:
    """Arguments that ask Hugging Face or WebDataset for torch's tensors."""
    for call in set(decisions.index.all(cst.Call)) - loaders.makers:
        for arg in call.args:
            text, other = getattr(arg.value, "raw_value", ""), _OTHER_FORMATS.get(last_name(call.func))
            if last_name(arg.keyword) == "return_tensors" and decisions.roles.runs_in_data(call):
                other = "np"
            if other and _TORCH_FORMAT.fullmatch(text):
                fix = f'To do without torch, ask for "{other}".'
                yield Finding(arg, f'"{text}" has the library make torch\'s tensors. {fix}')


def _not_given(decisions: Decisions, given: Collection[Path]) -> Found:
    """The user's own modules that data code needs, but that are not among the files."""
    index, needed = decisions.index, decisions.roles.reached - decisions.roles.shared
    for use in (use for use in index.uses_in() if needed.intersection(index.around(use.name))):
        parts = [part for part in use.path if not part.startswith(".")]
        folder = index.files[index.module(use.name)].parent
        stems = [folder.joinpath(*parts[:end]) for end in range(len(parts), 0, -1)]
        files = (file for stem in stems for file in (Path(f"{stem}.py"), stem / "__init__.py"))
        file = next((each for each in files if os.access(each, os.R_OK)), None)
        if file and file.resolve() not in given and re.search(rb"(import|from) torch", file.read_bytes()):
            yield Finding(use.name, f"Data code uses {file}, which imports torch. Run migrate on its folder.")


def _by_string(decisions: Decisions) -> Found:
    for string in decisions.index.all(cst.SimpleString):
        if _BY_STRING.fullmatch(text := string.raw_value) and names.is_data(path := tuple(text.split("."))):
            yield Finding(
                string, f"A string names {text}. If it is imported by that, write {names.ported(path)}."
            )
