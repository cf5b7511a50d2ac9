"""The one device that a Tensor can be on."""

from __future__ import annotations

from typing import Any

from datarax_compat._tensor.bridge import TorchArgument

TO_ACCELERATOR = (
    "A Tensor always lives in host memory. A DataLoader puts its batches on JAX's device; "
    "elsewhere, call jax.device_put(tensor)."
)


class device(TorchArgument):
    """The host, as `torch.device("cpu")` names it. Any other device is refused."""

    __slots__ = ()
    type = "cpu"
    index = None

    def __init__(self, type: Any = "cpu") -> None:
        check_device(type)

    def _as_torch(self, torch: Any) -> Any:
        return torch.device("cpu")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) or (type(other).__module__ == "torch" and str(other) == "cpu")

    def __hash__(self) -> int:
        return hash(self.type)

    def __str__(self) -> str:
        return self.type

    def __repr__(self) -> str:
        return "device(type='cpu')"


def check_device(value: Any) -> None:
    if value is not None and str(value) not in ("cpu", "cpu:0"):
        raise RuntimeError(f"Can't use the device {value!r}. {TO_ACCELERATOR}")


CPU = device()
