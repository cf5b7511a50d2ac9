"""What the transforms of every family are built from: base classes, checks, and v2's dispatch by type."""

# The public modules reach these as attributes.
# ruff: noqa: F401
from datarax_compat.transforms._core import (
    dispatch,
    exports,
    interpolation,
    private_helpers,
    samples,
    shapes,
    transform,
    values,
)
