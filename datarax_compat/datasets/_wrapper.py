"""Turns a dataset's targets into tv_tensors."""

import copy
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from datarax_compat._tensor import as_numpy
from datarax_compat._tensor.creation import tensor
from datarax_compat.datasets._files import one_or_tuple
from datarax_compat.datasets.caltech import Caltech101, Caltech256
from datarax_compat.datasets.celeba import CelebA
from datarax_compat.datasets.cifar import CIFAR10
from datarax_compat.datasets.cityscapes import Cityscapes
from datarax_compat.datasets.coco import CocoCaptions, CocoDetection, _annotation_name
from datarax_compat.datasets.folder import DatasetFolder
from datarax_compat.datasets.kitti import Kitti
from datarax_compat.datasets.mnist import MNIST
from datarax_compat.datasets.oxford_iiit_pet import OxfordIIITPet
from datarax_compat.datasets.sbd import SBDataset
from datarax_compat.datasets.voc import VOCDetection, VOCSegmentation
from datarax_compat.datasets.widerface import WIDERFace
from datarax_compat.tv_tensors import BoundingBoxes, Mask
from native import coordinates
from native._pipeline import pending
from native.host import add_context

_VOC_CLASSES = (
    "__background__", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
)  # fmt: skip
_VOC_LABELS = {name: label for label, name in enumerate(_VOC_CLASSES)}
_KITTI_CLASSES = (
    "Car",
    "Van",
    "Truck",
    "Pedestrian",
    "Person_sitting",
    "Cyclist",
    "Tram",
    "Misc",
    "DontCare",
)
_KITTI_FIELDS = ("type", "truncated", "occluded", "alpha", "bbox", "dimensions", "location", "rotation_y")
_WIDER_FIELDS = ("bbox", "blur", "expression", "illumination", "occlusion", "pose", "invalid")
_COCO_FIELDS = ("segmentation", "area", "iscrowd", "bbox", "category_id")


def wrap_dataset_for_transforms_v2(dataset: Any, target_keys: Collection[str] | None = None) -> Any:
    """A dataset like `dataset`, whose targets become tv_tensors before its transforms run.

    It takes over the transforms, and leaves `dataset` with none.

    | dataset | target | other `target_keys` |
    |---|---|---|
    | CocoDetection | "image_id", XYXY "boxes", "labels" | "masks", and COCO's own fields as lists |
    | VOCDetection | XYXY "boxes", "labels" | "annotation" |
    | Kitti | XYXY "boxes", "labels" | KITTI's own fields as lists |
    | WIDERFace | "bbox" is XYXY BoundingBoxes, beside the other fields | fewer of those |
    | VOCSegmentation, SBDataset, OxfordIIITPet | a segmentation is a Mask | |
    | Cityscapes | "semantic" is a Mask, and "instance" a dict of "masks" and "labels" | |
    | CelebA | "bbox" is XYXY BoundingBoxes | |
    | CocoCaptions, folders, MNIST, CIFAR, Caltech, GTSRB, Imagenette | unchanged | |

    `target_keys` may be "all". A COCO image with no annotations has only its "image_id".
    """
    if not (
        target_keys is None
        or (isinstance(target_keys, Collection) and all(isinstance(key, str) for key in target_keys))
    ):
        raise ValueError(f"target_keys must be None, 'all' or a list of names, but got {target_keys!r}.")
    name = type(dataset).__name__
    spec = next((_SPECS[cls] for cls in type(dataset).__mro__ if cls in _SPECS), None)
    if spec is None:
        raise TypeError(
            f"There is no wrapper for {name}. Return tv_tensors from its __getitem__ instead. The datasets "
            f"that have one derive from {', '.join(cls.__name__ for cls in _SPECS)}, in datarax_compat."
        )
    if refused := [kind for kind in spec.refused_types if kind in dataset.target_type]:
        raise RuntimeError(
            f"The v2 transforms can't move {name}'s {refused[0]!r}. Take it out of target_type."
        )
    if isinstance(dataset, SBDataset) and dataset.mode == "boundaries":
        raise RuntimeError(f"The v2 transforms can't move {name}'s boundaries. Pass mode='segmentation'.")
    allowed = spec.default_keys + spec.other_keys
    if target_keys is not None and not allowed:
        raise ValueError(f"target_keys is for the datasets of detection. Leave it out for {name}.")
    keys = spec.default_keys if target_keys is None else allowed if target_keys == "all" else target_keys
    if unknown := set(keys) - set(allowed):
        raise ValueError(f"{name} has no target keys {sorted(unknown)}. Give a list among {allowed}.")
    wrapped = type(f"Wrapped{name}", (_Wrapped, type(dataset)), {})
    return wrapped(dataset, spec.convert, tuple(keys))


