"""Small functions from the top level of torch and torchvision, which data code calls in passing."""

from typing import Any

__all__ = ["disable_beta_transforms_warning", "get_image_backend", "set_image_backend"]


def disable_beta_transforms_warning() -> None:
    """Does nothing, as in torchvision, which no longer has that warning."""


def get_image_backend() -> str:
    """Always "PIL"."""
    return "PIL"


def set_image_backend(backend: str) -> None:
    """Accepts "PIL", and raises a `ValueError` for any other."""
    if backend != get_image_backend():
        raise ValueError(f"The only image backend is 'PIL', but got {backend!r}. Leave the call out.")


def _assert(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)
