"""Following data code and model code from name to name, across the files of a project."""

from collections.abc import Iterator
from pathlib import Path

import libcst as cst

from datarax_compat._migrate import names
from datarax_compat._migrate.index import Definition, Node, Use, dotted, parameters
from datarax_compat._migrate.roles import Roles

Located = tuple[Roles, Node]
Reached = dict[Node, Roles]
Used = tuple[Path, Located]
"""Something that model code uses, after the file of that code."""


def assign_roles(project: list[Roles]) -> None:
    """Fill in every file's `data`, `model`, `reached`, `shared`, and which files call torch code."""
    starts = {node: roles for roles in project for node in roles.starts()}
    for node, roles in _reached_by_data(starts, project).items():
        roles.reached.add(node)
        if not isinstance(node, Definition):
            # A variable may be the model's too, and this package takes torch's tensors and generators.
            roles.data.update(roles.index.all(cst.Lambda, node))
            if node in starts:
                roles.data.add(node)
        elif node in starts or not roles.holds_layers(node):
            roles.data.add(node)
            roles.model.pop(node, None)
        else:
            roles.shared.add(node)
    for roles in project:
        uses = (use for use in roles.index.uses_in() if not roles.in_data(use.name))
        for other, node in {found for use in uses for found in _in_other_files(roles, use, project)}:
            if node not in other.data and other.uses_unportable(node):
                roles.calls_torch_code = True
                other.keeps_data_on_torch |= roles.imports_data
    called, transforms = _called_beside_a_model(project)
    modules = [(roles.path, (roles, node)) for roles in project for node in roles.model]
    for node, (roles, user) in _reached_by_models(modules + transforms, project).items():
        roles.model.setdefault(node, user)
        called[node] = roles
    for node, roles in called.items():
        if isinstance(node, Definition) and node in roles.data:
            roles.data.remove(node)
            roles.shared.add(node)


def targets(roles: Roles, name: cst.Name, project: list[Roles]) -> Iterator[Located]:
    """The definitions and the values that a name may stand for. `self.step` is a method or an attribute."""
    index = roles.index
    if name in index.uses:
        yield from _in_other_files(roles, index.uses[name], project)
    elif name in index.loads:
        yield from ((roles, value) for value in index.values(name))
        if name.value == "self" and isinstance(attribute := index.parents[name], cst.Attribute):
            owner = next((each for each in index.around(name) if isinstance(each, cst.ClassDef)), None)
            for method in index.all(cst.FunctionDef, owner) if owner else ():
                if method.name.value == attribute.attr.value:
                    yield roles, method
            for assign in index.all(cst.Assign, owner) if owner else ():
                if any(dotted(each.target) == ("self", attribute.attr.value) for each in assign.targets):
                    yield roles, assign.value


def callees(roles: Roles, call: cst.Call, project: list[Roles]) -> list[Located]:
    """What `targets` finds for the thing that is called. A method of a variable is out of sight."""
    func = call.func
    if func in roles.index.uses:
        func = roles.index.uses[func].name
    elif isinstance(func, cst.Attribute) and getattr(func.value, "value", None) == "self":
        func = func.value
    return list(targets(roles, func, project)) if isinstance(func, cst.Name) else []


def _in_other_files(roles: Roles, use: Use, project: list[Roles]) -> list[Located]:
    """The definitions that an imported name may stand for.

    They are those in a module of the name that it is imported from. If there are none, any file under a
    package of that name will do, which sees through re-exports.
    """
    if use.path not in roles.resolved:
        exact: list[Located] = []
        reexported: list[Located] = []
        for other in () if use.path[0] in (*names.THEIRS, names.OURS) else project:
            for end, name in enumerate(use.path[1:], 1):
                if name in other.definitions and set(use.path[:end]) <= other.path_parts:
                    found = exact if use.path[end - 1] == other.module_name else reexported
                    found.append((other, other.definitions[name]))
        roles.resolved[use.path] = exact or reexported
    return roles.resolved[use.path]


def _named_by(roles: Roles, node: Node, project: list[Roles]) -> Iterator[Located]:
    for name in roles.index.all(cst.Name, node):
        yield from targets(roles, name, project)


