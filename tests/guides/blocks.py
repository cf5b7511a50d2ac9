"""Running a guide's code blocks, and comparing what its two sides leave behind."""

import re
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np

GUIDES = Path(__file__).parents[2] / "migration_guides"
SIDES = ("Before", "After", "Both")
_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(guide):
    return (GUIDES / f"{guide}.md").read_text(encoding="utf-8")


def run(guide, side, section=None, **given):
    """The variables that one side leaves, in the whole guide or under one heading."""
    text = text_of(guide)
    start = text.index(f"\n## {section}\n") if section else 0
    stop = f"{text}\n## ".index("\n## ", start + 1) if section else len(text)
    variables = {"__name__": f"{guide} {side}", **given}
    for block in _BLOCK.finditer(text, start, stop):
        label = block[1].partition("\n")[0].removeprefix("# ")
        assert label in SIDES, f"A block of {guide}.md starts with {label!r}, which is none of {SIDES}."
        if label in (side, "Both"):
            # Blank lines give a traceback the guide's own line numbers.
            source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
            exec(compile(source, str(GUIDES / f"{guide}.md"), "exec"), variables)
    return variables


def assert_agree(ours, theirs, atol=0.0, kind=object):
    """Nests of the same shape, whose arrays agree and on our side are of `kind`."""
    if isinstance(theirs, Mapping):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_agree(ours[key], theirs[key], atol, kind)
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_agree(*pair, atol, kind)
    elif isinstance(theirs, str | int):
        assert ours == theirs
    else:
        assert isinstance(ours, kind)
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        narrowed = jax.dtypes.canonicalize_dtype
        assert (ours.shape, narrowed(ours.dtype)) == (theirs.shape, narrowed(theirs.dtype))
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=atol)
