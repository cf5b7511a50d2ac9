"""The kernels for boxes. Where the image's size changes, they also return the new one."""

from datarax_compat.transforms._ops import geometry, warps
from datarax_compat.transforms._ops.values import Value, array_of, overwritten, plain, tensor_like, unwrapped
from datarax_compat.transforms.v2.functional import _pixels as F
from datarax_compat.transforms.v2.functional import _positions
from datarax_compat.transforms.v2.functional._positions import described, on_positions
from datarax_compat.transforms.v2.functional._utils import serves
from datarax_compat.tv_tensors import BoundingBoxes, BoundingBoxFormat, wrap
from datarax_compat.tv_tensors._coordinates import box_format
from native import coordinates
from native.functional import Size

__all__ = [
    "affine_bounding_boxes", "center_crop_bounding_boxes", "clamp_bounding_boxes",
    "convert_bounding_box_format", "crop_bounding_boxes", "elastic_bounding_boxes",
    "horizontal_flip_bounding_boxes", "pad_bounding_boxes", "perspective_bounding_boxes",
    "resize_bounding_boxes", "resized_crop_bounding_boxes", "rotate_bounding_boxes",
    "sanitize_bounding_boxes", "vertical_flip_bounding_boxes",
]  # fmt: skip


def _name(format: BoundingBoxFormat) -> str:
    return box_format(format).name.lower()


def convert_bounding_box_format(
    inpt: Value,
    old_format: BoundingBoxFormat | None = None,
    new_format: BoundingBoxFormat | None = None,
    inplace: bool = False,
) -> Value:
    """Boxes in `new_format`, with their dtype. Only a plain tensor takes `old_format`.

    `inplace` overwrites the input where the two formats have as many numbers.
    """
    if new_format is None:
        raise TypeError("convert_bounding_box_format needs new_format.")
    inpt, (old,) = described(inpt, BoundingBoxes, TypeError, old_format=old_format)
    boxes = unwrapped(inpt)
    result = coordinates.reformat_boxes(array_of(boxes), _name(old), _name(new_format))
    result = tensor_like(result, boxes, share=True)
    if inplace and result.shape == boxes.shape:
        result = overwritten(boxes, result)
    return wrap(result, like=inpt, format=new_format) if isinstance(inpt, BoundingBoxes) else result


def clamp_bounding_boxes(
    inpt: Value,
    format: BoundingBoxFormat | None = None,
    canvas_size: Size | None = None,
    clamping_mode: str | None = "auto",
) -> Value:
    """Cut boxes at the image's edges. A plain tensor needs every argument; "auto" is a tv_tensor's mode."""
    if clamping_mode not in (None, "soft", "hard", "auto"):
        raise ValueError(f"clamping_mode must be 'soft', 'hard', 'auto' or None, but got {clamping_mode!r}.")
    inpt, (layout, size) = described(inpt, BoundingBoxes, TypeError, format=format, canvas_size=canvas_size)
    if clamping_mode == "auto":
        if not isinstance(inpt, BoundingBoxes):
            raise ValueError("A plain tensor needs a clamping_mode of 'soft', 'hard' or None.")
        clamping_mode = inpt.clamping_mode
    return tensor_like(coordinates.clamp_boxes(array_of(inpt), _name(layout), size, clamping_mode), inpt)


def sanitize_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat | None = None,
    canvas_size: Size | None = None,
    min_size: float = 1.0,
    min_area: float = 1.0,
) -> tuple[Value, Value]:
    """The boxes that lie in the image and are large enough, and a bool for each that says if it was kept."""
    boxes, (layout, size) = described(
        bounding_boxes, BoundingBoxes, ValueError, format=format, canvas_size=canvas_size
    )
    return _positions.kept(
        boxes, coordinates.valid_boxes(array_of(boxes), _name(layout), size, min_size, min_area)
    )


@serves(F.horizontal_flip, BoundingBoxes)
def horizontal_flip_bounding_boxes(
    bounding_boxes: Value, format: BoundingBoxFormat, canvas_size: Size
) -> Value:
    return on_positions(coordinates.flip_boxes, bounding_boxes, _name(format), canvas_size)


@serves(F.vertical_flip, BoundingBoxes)
def vertical_flip_bounding_boxes(
    bounding_boxes: Value, format: BoundingBoxFormat, canvas_size: Size
) -> Value:
    return on_positions(coordinates.flip_boxes, bounding_boxes, _name(format), canvas_size, vertical=True)


