"""A program written against the last release's names, arguments and flags keeps working."""

import enum
import functools
import importlib
import json
from pathlib import Path

import pytest

from tests.released import surface

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())


def losses(released, now):
    """The calls that the parameters `released` allowed, and that those of `now` refuse or read otherwise."""
    old, new = released.split(), now.split()
    by_place = [[each for each in side if each[0] not in ":*"] for side in (old, new)]
    by_name = {each.lstrip(":").partition("=")[0]: each for each in new if each[0] not in "/*"}
    stars = {each.count("*") for each in new}
    found, matched = [], set()
    for each in old:
        name, _, default = each.lstrip(":/").partition("=")
        if each[0] == "*":
            # Named arguments may take the place of a catch-all that only passed them on.
            found += [] if each.count("*") in stars or len(new) > len(old) else [each]
            continue
        match = by_name.get(name)
        if each[0] != ":":
            place = by_place[0].index(each)
            there = by_place[1][place] if place < len(by_place[1]) else None
            match = there if each[0] == "/" or name in ("self", "cls") or there == match else None
        matched.add(match)
        if match is None or (default and match.partition("=")[2] != default):
            found.append(each)
    return found + [f"new {each}" for each in new if each not in matched and not set("=*") & set(each)]


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ("a b=1 :c=2 :d=3", []),
        ("a b=1 c=2", []),
        ("b=1 a :c=2", ["a", "b=1", "new a"]),
        ("a b=2 :c=2", ["b=1"]),
        ("a :b=1 :c=2", ["b=1"]),
        ("a b=1", [":c=2"]),
        ("a b=1 :c=2 :d", ["new :d"]),
    ],
)
def test_the_comparison_sees_each_kind_of_loss(now, expected):
    assert losses("a b=1 :c=2", now) == expected


def test_no_name_or_argument_is_lost():
    lost = {}
    for path, released in RELEASED["names"].items():
        module, name = path.split(":")
        try:
            value = functools.reduce(getattr, name.split("."), importlib.import_module(module))
        except (ImportError, AttributeError) as error:
            # The extra of that name may not be installed.
            if getattr(error, "name", None) != "grain":
                lost[path] = "gone"
            continue
        # An enumeration's signature is Python's own, and differs among its versions.
        if isinstance(value, enum.EnumType):
            continue
        if released is not None and (found := losses(released, surface.parameters(value) or "")):
            lost[path] = found
    assert not lost


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_no_flag_is_lost(command):
    assert set(RELEASED["flags"][command]) <= set(surface.flags(command))
