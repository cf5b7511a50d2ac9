"""v2's samples: taking one apart, and questions about its leaves.

`jax.tree` can't flatten them as torch does. It sorts a dict's keys, though the first plain tensor is the one
that counts as the image, and it looks inside a Tensor.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import PIL.Image

from datarax_compat._tensor import Tensor
from datarax_compat.transforms._core.dispatch import get_kernel
from datarax_compat.transforms._core.shapes import get_dimensions, get_size
from datarax_compat.transforms._core.values import OWN_LEAVES, is_pure_tensor, is_tensor
from datarax_compat.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask, Video
from datarax_compat.tv_tensors._foreign import adopt, counterpart

Check: TypeAlias = type | Callable[[Any], bool]
LabelsGetter: TypeAlias = Callable[[Any], Any] | str | None
IMAGES = (PIL.Image.Image, Image, Video, is_pure_tensor)
ANNOTATIONS = (Mask, BoundingBoxes, KeyPoints)
_MAPPINGS = frozenset({dict, OrderedDict, defaultdict})
_SEQUENCES = frozenset({list, tuple, deque})


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def flatten(sample: Any) -> list[Any]:
    """The leaves in order. torchvision's own tv_tensors become ours."""
    if isinstance(sample, OWN_LEAVES):
        return [sample]
    if type(sample) in _MAPPINGS:
        sample = sample.values()
    elif type(sample) not in _SEQUENCES and not _is_named_tuple(sample):
        return [adopt(sample)]
    leaves: list[Any] = []
    for child in sample:
        leaves += [child] if isinstance(child, OWN_LEAVES) else flatten(child)
    return leaves


def unflatten(sample: Any, leaves: Iterator[Any]) -> Any:
    """New containers like those of `sample`, around `leaves`."""
    if isinstance(sample, OWN_LEAVES):
        return next(leaves)
    if type(sample) in _MAPPINGS:
        result = sample.copy()
        for name, child in sample.items():
            result[name] = next(leaves) if isinstance(child, OWN_LEAVES) else unflatten(child, leaves)
        return result
    if type(sample) not in _SEQUENCES and not _is_named_tuple(sample):
        return next(leaves)
    children = [
        next(leaves) if isinstance(child, OWN_LEAVES) else unflatten(child, leaves) for child in sample
    ]
    if type(sample) is deque:
        return deque(children, sample.maxlen)
    return type(sample)(children) if type(sample) in _SEQUENCES else type(sample)(*children)


def sample_of(inputs: tuple[Any, ...]) -> Any:
    """A transform's arguments as one sample."""
    return inputs if len(inputs) > 1 else inputs[0]


def check_type(obj: Any, types_or_checks: tuple[Check, ...]) -> bool:
    """Whether `obj` has one of the types or passes one of the functions. A `jax.Array` counts as a Tensor."""
    for check in types_or_checks:
        if not isinstance(check, type):
            if check(obj):
                return True
        elif is_tensor(obj) if (own := counterpart(check)) is Tensor else isinstance(obj, (check, own)):
            return True
    return False


def has_any(flat_inputs: list[Any], *types_or_checks: Check) -> bool:
    """Whether some leaf passes one of the checks."""
    return any(check_type(leaf, types_or_checks) for leaf in flat_inputs)


def has_all(flat_inputs: list[Any], *types_or_checks: Check) -> bool:
    """Whether each check is passed by some leaf."""
    return all(has_any(flat_inputs, check) for check in types_or_checks)


def _first(flat_inputs: list[Any], cls: type) -> Any:
    for leaf in flat_inputs:
        if isinstance(leaf, cls):
            return leaf
    raise ValueError(f"The sample holds no {cls.__name__}. Wrap them in tv_tensors.{cls.__name__}.")


def get_bounding_boxes(flat_inputs: list[Any]) -> BoundingBoxes:
    """The first `BoundingBoxes` among the leaves."""
    return _first(flat_inputs, BoundingBoxes)


def get_keypoints(flat_inputs: list[Any]) -> KeyPoints:
    """The first `KeyPoints` among the leaves."""
    return _first(flat_inputs, KeyPoints)


def _common_shape(
    flat_inputs: list[Any], kinds: tuple[Check, ...], measure: Callable[[Any], Any], name: str
) -> Any:
    found = {tuple(get_kernel(measure, type(leaf))(leaf)) for leaf in flat_inputs if check_type(leaf, kinds)}
    if len(found) > 1:
        raise ValueError(f"The sample's parts must have one {name}, but have {sorted(found)}.")
    if not found:
        raise TypeError(
            f"Nothing in the sample has a {name}. Give it a PIL image or a tensor, as ToImage makes."
        )
    return found.pop()


def query_chw(flat_inputs: list[Any]) -> tuple[int, int, int]:
    """The (channels, height, width) that all images and videos among the leaves share."""
    return _common_shape(flat_inputs, IMAGES, get_dimensions, "(C, H, W)")


def query_size(flat_inputs: list[Any]) -> tuple[int, int]:
    """The (height, width) that all images, videos, masks, boxes and keypoints among the leaves share."""
    return _common_shape(flat_inputs, IMAGES + ANNOTATIONS, get_size, "(H, W)")


def type_of(leaf: Any) -> type:
    return Tensor if is_pure_tensor(leaf) else type(leaf)


def for_type(setting: Any, cls: type, default: Any = None) -> Any:
    """An argument that may be a dict by exact type, with "others" for the rest, as it holds for `cls`."""
    if not isinstance(setting, dict):
        return setting
    for key, value in setting.items():
        if key == cls or (isinstance(key, type) and counterpart(key) is cls):
            return value
    return setting.get("others", default)


def checked_labels_getter(labels_getter: LabelsGetter) -> LabelsGetter:
    if not (labels_getter is None or callable(labels_getter) or labels_getter == "default"):
        raise ValueError(f"labels_getter must be 'default', a function or None, but got {labels_getter!r}.")
    return labels_getter


def find_labels(sample: Any, labels_getter: LabelsGetter) -> Any:
    """By default they are a pair's second item, or a dict's entry whose key is "labels" or holds "label"."""
    if not isinstance(labels_getter, str):
        return None if labels_getter is None else labels_getter(sample)
    target = sample[1] if isinstance(sample, tuple | list) else sample
    if is_pure_tensor(target):
        return target
    keys = [key for key in target if "label" in str(key).lower()] if isinstance(target, Mapping) else []
    if not keys:
        raise ValueError(
            "Can't find the labels. By default they are a pair's second item, or in a dict under a key that "
            "holds 'label'. Pass a function of the sample as labels_getter, or None if there are no labels."
        )
    return target[min(keys, key=lambda key: key.lower() != "labels")]