def _given_by(roles: Roles, node: Node, project: list[Roles]) -> Iterator[Located]:
    """What an expression hands over. A function that it calls is not handed over, but its result is."""
    if isinstance(node, cst.Lambda):
        yield from _named_by(roles, node, project)
    elif isinstance(node, cst.Name):
        yield from targets(roles, node, project)
    elif isinstance(node, cst.Call):
        found = callees(roles, node, project)
        if any(isinstance(each, cst.FunctionDef) and other.may_run_a_model(each) for other, each in found):
            return
        for other, each in found:
            if isinstance(each, cst.ClassDef):
                yield other, each
            elif isinstance(each, cst.FunctionDef):
                yield from ((other, result) for result in other.index.all(cst.Return, each))
        owner = node.func.value if isinstance(node.func, cst.Attribute) else node.func
        for part in (owner, *node.args) if isinstance(owner, cst.Call | cst.Subscript) else node.args:
            yield from _given_by(roles, part, project)
    else:
        for child in node.children:
            yield from _given_by(roles, child, project)


def _reached_by_data(starts: Reached, project: list[Roles]) -> Reached:
    reached: Reached = {}
    waiting = [(roles, node) for node, roles in starts.items()]
    while waiting:
        roles, node = waiting.pop()
        if node not in reached:
            reached[node] = roles
            if node in starts or not roles.holds_layers(node):
                waiting += (_named_by if isinstance(node, Definition) else _given_by)(roles, node, project)
    return reached


def _reached_by_models(starts: list[Used], project: list[Roles]) -> dict[Node, tuple[Roles, Path]]:
    """All that the starts name, at any depth, short of what loads data. Each comes with its first user.

    A model is often sized by its dataset's classes, which makes none of that dataset's transforms its own.
    """
    reached, seen = {}, set()
    waiting = starts[::-1]
    while waiting:
        user, (roles, node) = waiting.pop()
        if node in seen:
            continue
        seen.add(node)
        named = list(_named_by(roles, node, project))
        if node in roles.model or not (_loads_data(roles, node, named) or _parses_arguments(roles, node)):
            reached[node] = roles, user
            waiting += ((user, each) for each in named)
    return reached


def _loads_data(roles: Roles, node: Node, named: list[Located]) -> bool:
    return (
        any(other.is_data_class(each) for other, each in [(roles, node), *named])
        or any(names.is_loading(use.path) for use in roles.index.uses_in(node))
        or not roles.data.isdisjoint(roles.index.all(cst.Arg, node))
    )


def _parses_arguments(roles: Roles, node: Node) -> bool:
    """A model is made from the command line's settings, but nothing that only lists their choices is its."""
    return any(use.path == ("argparse", "ArgumentParser") for use in roles.index.uses_in(node)) and not (
        roles.holds_layers(node)
    )


def _called_beside_a_model(project: list[Roles]) -> tuple[Reached, list[Used]]:
    """What files with a model call outside of a loader: functions, and transforms with the caller's file."""
    functions: Reached = {}
    transforms: list[Used] = []
    waiting: list[Located] = [(roles, roles.index.module) for roles in project if roles.has_model()]
    while waiting:
        roles, node = waiting.pop()
        if node in functions:
            continue
        functions[node] = roles
        for call in roles.index.all(cst.Call, node):
            if roles.runs_in_data(call, node):
                continue
            found = callees(roles, call, project)
            waiting += [(other, each) for other, each in found if _runs_at_once(other, each)]
            transforms += ((roles.path, each) for each in _applied_by(roles, call, found))
    return functions, transforms


def _applied_by(roles: Roles, call: cst.Call, found: list[Located]) -> Iterator[Located]:
    """The expressions that a call applies to its arguments, or makes a part of a model."""
    index, path = roles.index, roles.index.path(call.func)
    yield from ((other, each) for other, each in found if not isinstance(each, Definition))
    if names.is_image_function(path):
        yield roles, call
    elif isinstance(call.func, cst.Call) and names.is_transform(index.path(call.func.func)):
        yield roles, call.func
    is_layer = names.is_under(path, "nn") and call not in roles.data and roles.holds_layers(call)
    if is_layer or any(each in other.model for other, each in found):
        yield from ((roles, arg.value) for arg in call.args)
    for other, function in found:
        if isinstance(function, cst.FunctionDef):
            calls = (
                each for each in other.index.all(cst.Call, function) if not other.runs_in_data(each, function)
            )
            called = {dotted(each.func) for each in calls}
            for at, arg in enumerate(call.args):
                given = [arg.keyword.value] if arg.keyword else parameters(function)[at : at + 1]
                if given and tuple(given) in called:
                    yield roles, arg.value


def _runs_at_once(roles: Roles, node: Node) -> bool:
    """Whether a call runs it there and then, and doesn't only make a transform or a dataset for later."""
    if not isinstance(node, cst.ClassDef):
        return isinstance(node, cst.FunctionDef)
    return not (
        roles.is_data_class(node) or roles.methods(node) & {"__call__", "forward", "__getitem__", "__iter__"}
    )
