"""The built-in transforms, with one module for each family: its functions, and its v1 and v2 classes.

A function with no suffix has v2's signature, checks its arguments and hands the pixels to `native`. Its twin
`name_v1` adds v1's refusals. `TransformBase` describes the classes.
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
