"""Compares two batches or samples, field by field."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from datarax_compat.preview._drawing import images_in, range_of, role_of
from datarax_compat.preview._values import Leaf, Leaves


class Measure(NamedTuple):
    """A kind of error: its limit, the format of its value, and the limit in words."""

    limit: float
    form: str
    tolerance: str


LEVELS = Measure(0.5, "mean {:.3g} levels", "mean under 0.5 levels")
LABEL_MAP = Measure(0.001, "{:.2%} of pixels", "0.1% of pixels")
FLOATS = Measure(1e-4, "at most {:.3g}", "1e-4")
EXACT = Measure(0, "{:.0%} differ", "exact")
_MOST_LABELS = 64


@dataclasses.dataclass
class Field:
    """The result of comparing one field of the batches."""

    name: str
    measure: Measure
    form: str
    """The shape and dtype of its first value under torch."""
    error: float = 0.0
    """In the batch where it is largest."""
    peak: float = 0.0
    """For images, the largest error of any pixel, since a mean can hide one wrong sample."""
    problem: str = ""
    """What keeps the values from being compared at all."""
    first_bad: int | None = None

    @property
    def outcome(self) -> str:
        peak = f", at most {self.peak:.3g}" * (self.peak > 0)
        return self.problem or (self.measure.form.format(self.error) + peak if self.error else "equal")


def name_of(path: tuple[Any, ...], root: str) -> str:
    """Items of a list below the top share a name, as the samples of a ragged batch should."""
    return root + "".join(
        "[*]" if depth and isinstance(key, int) else f"[{key!r}]" for depth, key in enumerate(path)
    )


def compare(theirs: Iterable[Leaves], ours: Iterable[Leaves], root: str = "batch") -> list[Field]:
    fields: dict[tuple[str, Measure], Field] = {}
    for number, (reference, result) in enumerate(zip(theirs, ours, strict=False)):
        errors: dict[tuple[str, Measure], list[tuple[float, int]]] = {}
        for path, leaf in (result | reference).items():
            key = name_of(path, root), measure_for(path, leaf)
            field = fields.setdefault(key, Field(*key, _form(leaf)))
            if problem := _problem(reference.get(path), result.get(path)):
                field.problem = field.problem or problem
            else:
                error = _error(field.measure, leaf.value, result[path].value)
                if error and field.measure is LEVELS:
                    peak = float(gaps(leaf.value, result[path].value).max()) / level_of(leaf.value)
                    field.peak = max(field.peak, peak)
                errors.setdefault(key, []).append((error, max(np.size(leaf.value), 1)))
        for key, pairs in errors.items():
            values, sizes = zip(*pairs, strict=True)
            error = max(values) if key[1] is FLOATS else float(np.average(values, weights=sizes))
            fields[key].error = max(fields[key].error, error)
        for field in fields.values():
            if field.first_bad is None and (field.problem or field.error > field.measure.limit):
                field.first_bad = number
    return list(fields.values())


def measure_for(path: tuple[Any, ...], leaf: Leaf) -> Measure:
    array, role = leaf.value, role_of(path, leaf)
    if not isinstance(array, np.ndarray):
        return FLOATS if isinstance(array, float) else EXACT
    is_float = array.dtype.kind == "f"
    if array.dtype == np.uint8 and array.ndim > 1 + (not leaf.role) and len(np.unique(array)) <= _MOST_LABELS:
        # Between labels that run up to 255 for "ignore", an error of one level is a wrong class.
        return LABEL_MAP
    if leaf.role == "PIL" and not isinstance(leaf.detail, list):
        return LEVELS
    if not role and array.ndim > 2 and (is_float or array.dtype == np.uint8) and images_in(leaf):
        return LEVELS
    if role == "Mask" or leaf.role == "PIL" or (not is_float and array.ndim > 2):
        return LEVELS if is_float else LABEL_MAP
    return FLOATS if is_float else EXACT


def _form(leaf: Leaf) -> str:
    if not isinstance(leaf.value, np.ndarray):
        return type(leaf.value).__name__
    return f"{leaf.value.shape} {'PIL' if leaf.role == 'PIL' else leaf.value.dtype}"


def _problem(theirs: Leaf | None, ours: Leaf | None) -> str:
    if theirs is None or ours is None:
        return "only here" if theirs is None else "missing here"
    # JAX narrows 64 bits to 32.
    if _form(ours) not in (
        _form(theirs),
        _form(theirs).replace("int64", "int32").replace("float64", "float32"),
    ):
        return f"{_form(ours)} for {_form(theirs)}"
    return ""


def _error(measure: Measure, theirs: Any, ours: Any) -> float:
    if not np.size(theirs):
        return 0.0
    if measure in (EXACT, LABEL_MAP):
        return float(np.mean(theirs != ours))
    gap = gaps(np.asarray(theirs), np.asarray(ours))
    if measure is FLOATS:
        return float((gap / np.maximum(np.abs(np.nan_to_num(theirs)), 1)).max())
    return float(gap.mean()) / level_of(theirs)


def gaps(theirs: np.ndarray, ours: np.ndarray) -> np.ndarray:
    """The absolute difference. It is infinite where only one is NaN."""
    with np.errstate(invalid="ignore"):
        gap = np.abs(np.subtract(theirs, ours, dtype=np.result_type(theirs.dtype, np.float32)))
    same = (theirs == ours) | (np.isnan(theirs) & np.isnan(ours))
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


def level_of(array: np.ndarray) -> float:
    """A 255th of the values' range, so that an error means the same before and after Normalize."""
    low, high = range_of(array)
    return (high - low or (255 if array.dtype == np.uint8 else 1)) / 255