class _Wrapped:
    """A mixin that converts a dataset's targets, and then applies the dataset's transforms."""

    def __init__(self, dataset: Any, convert: Callable[..., Any] | None, keys: tuple[str, ...]) -> None:
        self._dataset, self._convert, self._keys = dataset, convert, keys
        self.transforms = dataset.transforms
        self.transform, self.target_transform = dataset.transform, dataset.target_transform
        dataset.transforms = dataset.transform = dataset.target_transform = None

    def __getitem__(self, index: int) -> Any:
        sample = self._dataset[index]
        if self._convert is not None:
            image, target = sample
            try:
                sample = image, self._convert(self, index, image, target)
            except Exception as error:
                add_context(error, f"in {self._origin(index)}")
                raise
        return sample if self.transforms is None else self.transforms(*sample)

    def _origin(self, index: int) -> str:
        if isinstance(self, CocoDetection):
            return f"the annotations of image {self.ids[index]} in {_annotation_name(self)}"
        return self.annotations[index] if isinstance(self, VOCDetection) else f"the target of sample {index}"

    def __len__(self) -> int:
        return len(self._dataset)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dataset, name)

    def __reduce__(self) -> tuple[Any, ...]:
        # The class is made at run time, so a copy is made by wrapping again.
        dataset = copy.copy(self._dataset)
        dataset.transforms = self.transforms
        dataset.transform, dataset.target_transform = self.transform, self.target_transform
        has_choice = any(spec.default_keys for spec in _SPECS.values() if spec.convert is self._convert)
        return wrap_dataset_for_transforms_v2, (dataset, self._keys if has_choice else None)


def _coco_target(dataset: _Wrapped, index: int, image: Any, objects: list[dict[str, Any]]) -> dict[str, Any]:
    if not objects:
        return {"image_id": dataset.ids[index]}
    size = (image.height, image.width) if hasattr(image, "height") else tuple(image.shape[-2:])

    def column(field: str) -> list[Any]:
        return [entry[field] for entry in objects]

    def boxes() -> BoundingBoxes:
        corners = coordinates.reformat_boxes(as_numpy(tensor(column("bbox"))), "xywh", "xyxy")
        return BoundingBoxes(corners, format="XYXY", canvas_size=size)

    makers: dict[str, Callable[[], Any]] = {
        "image_id": lambda: dataset.ids[index],
        "boxes": boxes,
        "masks": lambda: Mask._wrap(pending.coco_masks(column("segmentation"), size)),
        "labels": lambda: tensor(column("category_id")),
    }
    made = {key: make() for key, make in makers.items() if key in dataset._keys}
    return made | {key: column(key) for key in _COCO_FIELDS if key in dataset._keys}


def _voc_target(dataset: _Wrapped, index: int, image: Any, target: dict[str, Any]) -> dict[str, Any]:
    objects = target["annotation"]["object"]
    result = dict(target) if "annotation" in dataset._keys else {}
    if "boxes" in dataset._keys:
        rows = [[entry["bndbox"][side] for side in ("xmin", "ymin", "xmax", "ymax")] for entry in objects]
        corners = np.array(rows, np.float64).reshape(-1, 4)
        if not (np.abs(corners) < 2**53).all():
            raise ValueError(f"The corners {rows} are not all finite numbers. Correct them.")
        # Some labelling tools write decimals. Their fractions are kept, since rounding would move the box.
        corners = corners.astype(np.float32 if (corners % 1).any() else np.int64)
        result["boxes"] = BoundingBoxes(corners, format="XYXY", canvas_size=(image.height, image.width))
    if "labels" in dataset._keys:
        if unknown := {entry["name"] for entry in objects} - _VOC_LABELS.keys():
            raise KeyError(f"{sorted(unknown)} are not VOC's classes. Leave 'labels' out of target_keys.")
        result["labels"] = tensor([_VOC_LABELS[entry["name"]] for entry in objects], dtype=np.int64)
    return result


