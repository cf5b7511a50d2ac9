"""Pickles every transform of a release, in a dict by the text that makes it.

From that release's checkout, `python -m tests.released.pickles FILE` with this file copied in.
"""

import contextlib
import pickle
import sys
from pathlib import Path

from datarax_compat.timm import data
from tests.compat.transforms.cases import CASES
from tests.compat.transforms.sides import OURS

TIMM = [
    "create_transform(16)",
    "create_transform((16, 20), crop_mode='border')",
    "create_transform(16, True, auto_augment='rand-m9-mstd0.5-inc1', re_prob=0.9, re_mode='pixel')",
]


def make(version, text):
    return eval(text, dict(vars(data))) if version == "timm" else OURS.make(version, text)


if __name__ == "__main__":
    stored = {("timm", text): make("timm", text) for text in TIMM}
    for version in ("v1", "v2"):
        module = getattr(OURS, version)
        names = [*module.__all__, *(f"functional.{name}" for name in module.functional.__all__)]
        stored |= {(version, name): value for name in names if callable(value := make(version, name))}
    # One row for each class, of those that can be made and pickled.
    kinds = {}
    for case in CASES:
        with contextlib.suppress(Exception):
            pickle.dumps(value := make(*case))
            kinds[type(value)] = case, value
    Path(sys.argv[1]).write_bytes(pickle.dumps(stored | dict(kinds.values())))
