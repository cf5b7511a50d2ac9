"""docs/compatibility.md, from what the code does when it is asked."""

from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any

from datarax_compat import datasets
from datarax_compat._chains import Chain, Kind, Steps
from datarax_compat.utils import data
from docs._site.calls import VERSIONS, make, names_in

_PAGE = """\
<!-- Written by `python -m docs._site`. Edit docs/_site/compatibility.py, not this page. -->
# Compatibility

What exists of torchvision 0.29 and `torch.utils.data`, and how it runs. [The differences](differences.md)
lists where behaviour departs from theirs.

## Transforms

Every class of torchvision's v1 and v2 is here. A dash means that torchvision lacks it too.

- **Compiled by a loader**: it can be part of a chain that is given one image and ends in a tensor, and that
  the loader then runs on whole batches. While images differ in size, the first steps run on the host,
  through the one that gives them one size. With "no", the loader goes
  [sample by sample](loader.md#the-two-routes).
- **`to_native()`**: it becomes an operator that runs under `jit`. [A few
  arguments](transforms.md#inside-jit) rule that out.

A container counts as its steps do. A call on an image together with its targets always goes sample by
sample.

{transforms}

## Datasets

With **whole batches**, a loader can read the dataset's arrays or files without calling `__getitem__`.
[Datasets](datasets.md#loading-whole-batches) gives the conditions. torchvision's other datasets are not
here.

{datasets}

## `utils.data`

{data}

torch's DataPipes are not here.
"""


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def compiles(step: Any, version: ModuleType) -> bool:
    chains = (Steps(version.Compose(steps)) for steps in ([step], [step, version.ToTensor()]))
    return any(isinstance(steps.chain(kind), Chain) for steps in chains for kind in (Kind.PIL, Kind.TENSOR))


def translates(step: Any, version: ModuleType) -> bool:
    try:
        step.to_native()
    except TypeError:
        return False
    return True


def _answer(name: str, question: Callable[[Any, ModuleType], bool]) -> str:
    having = {label: version for label, version in VERSIONS.items() if name in names_in(version)}
    able = [label for label, version in having.items() if question(make(name, version), version)]
    return "yes" if len(able) == len(having) else f"{able[0]} only" if able else "no"


def _transform_row(name: str) -> list[str]:
    present = ["yes" if name in names_in(version) else "-" for version in VERSIONS.values()]
    return [f"`{name}`", *present, _answer(name, compiles), _answer(name, translates)]


def _data_group(name: str) -> str:
    value = getattr(data, name)
    if isinstance(value, type) and issubclass(value, data.Sampler):
        return "samplers"
    return "datasets" if isinstance(value, type) and issubclass(value, data.Dataset) else "the rest"


def page() -> str:
    names = sorted(set().union(*map(names_in, VERSIONS.values())), key=str.lower)
    classes = [
        value for name in sorted(datasets.__all__) if isinstance(value := getattr(datasets, name), type)
    ]
    return _PAGE.format(
        transforms=table(
            ["transform", *VERSIONS, "compiled by a loader", "`to_native()`"], map(_transform_row, names)
        ),
        datasets=table(
            ["dataset", "whole batches"],
            ([f"`{cls.__name__}`", "yes" if hasattr(cls, "_contents") else "no"] for cls in classes),
        ),
        data=table(
            ["group", "names"],
            (
                [group, ", ".join(f"`{name}`" for name in data.__all__ if _data_group(name) == group)]
                for group in ("datasets", "samplers", "the rest")
            ),
        ),
    )
