"""Notes on the places where values from ported data code reach code that stays on torch."""

import libcst as cst

from datarax_compat._migrate import names
from datarax_compat._migrate.decisions import Decisions
from datarax_compat._migrate.findings import Finding, Found
from datarax_compat._migrate.index import Index, Node, last_name

TO_TORCH = "torch.from_numpy(x.numpy())"


def handed_to_torch(decisions: Decisions) -> Found:
    index, roles, kept, ported = decisions.index, decisions.roles, decisions.kept, decisions.ported
    for call in (call for module in decisions.mixed for call in index.all(cst.Call, module)):
        if roles.in_data(call) or roles.in_model(call) or _is_inside(index, call, "from_numpy"):
            continue
        if call.func in kept:
            suspects = [name for name in index.all(cst.Name, call) if not _is_inside(index, name, "len")]
        else:
            suspects = [call.func] if isinstance(call.func, cst.Name) else []
        for name in filter(index.loads.__contains__, suspects):
            makers: list[Node] = [each.func for each in index.values(name) if isinstance(each, cst.Call)]
            if call.func in kept and name in index.uses:
                makers.append(index.uses[name].whole)
            paths = [index.path(maker) for maker in makers if maker in ported]
            if any(map(_gives_tensors, paths)):
                yield Finding(
                    call,
                    f"{name.value} now gives this package's Tensors. Before torch gets one, convert it with "
                    f"{TO_TORCH}.",
                    name.value,
                )


def _gives_tensors(path: names.Dotted) -> bool:
    if names.is_transform(path) and names.is_image_function(path):
        # The others give what they are given, which may be a PIL image.
        return path[-1].endswith("to_tensor")
    return names.is_data(path) and not path[-1].endswith(("DataLoader", "Sampler"))


def _is_inside(index: Index, node: Node, *functions: str) -> bool:
    return any(
        isinstance(each, cst.Call) and last_name(each.func) in functions for each in index.around(node)
    )
