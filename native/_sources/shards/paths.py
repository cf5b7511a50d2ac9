"""Turns paths, globs and brace patterns into the list of shards."""

import collections
import fnmatch
import glob
import inspect
import math
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from braceexpand import braceexpand

from native._sources.shards.file import MissingShardError
from native._sources.shards.process import require
from native._sources.shards.remote import Stores
from native._sources.shards.store import PURPOSE
from native._sources.shards.urls import is_http, is_url, shown

_MOST_SHARDS = 1_000_000
_CHOICES = re.compile(r"\{(?:(-?\d+)\.\.(-?\d+)(?:\.\.-?\d+)?|([^{}]*))\}")
_NUMBERED = re.compile(r"(.*?)(\d+)-of-(\d+)(?:-[0-9a-f]{16})?([^/]*)")
"""As in train-00003-of-00016.parquet. Hugging Face once put each shard's own hash after the count."""


def expand(files: Any, stores: Stores) -> list[str]:
    """Absolute paths and URLs. A list and braces keep their order, and a glob's matches are sorted."""
    patterns = [files] if isinstance(files, str | os.PathLike) else files
    if not isinstance(patterns, Iterable) or isinstance(patterns, bytes | set | frozenset | Mapping):
        raise TypeError(
            f"files must be a path, a pattern or a list of those, but is a {type(files).__name__}."
        )
    parts = [part for pattern in patterns for part in _listed(os.fspath(pattern))]
    names = [name for part in parts for name in _names(part, stores)]
    if not names:
        raise ValueError("files is empty. Give at least one shard.")
    check_named_once(names, names)
    return names


def check_named_once(files: list[Any], names: list[str]) -> None:
    file, count = collections.Counter(files).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"files names {described(names[files.index(file)])} {count} times, which would repeat its "
            "samples. Name it once."
        )


def described(name: str) -> str:
    return shown(name) if is_url(name) else name


def _listed(pattern: str) -> list[str]:
    """WebDataset puts "::" between shards, and fsspec between a file system and the file that it opens."""
    parts = re.split(r"::(?=\w+://)" if is_http(pattern) else r"::(?![^\[/]*\])", pattern)
    if len(parts) == 1 or os.path.exists(pattern) or _opens_a_file(parts[0]):
        return [pattern]
    return parts


def _opens_a_file(start: str) -> bool:
    if "://" not in start:
        return re.fullmatch(r"[a-z]+", start) is not None and not os.path.exists(start)
    if is_http(start):
        return False
    system = require("fsspec", PURPOSE).get_filesystem_class(start.partition("://")[0])
    return bool({"fo", "target_protocol"} & inspect.signature(system.__init__).parameters.keys())


def _names(pattern: str, stores: Stores) -> list[str]:
    if is_url(pattern):
        return [url for part in _expand_braces(pattern) for url in _remote_matches(part, stores)]
    pattern = os.path.expanduser(pattern.removeprefix("file://"))
    parts = [pattern] if os.path.exists(pattern) else _expand_braces(pattern)
    return [os.path.abspath(path) for part in parts for path in _local_matches(part)]


def _expand_braces(pattern: str) -> list[str]:
    # Counted first, since the expansion holds each range in memory before it gives a name.
    counts = (
        abs(int(last) - int(first)) + 1 if first else listed.count(",") + 1
        for first, last, listed in _CHOICES.findall(pattern)
    )
    if math.prod(counts) > _MOST_SHARDS:
        raise ValueError(f"{shown(pattern)} names over {_MOST_SHARDS:,} shards, which is the limit.")
    try:
        return list(braceexpand(pattern, escape=False))
    except ValueError:
        # A lone brace is a part of the name.
        return [pattern]


def _local_matches(pattern: str) -> list[str]:
    if os.path.isdir(pattern):
        example = os.path.join(pattern, "train-*.tar")
        raise IsADirectoryError(f"{pattern} is a folder. Name the shards in it, as in {example!r}.")
    if os.path.exists(pattern):
        return [pattern]
    if not (paths := sorted(path for path in glob.glob(pattern, recursive=True) if not os.path.isdir(path))):
        raise FileNotFoundError(f"No shard matches {pattern}. Correct the path, or fetch the missing file.")
    _check_no_gap(paths, pattern)
    return paths


def _remote_matches(pattern: str, stores: Stores) -> list[str]:
    # A "?" starts a query in an HTTP URL, and elsewhere if a parameter follows.
    head = pattern.partition("?")[0] if is_http(pattern) else re.split(r"\?\w+=|::", pattern)[0]
    if not re.search(r"[*]" if is_http(pattern) else r"[*?[]", head):
        return [pattern]
    store = stores.of(pattern)
    found = store.retrying(lambda: store.matches(pattern), shown(pattern))
    # As locally, a name that starts with a dot is matched only by a part of the pattern that does.
    dotted = [part for part in head.split("/") if part.startswith(".")]
    urls = sorted(
        url
        for url in found
        if all(
            any(fnmatch.fnmatchcase(part, each) for each in dotted)
            for part in url.partition("::")[0].split("/")
            if part.startswith(".")
        )
    )
    if not urls and not re.search(r"[*?]", head):
        # The brackets may be a part of the name.
        return [pattern]
    if not urls:
        raise MissingShardError(
            f"No shard matches {shown(pattern)}. Where a server lists no files, use braces, as in "
            "train-{000..127}.tar."
        )
    _check_no_gap([url.partition("::")[0] for url in urls], head)
    return urls


def _check_no_gap(names: list[str], pattern: str) -> None:
    """Raises if the names give the number of shards, and one that the pattern would match is missing."""
    sets: dict[tuple[str, str, str], list[str]] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, names)):
        start, number, count, end = match.groups()
        sets.setdefault((start, count, end), []).append(number)
    wanted = re.split(r"[/\\]", pattern)[-1]
    for (start, count, end), spelled in sets.items():
        numbers, width = set(map(int, spelled)), min(map(len, spelled))
        if int(count) > _MOST_SHARDS or max(numbers) > int(count):
            continue
        gaps = []
        # Some writers count from 0, and some from 1.
        for first in {0, 1} - ({1} if 0 in numbers else {0} if int(count) in numbers else set()):
            missing = (
                f"{start}{number:0{width}}-of-{count}{end}"
                for number in range(first, first + int(count))
                if number not in numbers
            )
            gaps.append([name for name in missing if fnmatch.fnmatchcase(os.path.basename(name), wanted)])
        if all(gaps):
            raise MissingShardError(
                f"{shown(pattern)} matches {len(numbers)} of {int(count)} shards, and {shown(gaps[0][0])} is "
                "missing. Fetch what is missing or, to read only those that are there, name them in a list."
            )
