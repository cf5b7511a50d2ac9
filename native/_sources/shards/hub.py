"""Files in a repository of the Hugging Face Hub.

The Hub allows few calls of its API. So a repository is read at the commit that it had when it was opened,
which can't change and needs no checks, and each folder is listed once.
"""

import re
import threading
import urllib.parse
from collections.abc import Mapping
from typing import Any

from native._sources.shards import retrying
from native._sources.shards.process import require
from native._sources.shards.retrying import StatusError
from native._sources.shards.store import PURPOSE, Pieces, Store, Version, fixed_start


class HubStore(Store):
    """`options` are those of `huggingface_hub.HfFileSystem`."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._hub = _module("huggingface_hub")
        super().__init__(url, options)
        self._lock = threading.Lock()
        self._commits: dict[tuple[str, str, str], str] = {}
        self._listings: dict[tuple[str, str, bool], dict[str, Any]] = {}
        self._files: dict[tuple[str, str], Any] = {}
        self._redirects: dict[str, str] = {}

    def matches(self, pattern: str) -> list[str]:
        start = fixed_start(pattern)
        folder, rest = self._system.resolve_path(start.rstrip("/")), pattern[len(start) :]
        wanted = re.compile(require("fsspec.utils", PURPOSE).glob_translate(rest))
        paths = self._listing(folder, folder.path_in_repo, recursive="/" in rest or "**" in rest)
        names = (path.removeprefix(folder.path_in_repo).lstrip("/") for path in paths)
        return [start + name for name in names if wanted.match(name)]

    def version(self, url: str, again: bool = False) -> Version:
        with self._lock:
            place = self._system.resolve_path(url)
        root, path = self._root(place), place.path_in_repo
        entry = self._files.get((root, path)) or self._listing(place, path.rpartition("/")[0]).get(path)
        if entry is None:
            raise FileNotFoundError(path)
        return Version(entry.size, entry.blob_id, "blob_id", f"{root}/{urllib.parse.quote(path)}")

    def _root(self, place: Any) -> str:
        """The address of a repository's files at its commit."""
        with self._lock:
            if (key := (place.repo_type, place.repo_id, place.revision)) not in self._commits:
                about = self._api().repo_info(
                    place.repo_id, repo_type=place.repo_type, revision=place.revision
                )
                self._commits[key] = about.sha
        kind = "" if place.repo_type == "model" else f"{place.repo_type}s/"
        return f"{self._system.endpoint}/{kind}{place.repo_id}/resolve/{self._commits[key]}"

    def _listing(self, place: Any, folder: str, recursive: bool = False) -> dict[str, Any]:
        """The files in a folder, by their paths in the repository."""
        root = self._root(place)
        with self._lock:
            if (key := (root, folder, recursive)) not in self._listings:
                commit = root.rpartition("/")[2]
                entries = self._api().list_repo_tree(
                    place.repo_id, folder, recursive=recursive, revision=commit, repo_type=place.repo_type
                )
                self._listings[key] = {entry.path: entry for entry in entries if hasattr(entry, "blob_id")}
                self._files |= {(root, path): entry for path, entry in self._listings[key].items()}
        return self._listings[key]

    def read(self, url: str, start: int, stop: int, version: Version) -> tuple[Pieces, bool | None]:
        utils, wanted = _module("huggingface_hub.utils"), {"Range": f"bytes={start}-{stop - 1}"}

        def ask(address: str, headers: Mapping[str, str]) -> Any:
            return utils.get_session().get(address, headers={**headers, **wanted}, timeout=retrying.STALL_S)

        # The Hub counts each redirect to its storage too, so one is followed for as long as it is good.
        reply = ask(signed, {}) if (signed := self._redirects.get(version.address)) else None
        if reply is None or reply.status_code >= 400:
            self._redirects.pop(version.address, None)
            reply = ask(version.address, utils.build_hf_headers(token=self._system.token))
            if reply.status_code >= 400:
                raise StatusError(reply.status_code)
            if reply.history and not str(reply.url).startswith(self._system.endpoint):
                self._redirects[version.address] = str(reply.url)
        return [reply.content], True

    def _api(self) -> Any:
        return self._hub.HfApi(endpoint=self._system.endpoint, token=self._system.token)


def _module(name: str) -> Any:
    return require(name, "Reading from the Hugging Face Hub", "huggingface_hub")