def _kitti_target(dataset: _Wrapped, index: int, image: Any, objects: Any) -> dict[str, Any] | None:
    if objects is None:
        return None
    result: dict[str, Any] = {}
    if "boxes" in dataset._keys:
        corners = np.array([entry["bbox"] for entry in objects], np.float32).reshape(-1, 4)
        result["boxes"] = BoundingBoxes(corners, format="XYXY", canvas_size=(image.height, image.width))
    if "labels" in dataset._keys:
        if unknown := {entry["type"] for entry in objects} - set(_KITTI_CLASSES):
            raise KeyError(f"{sorted(unknown)} are not KITTI's classes. Leave 'labels' out of target_keys.")
        result["labels"] = tensor([_KITTI_CLASSES.index(entry["type"]) for entry in objects], dtype=np.int64)
    return result | {key: [entry[key] for entry in objects] for key in _KITTI_FIELDS if key in dataset._keys}


def _wider_target(dataset: _Wrapped, index: int, image: Any, target: Any) -> dict[str, Any] | None:
    if target is None:
        return None
    return {key: _from_xywh(target[key], image) if key == "bbox" else target[key] for key in dataset._keys}


def _from_xywh(boxes: Any, image: Any) -> BoundingBoxes:
    corners = coordinates.reformat_boxes(as_numpy(boxes), "xywh", "xyxy")
    return BoundingBoxes(corners, format="XYXY", canvas_size=(image.height, image.width))


def _mask_target(dataset: _Wrapped, index: int, image: Any, target: Any) -> Mask:
    return Mask(target)


def _pet_target(dataset: _Wrapped, index: int, image: Any, target: Any) -> Any:
    return _by_kind(dataset._target_types, target, {"segmentation": Mask})


def _cityscapes_target(dataset: _Wrapped, index: int, image: Any, target: Any) -> Any:
    return _by_kind(dataset.target_type, target, {"semantic": Mask, "instance": _instances})


def _instances(picture: Any) -> dict[str, Any]:
    pixels = as_numpy(Mask(picture))
    ids = np.unique(pixels)
    # An instance's id is 1000 times its class, plus its number. Any other region has its class as its id.
    labels = np.where(ids >= 1000, ids.astype(np.int64) // 1000, ids).astype(ids.dtype)
    return {"masks": Mask(np.stack([pixels == each for each in ids])), "labels": tensor(labels)}


def _celeba_target(dataset: _Wrapped, index: int, image: Any, target: Any) -> Any:
    return _by_kind(dataset.target_type, target, {"bbox": lambda box: _from_xywh(box, image)})


def _by_kind(kinds: list[str], target: Any, converters: dict[str, Callable[[Any], Any]]) -> Any:
    """Converts the parts of a target that has one part for each of `kinds`."""
    parts = zip(kinds, [target] if len(kinds) == 1 else target or (), strict=True)
    return one_or_tuple([converters[kind](part) if kind in converters else part for kind, part in parts])


class _WrapperSpec(NamedTuple):
    """How one kind of dataset is wrapped: its converter, its `target_keys`, and the targets it refuses."""

    convert: Callable[..., Any] | None = None
    default_keys: tuple[str, ...] = ()
    other_keys: tuple[str, ...] = ()
    refused_types: tuple[str, ...] = ()


_SPECS: dict[type, _WrapperSpec] = {
    CocoDetection: _WrapperSpec(_coco_target, ("image_id", "boxes", "labels"), ("masks", *_COCO_FIELDS)),
    VOCDetection: _WrapperSpec(_voc_target, ("boxes", "labels"), ("annotation",)),
    Kitti: _WrapperSpec(_kitti_target, ("boxes", "labels"), _KITTI_FIELDS),
    WIDERFace: _WrapperSpec(_wider_target, _WIDER_FIELDS),
    **dict.fromkeys((VOCSegmentation, SBDataset), _WrapperSpec(_mask_target)),
    OxfordIIITPet: _WrapperSpec(_pet_target),
    Cityscapes: _WrapperSpec(_cityscapes_target, refused_types=("polygon", "color")),
    CelebA: _WrapperSpec(_celeba_target, refused_types=("attr", "landmarks")),
    Caltech101: _WrapperSpec(refused_types=("annotation",)),
    **dict.fromkeys((Caltech256, CocoCaptions, DatasetFolder, MNIST, CIFAR10), _WrapperSpec()),
}
