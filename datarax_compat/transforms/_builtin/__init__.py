"""The built-in transforms, with one module for each family: its functions, and its v1 and v2 classes.

A function with no suffix has v2's signature, checks its arguments and hands the pixels to `native`. Its twin
`name_v1` adds v1's refusals. Users know both `NameV1` and `NameV2` as `Name`. The abstract `_Name` holds what
they share: the docstring, the arguments and the native operator.
"""

# ruff: noqa: F401
from datarax_compat.transforms._builtin import (
    annotations,
    bridge,
    color,
    containers,
    conversions,
    crops,
    distortions,
    filters,
    flips,
    mixing,
    padding,
    pixels,
    policies,
    resizes,
    tone,
    videos,
    warps,
    zooms,
)
