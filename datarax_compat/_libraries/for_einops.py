"""An einops backend for this package's tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

from datarax_compat._tensor import OwnTensor, Tensor, creation, joining, products


class _Operations:
    """What einops asks of a backend, beyond the `shape` and `reshape` that it calls on a tensor itself."""

    framework_name = "datarax_compat"

    def is_appropriate_type(self, value: object) -> bool:
        return isinstance(value, OwnTensor)

    def is_float_type(self, x: Tensor) -> bool:
        return x.is_floating_point()

    def from_numpy(self, x: Any) -> Tensor:
        return creation.from_numpy(x)

    def to_numpy(self, x: Tensor) -> Any:
        return x.numpy()

    def arange(self, start: int, stop: int) -> Tensor:
        return creation.arange(start, stop)

    def transpose(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return x.permute(axes)

    def reduce(self, x: Tensor, operation: str, axes: Sequence[int]) -> Tensor:
        return getattr(x, {"min": "amin", "max": "amax"}.get(operation, operation))(axes)

    def stack_on_zeroth_dimension(self, tensors: Sequence[Tensor]) -> Tensor:
        return joining.stack(tensors)

    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return joining.cat(tensors, axis)

    def add_axis(self, x: Tensor, new_position: int) -> Tensor:
        return x.unsqueeze(new_position)

    def add_axes(self, x: Tensor, n_axes: int, pos2len: Mapping[int, int]) -> Tensor:
        for position in sorted(pos2len):
            x = x.unsqueeze(position)
        return x.expand([pos2len.get(position, -1) for position in range(n_axes)])

    def tile(self, x: Tensor, repeats: Sequence[int]) -> Tensor:
        return x.repeat(repeats)

    def einsum(self, pattern: str, *operands: Tensor) -> Tensor:
        return products.einsum(pattern, *operands)


_backends: list[type] = []


def add_backend(backends: Any) -> None:
    # einops finds a backend among the subclasses, which Python holds only weakly.
    _backends.append(type("TensorBackend", (_Operations, backends.AbstractBackend), {}))
