"""The kernels for keypoints `(..., 2)`. Where the image's size changes, they also return the new one."""

from datarax_compat.transforms._ops import geometry, warps
from datarax_compat.transforms._ops.values import Value, array_of, plain, tensor_like, unwrapped
from datarax_compat.transforms.v2.functional import _pixels as F
from datarax_compat.transforms.v2.functional import _positions
from datarax_compat.transforms.v2.functional._positions import described, on_positions
from datarax_compat.transforms.v2.functional._utils import serves
from datarax_compat.tv_tensors import KeyPoints
from native import coordinates
from native.functional import Size

__all__ = [
    "affine_keypoints", "center_crop_keypoints", "clamp_keypoints", "crop_keypoints", "elastic_keypoints",
    "horizontal_flip_keypoints", "pad_keypoints", "perspective_keypoints", "resize_keypoints",
    "resized_crop_keypoints", "rotate_keypoints", "sanitize_keypoints", "vertical_flip_keypoints",
]  # fmt: skip


def clamp_keypoints(inpt: Value, canvas_size: Size | None = None) -> Value:
    """Move each point outside the image to the nearest pixel. Only a plain tensor takes `canvas_size`."""
    inpt, (size,) = described(inpt, KeyPoints, TypeError, canvas_size=canvas_size)
    return tensor_like(coordinates.clamp_points(array_of(inpt), size), inpt)


def sanitize_keypoints(key_points: Value, canvas_size: Size | None = None) -> tuple[Value, Value]:
    """The rows whose points all lie in the image, and a bool for each row that says whether it was kept."""
    key_points, (size,) = described(key_points, KeyPoints, ValueError, canvas_size=canvas_size)
    valid = coordinates.valid_points(array_of(key_points), size)
    return _positions.kept(key_points, valid.all(axis=tuple(range(1, valid.ndim))))


@serves(F.horizontal_flip, KeyPoints)
def horizontal_flip_keypoints(keypoints: Value, canvas_size: Size) -> Value:
    return on_positions(coordinates.flip_points, keypoints, canvas_size)


@serves(F.vertical_flip, KeyPoints)
def vertical_flip_keypoints(keypoints: Value, canvas_size: Size) -> Value:
    return on_positions(coordinates.flip_points, keypoints, canvas_size, vertical=True)


@serves(F.resize, KeyPoints)
def resize_keypoints(
    keypoints: Value, size: list[int] | None, canvas_size: Size, max_size: int | None = None
) -> tuple[Value, Size]:
    new_size = geometry.resized_size(canvas_size, size, max_size)
    if _positions.same_size(canvas_size, new_size):
        return tensor_like(array_of(keypoints), unwrapped(keypoints), share=True), canvas_size
    return on_positions(coordinates.resize_points, keypoints, canvas_size, new_size), new_size


@serves(F.pad, KeyPoints)
def pad_keypoints(
    keypoints: Value, canvas_size: Size, padding: list[int], padding_mode: str = "constant"
) -> tuple[Value, Size]:
    left, top, size = _positions.padded(canvas_size, padding, padding_mode)
    return on_positions(coordinates.shift_points, keypoints, left, top), size


@serves(F.crop, KeyPoints)
def crop_keypoints(keypoints: Value, top: int, left: int, height: int, width: int) -> tuple[Value, Size]:
    moved = on_positions(coordinates.shift_points, keypoints, -plain(left), -plain(top))
    return moved, (plain(height), plain(width))


@serves(F.center_crop, KeyPoints)
def center_crop_keypoints(inpt: Value, canvas_size: Size, output_size: list[int]) -> tuple[Value, Size]:
    return crop_keypoints(inpt, *_positions.centred(canvas_size, output_size))


@serves(F.resized_crop, KeyPoints)
def resized_crop_keypoints(
    keypoints: Value, top: int, left: int, height: int, width: int, size: list[int]
) -> tuple[Value, Size]:
    keypoints, window = crop_keypoints(keypoints, top, left, height, width)
    return resize_keypoints(keypoints, size, window)


@serves(F.affine, KeyPoints)
def affine_keypoints(
    keypoints: Value,
    canvas_size: Size,
    angle: float,
    translate: list[float],
    scale: float,
    shear: list[float],
    center: list[float] | None = None,
) -> tuple[Value, Size]:
    forward = _positions.affine_map(canvas_size, angle, translate, scale, shear, center)
    return on_positions(coordinates.warp_points, keypoints, forward), canvas_size


@serves(F.rotate, KeyPoints)
def rotate_keypoints(
    keypoints: Value, canvas_size: Size, angle: float, expand: bool = False, center: list[float] | None = None
) -> tuple[Value, Size]:
    forward, size = _positions.rotation_map(canvas_size, angle, expand, center)
    return on_positions(coordinates.warp_points, keypoints, forward), size


@serves(F.perspective, KeyPoints)
def perspective_keypoints(
    keypoints: Value,
    canvas_size: Size,
    startpoints: list[list[int]] | None,
    endpoints: list[list[int]] | None,
    coefficients: list[float] | None = None,
) -> Value:
    """The result doesn't depend on `canvas_size`, as points are not clamped."""
    forward = _positions.perspective_map(startpoints, endpoints, coefficients)
    return on_positions(coordinates.warp_points, keypoints, forward)


@serves(F.elastic, KeyPoints)
def elastic_keypoints(keypoints: Value, canvas_size: Size, displacement: Value) -> Value:
    field = warps.checked_displacement(displacement, canvas_size, keypoints)
    return on_positions(coordinates.displace_points, keypoints, field)