@serves(F.resize, BoundingBoxes)
def resize_bounding_boxes(
    bounding_boxes: Value,
    canvas_size: Size,
    size: list[int] | None,
    max_size: int | None = None,
    format: BoundingBoxFormat = BoundingBoxFormat.XYXY,
    clamping_mode: str | None = "soft",
) -> tuple[Value, Size]:
    sizes = canvas_size, geometry.resized_size(canvas_size, size, max_size)
    if _positions.same_size(*sizes):
        return tensor_like(array_of(bounding_boxes), unwrapped(bounding_boxes), share=True), canvas_size
    return on_positions(
        coordinates.resize_boxes, bounding_boxes, _name(format), *sizes, clamping_mode
    ), sizes[1]


@serves(F.pad, BoundingBoxes)
def pad_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    canvas_size: Size,
    padding: list[int],
    padding_mode: str = "constant",
    clamping_mode: str | None = "soft",
) -> tuple[Value, Size]:
    left, top, size = _positions.padded(canvas_size, padding, padding_mode)
    moved = on_positions(coordinates.shift_boxes, bounding_boxes, _name(format), left, top)
    return on_positions(coordinates.clamp_boxes, moved, _name(format), size, clamping_mode), size


@serves(F.crop, BoundingBoxes)
def crop_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    top: int,
    left: int,
    height: int,
    width: int,
    clamping_mode: str | None = "soft",
) -> tuple[Value, Size]:
    corner, size = plain((top, left)), (plain(height), plain(width))
    return on_positions(
        coordinates.crop_boxes, bounding_boxes, _name(format), *corner, size, clamping_mode
    ), size


@serves(F.center_crop, BoundingBoxes)
def center_crop_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    canvas_size: Size,
    output_size: list[int],
    clamping_mode: str | None = "soft",
) -> tuple[Value, Size]:
    return crop_bounding_boxes(
        bounding_boxes, format, *_positions.centred(canvas_size, output_size), clamping_mode
    )


@serves(F.resized_crop, BoundingBoxes)
def resized_crop_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    top: int,
    left: int,
    height: int,
    width: int,
    size: list[int],
    clamping_mode: str | None = "soft",
) -> tuple[Value, Size]:
    boxes, window = crop_bounding_boxes(bounding_boxes, format, top, left, height, width, clamping_mode)
    return resize_bounding_boxes(boxes, window, size, None, format, clamping_mode)


@serves(F.affine, BoundingBoxes)
def affine_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    canvas_size: Size,
    angle: float,
    translate: list[float],
    scale: float,
    shear: list[float],
    center: list[float] | None = None,
    clamping_mode: str | None = "soft",
) -> Value:
    forward = _positions.affine_map(canvas_size, angle, translate, scale, shear, center)
    return on_positions(
        coordinates.warp_boxes, bounding_boxes, _name(format), forward, canvas_size, clamping_mode
    )


@serves(F.rotate, BoundingBoxes)
def rotate_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    canvas_size: Size,
    angle: float,
    expand: bool = False,
    center: list[float] | None = None,
    clamping_mode: str | None = "soft",
) -> tuple[Value, Size]:
    forward, size = _positions.rotation_map(canvas_size, angle, expand, center)
    return on_positions(
        coordinates.warp_boxes, bounding_boxes, _name(format), forward, size, clamping_mode
    ), size


@serves(F.perspective, BoundingBoxes)
def perspective_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    canvas_size: Size,
    startpoints: list[list[int]] | None,
    endpoints: list[list[int]] | None,
    coefficients: list[float] | None = None,
    clamping_mode: str | None = "soft",
) -> Value:
    forward = _positions.perspective_map(startpoints, endpoints, coefficients)
    arguments = _name(format), forward, canvas_size, clamping_mode
    return on_positions(coordinates.warp_boxes, bounding_boxes, *arguments, whole_corners=True)


@serves(F.elastic, BoundingBoxes)
def elastic_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    canvas_size: Size,
    displacement: Value,
    clamping_mode: str | None = "soft",
) -> Value:
    field = warps.checked_displacement(displacement, canvas_size, bounding_boxes)
    return on_positions(coordinates.displace_boxes, bounding_boxes, _name(format), field, clamping_mode)
