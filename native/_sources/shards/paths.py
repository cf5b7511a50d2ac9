"""Turns paths, globs and brace patterns into the list of shards."""

import collections
import glob
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from native._sources.shards import remote

_MOST_SHARDS = 1_000_000
_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{}]*,[^{}]*))\}")


def expand(files: Any, options: Mapping[str, Any]) -> list[str]:
    """Absolute paths and URLs. A list and braces keep their order, and a glob's matches are sorted."""
    patterns = [files] if isinstance(files, str | os.PathLike) else files
    if not isinstance(patterns, Iterable) or isinstance(patterns, bytes | set | frozenset):
        raise TypeError(
            f"files must be a path, a pattern or a list of those, but is a {type(files).__name__}."
        )
    names = [name for pattern in patterns for name in _names(os.fspath(pattern), options)]
    if not names:
        raise ValueError("files is empty. Give at least one shard.")
    name, count = collections.Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"files names {name} {count} times, which would repeat its samples. Name it once.")
    return names


def expand_braces(pattern: str) -> list[str]:
    """The shell's `{a,b}` and `{00..12}`.

    >>> expand_braces("{a,b}-{09..10}")
    ['a-09', 'a-10', 'b-09', 'b-10']
    """
    names = [""]
    end = 0
    for match in _BRACES.finditer(pattern):
        first, last, listed = match.groups()
        count = listed.count(",") + 1 if listed else abs(int(last) - int(first)) + 1
        if len(names) * count > _MOST_SHARDS:
            raise ValueError(f"{pattern} names over {_MOST_SHARDS:,} shards, which is the limit.")
        choices = listed.split(",") if listed else _numbers(first, last)
        names = [name + pattern[end : match.start()] + choice for name in names for choice in choices]
        end = match.end()
    return [name + pattern[end:] for name in names]


def _numbers(first: str, last: str) -> list[str]:
    padded = any(len(bound) > 1 and bound.startswith("0") for bound in (first, last))
    width, step = max(len(first), len(last)) if padded else 0, 1 if int(first) <= int(last) else -1
    return [str(number).zfill(width) for number in range(int(first), int(last) + step, step)]


def _names(pattern: str, options: Mapping[str, Any]) -> list[str]:
    if remote.is_url(pattern):
        return [url for part in expand_braces(pattern) for url in remote.matches(part, options)]
    pattern = os.path.expanduser(pattern.removeprefix("file://"))
    parts = [pattern] if os.path.exists(pattern) else expand_braces(pattern)
    return [os.path.abspath(path) for part in parts for path in _matches(part)]


def _matches(pattern: str) -> list[str]:
    if os.path.isdir(pattern):
        example = os.path.join(pattern, "train-*.tar")
        raise IsADirectoryError(f"{pattern} is a folder. Name the shards in it, as in {example!r}.")
    paths = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    if not (paths := sorted(path for path in paths if not os.path.isdir(path))):
        raise FileNotFoundError(f"No shard matches {pattern}. Correct the path, or fetch the missing file.")
    return paths
