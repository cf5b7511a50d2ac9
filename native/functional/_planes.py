"""The form in which an image travels between operators."""

from typing import Any, Literal, TypeAlias

import jax
import numpy as np
from PIL import Image

from native import host
from native.kernels import Array, namespace

__all__ = ["Picture", "Planes", "Size", "as_picture", "channels_of", "size_of", "where"]

Layout: TypeAlias = Literal["HWC", "CHW", "HW"]
Size: TypeAlias = tuple[int, int]


@jax.tree_util.register_pytree_node_class
class Planes:
    """An array image, held planar because kernels run several times faster that way.

    Attributes:
        data: `(..., C, H, W)`, on NumPy or JAX.
        pillow: whether it gets the pixels that Pillow would give, or those of torchvision's tensor functions.
            The two differ by up to 13 levels. Only uint8 images can follow Pillow.
        layout: the order of the axes that `array` gives to users' code.
    """

    __slots__ = ("data", "layout", "pillow")

    def __init__(self, data: Array, pillow: bool = False, layout: Layout = "CHW") -> None:
        self.data = data
        self.pillow = pillow
        self.layout = layout

    @classmethod
    def of(cls, array: Array, layout: Layout | None = None, pillow: bool = True) -> "Planes":
        """Wrap `(..., H, W, C)` or `(H, W)`, or an array in `layout`. A uint8 image follows Pillow."""
        if layout is None:
            if getattr(array, "ndim", 0) < 2:
                found = f"shape {array.shape}" if hasattr(array, "shape") else type(array).__name__
                raise TypeError(f"An image must be an array of shape (H, W, C) or (H, W), but got {found}.")
            layout = "HW" if array.ndim == 2 else "HWC"
        if layout == "HW":
            array = array[..., None, :, :]
        elif layout == "HWC":
            last = array.ndim - 1
            array = array.transpose(*range(last - 2), last, last - 2, last - 1)
        return cls(array, pillow and array.dtype == np.uint8, layout)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `array`."""
        *lead, channels, rows, columns = self.data.shape
        axes = {"H": rows, "W": columns, "C": channels}
        return (*lead, *(axes[name] for name in self.layout))

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def array(self) -> Array:
        """The pixels in `layout`."""
        if self.layout == "HW":
            return self.data[..., 0, :, :]
        if self.layout == "CHW":
            return self.data
        last = self.data.ndim - 1
        return self.data.transpose(*range(last - 2), last - 1, last, last - 2)

    def replace(self, data: Array) -> "Planes":
        """The same kind of image, with other pixels."""
        layout = "HWC" if self.layout == "HW" and data.shape[-3] != 1 else self.layout
        return Planes(data, self.pillow and data.dtype == np.uint8, layout)

    def tree_flatten(self) -> tuple[tuple[Array], tuple[bool, Layout]]:
        return (self.data,), (self.pillow, self.layout)

    @classmethod
    def tree_unflatten(cls, static: tuple[bool, Layout], children: tuple[Array]) -> "Planes":
        return cls(children[0], *static)

    def __repr__(self) -> str:
        return f"Planes({self.dtype}{list(self.shape)}, pillow={self.pillow}, layout={self.layout!r})"


Picture: TypeAlias = Image.Image | Planes


def as_picture(value: Any) -> Picture:
    """A PIL image or `Planes` as it is, and `Planes.of` anything else."""
    return value if isinstance(value, Planes | Image.Image) else Planes.of(value)


def planes_of(image: Picture) -> Planes:
    return image if isinstance(image, Planes) else Planes.of(host.to_pixels(image))


def size_of(image: Picture) -> Size:
    """(height, width)."""
    return image.data.shape[-2:] if isinstance(image, Planes) else (image.height, image.width)


def channels_of(image: Picture) -> int:
    return image.data.shape[-3] if isinstance(image, Planes) else len(image.getbands())


def host_pixels(image: Planes, *params: Any) -> np.ndarray | None:
    """The image as `(H, W, C)`, if it is one that Pillow can stand in for on the host."""
    data = image.data
    if image.pillow and data.ndim == 3 and len(data) in (1, 3) and namespace(data, *params) is np:
        return data.transpose(1, 2, 0)
    return None


def either(image: Picture, on_pillow: Any, on_planes: Any, *params: Any) -> Picture:
    """Run an operation in the form that suits the image.

    `on_pillow(pil_image)` is used wherever it can be, since Pillow outruns NumPy. `on_planes(data, pillow)`
    is used otherwise. `params` are the operation's values that may be traced.
    """
    if not isinstance(image, Planes):
        return on_pillow(image)
    if (pixels := host_pixels(image, *params)) is not None:
        return image.replace(host.to_pixels(on_pillow(host.from_pixels(pixels))).transpose(2, 0, 1))
    return image.replace(on_planes(image.data, image.pillow))


def on_array(image: Picture, kernel: Any) -> Picture:
    """`kernel(data)`, where torchvision treats a PIL image as a tensor. The mode is kept."""
    planes = planes_of(image)
    data = kernel(planes.data)
    if isinstance(image, Planes) or namespace(data) is not np:
        return planes.replace(data)
    return host.from_pixels_like(data.transpose(1, 2, 0), image)


def where(chosen: Any, change: Any, image: Picture) -> Picture:
    """`change(image)` if `chosen`, which may be traced. `change` must keep the shape and dtype."""
    xp = namespace(chosen)
    if xp is np:
        return change(image) if chosen else image
    planes = planes_of(image)
    return planes.replace(xp.where(chosen, change(planes).data, planes.data))
