import numpy as np
import pytest
import torch
import torchvision

from datarax_compat import Tensor, tv_tensors
from datarax_compat.transforms.v2 import functional as F
from datarax_compat.transforms.v2.functional._utils import _get_kernel
from tests.compat.functional import cases
from tests.compat.functional.cases import BATCH, BYTES, IMAGES, MASKS
from tests.compat.functional.twins import OURS, THEIRS, assert_same, attempt, both, ours_of

FIRST_CALLS = {
    call.name.replace("hflip", "horizontal_flip")
    .replace("vflip", "vertical_flip")
    .removesuffix("_transform"): call
    for call in reversed(cases.GEOMETRY + cases.COLOUR + cases.CONVERSIONS)
}
KERNELS = [
    (f"{name}_{kind}", kind, call)
    for name, call in FIRST_CALLS.items()
    for kind in ("image", "video", "mask")
    if hasattr(THEIRS.v2, f"{name}_{kind}")
]


@pytest.mark.parametrize(("name", "kind", "call"), KERNELS, ids=[entry[0] for entry in KERNELS])
def test_a_kernel_takes_a_plain_tensor_by_its_own_keyword(name, kind, call):
    data = {"image": BYTES / 255, "video": BATCH, "mask": cases.LABELS}[kind]
    assert_same(*both("v2", name, data, *call.args, **call.kwargs), call.close)
    if not call.args:
        assert_same(*both("v2", name, **{kind: data}), call.close)


def test_a_registered_kernel_gets_every_argument_by_name():
    class Depth(tv_tensors.TVTensor):
        pass

    class FineDepth(Depth):
        pass

    depth = FineDepth([[1.0, 2.0]])
    with pytest.raises(TypeError, match="FineDepth"):
        F.pad(depth, 1)
    assert _get_kernel(F.pad, FineDepth, allow_passthrough=True)(depth, 1) is depth
    F.register_kernel("pad", Depth)(lambda value, **arguments: (value, arguments))
    value, arguments = F.pad(depth, 1)
    assert value is depth
    assert arguments == {"padding": 1, "fill": None, "padding_mode": "constant"}
    with pytest.raises(ValueError, match="already"):
        F.register_kernel(F.pad, Depth)


@pytest.mark.parametrize(
    ("functional", "cls"),
    [("nothing", tv_tensors.Mask), (print, tv_tensors.Mask), (F.pad, int), (F.invert, tv_tensors.Mask)],
)
def test_kernels_are_only_for_our_functions_and_users_classes(functional, cls):
    with pytest.raises(ValueError, match=r"functional|subclass"):
        F.register_kernel(functional, cls)


def test_a_subclass_of_a_built_in_type_keeps_its_class():
    class Scan(tv_tensors.Image):
        pass

    assert type(F.resize(Scan(BYTES), 8)) is Scan


@pytest.mark.parametrize(
    "value",
    [
        BYTES,
        IMAGES["Video"],
        MASKS["Mask"],
        torchvision.tv_tensors.BoundingBoxes([[1, 2, 5, 9]], format="XYWH", canvas_size=(20, 30)),
        torchvision.tv_tensors.KeyPoints([[1, 2]], canvas_size=(20, 30)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_torchs_own_values_keep_their_role_and_come_back_as_ours(value):
    mode = torchvision.transforms.InterpolationMode.NEAREST
    assert_same(F.resize(value, [10, 60], mode), THEIRS.v2.resize(value, [10, 60], mode))
    assert F.is_pure_tensor(value) == F.is_pure_tensor(ours_of(value)) == THEIRS.v2.is_pure_tensor(value)


@pytest.mark.parametrize("value", [Tensor(1, 4, 4), tv_tensors.KeyPoints([1, 2], canvas_size=(4, 4))])
def test_an_unknown_or_missing_argument_is_refused(value):
    for kwargs in ({}, {"size": 2, "sise": 3}):
        assert isinstance(attempt(F.resize, value, **kwargs), TypeError)
    assert F.get_size(F.resize(inpt=value, size=2)) == [2, 2]


@pytest.mark.parametrize("kind", ["image", "video"])
@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize(("name", "args"), [("erase", (1, 1, 2, 2, 0.25)), ("normalize", ([0.5], [0.5]))])
def test_a_kernel_keeps_a_tv_tensors_class_and_identity_where_torchvisions_does(name, args, inplace, kind):
    outcomes = []
    for library in (OURS, THEIRS):
        image = library.tv.Image(np.full((3, 6, 6), 0.75, np.float32))
        result = getattr(library.v2, f"{name}_{kind}")(image, *args, inplace=inplace)
        outcomes.append((type(result).__name__, result is image, float(image[0, 1, 1])))
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("old", ["XYWHR", "CXCYWHR", "XYXYXYXY"])
@pytest.mark.parametrize("new", ["XYWHR", "XYXYXYXY"])
def test_one_rotated_box_converts_to_torchvisions_shape(old, new):
    box = [0.0, 0, 4, 0, 4, 2, 0, 2] if old == "XYXYXYXY" else [2.0, 3, 4, 5, 30]
    formats = (THEIRS.tv.BoundingBoxFormat[name] for name in (old, new))
    ours, theirs = both("v2", "convert_bounding_box_format", torch.tensor(box), *formats)
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
