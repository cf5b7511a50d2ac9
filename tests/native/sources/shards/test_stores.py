"""Buckets and the Hugging Face Hub, as servers on loopback that answer as their APIs do."""

import itertools
import urllib.parse

import fsspec
import pytest

import native
from native._sources.shards import shard
from tests.native.sources.shards.test_remote import block_order, forked, read, small  # noqa: F401
from tests.native.sources.shards.writers import WRITERS, assert_is_sample, rows_of, write_shards

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture
def memory(tmp_path):
    system, folder = fsspec.filesystem("memory"), f"memory:///{tmp_path.name}"
    yield system, folder
    system.rm(folder, recursive=True)


@pytest.mark.parametrize(
    "pattern",
    ["*.tar", "?.tar", "[ab].tar", "[!a].tar", ".*.tar", "**/*.tar", "*/c.tar", "{b,a}*.tar", "x[1].tar"],
)
def test_a_pattern_means_in_a_bucket_what_it_means_locally(tmp_path, memory, pattern):
    system, folder = memory
    for name in ["a.tar", "b.tar", "ab.tar", "._a.tar", "x[1].tar", "d/c.tar", ".cache/c.tar"]:
        (path := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(WRITERS["tar"](rows_of([0])))
        system.pipe(f"{folder}/{name}", path.read_bytes())
    local, remote = (
        [name.removeprefix(root) for name in native.ShardSource(f"{root}/{pattern}", "jpg").files]
        for root in (f"{tmp_path}/data", folder)
    )
    assert remote == local


def test_a_bucket_names_a_gap_a_folder_and_a_replaced_shard(memory):
    system, folder = memory
    system.pipe(first := f"{folder}/t-0-of-2.tar", WRITERS["tar"](rows_of([0, 1])))
    with pytest.raises(FileNotFoundError, match=r"t-1-of-2\.tar is missing"):
        native.ShardSource(f"{folder}/*.tar", "jpg")
    with pytest.raises(OSError, match="is a folder"):
        native.ShardSource(folder, "jpg")
    shards = native.ShardSource(first, "jpg", "cls")
    system.pipe(first, WRITERS["tar"](rows_of([1, 0])))
    with pytest.raises(native.StorageError, match="has changed"):
        shards[0]


@pytest.fixture
def hub(server, monkeypatch):
    """The options for a Hub whose repository u/d is at the commit `server.commit`, a folder of the server."""
    from huggingface_hub import constants

    # The library reads its settings when it is imported, and asks its default endpoint for some things.
    monkeypatch.setattr(constants, "ENDPOINT", endpoint := server.url + "hub")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    server.commit, server.signature = "one", "a"

    def route(request):
        path, _, query = urllib.parse.unquote(request.path).partition("?")
        if "/tree/" in path:
            commit, _, folder = path.split("/tree/")[1].partition("/")
            found = (server.folder / commit / folder).glob(
                "**/*.*" if "recursive=t" in query.lower() else "*.*"
            )
            files = {str(each.relative_to(server.folder / commit)): each.stat().st_size for each in found}
            return request.send_json(
                [{"type": "file", "path": name, "size": size, "oid": commit} for name, size in files.items()]
            )
        if "/api/" in path:
            return request.send_json({"id": "u/d", "sha": server.commit})
        if "/resolve/" in path:
            return request.send_json(
                {}, 302, Location=f"/{request.path.split('/resolve/')[1]}?{server.signature}"
            )
        return path[1:] if query == server.signature else request.send_json({}, 403)

    monkeypatch.setattr(server, "route", route)
    (server.folder / "one").mkdir()
    return {"storage_options": {"endpoint": endpoint, "token": False}}


def test_the_hub_is_asked_a_few_times_and_sends_each_byte_once(server, hub):
    paths = write_shards(server.folder / "one", "tar", [12] * 10)
    shards = native.ShardSource("hf://datasets/u/d/*.tar", "jpg", "cls", **hub)
    assert sum("/api/" in request for request in server.asked) <= 5
    server.asked.clear()
    server.sent.clear()
    read(shards, block_order(shards))
    assert sum(server.sent) <= sum(path.stat().st_size for path in paths)
    assert not any("/hub/" in request for request in server.asked)


@pytest.mark.parametrize("pattern", ["**/*.tar", "en/*.tar", "*/part-1.tar", "en/part-{1,0}.tar", "en/a b/*"])
def test_a_pattern_means_on_the_hub_what_it_means_locally(server, hub, pattern):
    for folder in ("", "en", "de", "en/a b"):
        (server.folder / "one" / folder).mkdir(exist_ok=True)
        write_shards(server.folder / "one" / folder, "tar", [1, 1])
    local = native.ShardSource(server.folder / "one" / pattern, "jpg").files
    remote = native.ShardSource(f"hf://datasets/u/d/{pattern}", "jpg", **hub).files
    assert remote == [name.replace(f"{server.folder}/one", "hf://datasets/u/d") for name in local]
    assert sum("/tree/" in request for request in server.asked) == 1


def test_the_hub_is_read_at_the_commit_that_was_opened_in_forks_too(server, hub):
    write_shards(server.folder / "one", "tar", [20])
    shards = native.ShardSource("hf://datasets/u/d/part-0.tar", "jpg", "cls", cache_limit=0, **hub)
    (server.folder / "two").mkdir()
    (server.folder / "two/part-0.tar").write_bytes(WRITERS["tar"](rows_of(range(19, -1, -1))))
    server.commit, server.signature = "two", "b"
    assert forked(lambda: assert_is_sample(shards[3], 3))
    assert_is_sample(shards[0], 0)
    assert_is_sample(native.ShardSource(shards.files, "jpg", "cls", **hub)[0], 19)
    with pytest.raises(FileNotFoundError, match=r"part-9\.tar \(no such file"):
        native.ShardSource("hf://datasets/u/d/part-9.tar", "jpg", **hub)


@pytest.fixture
def gcs(server, monkeypatch):
    """The options for a Google Cloud Storage whose bucket is the server's folder."""
    # A client otherwise probes the machine's metadata server, even if it is anonymous.
    for name in ("GCSFS_NO_TELEMETRY", "DO_NOT_TRACK", "NO_GCE_CHECK"):
        monkeypatch.setenv(name, "true")
    monkeypatch.setenv("GCE_METADATA_HOST", f"127.0.0.1:{server.server_port}")
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", endpoint := server.url.rstrip("/"))

    def about(path):
        status = path.stat()
        return {
            "kind": "storage#object",
            "name": path.name,
            "size": status.st_size,
            "etag": status.st_mtime_ns,
        }

    def route(request):
        path, _, query = urllib.parse.unquote(request.path).partition("?")
        name = path.partition("/o/")[2]
        if path.startswith("/download/"):
            return name
        if name:
            return request.send_json(about(server.folder / name))
        prefix = urllib.parse.parse_qs(query).get("prefix", [""])[0]
        found = [each for each in server.folder.glob("*.tar") if each.name.startswith(prefix)]
        return request.send_json({"kind": "storage#objects", "items": list(map(about, found))})

    monkeypatch.setattr(server, "route", route)
    return {"storage_options": {"endpoint_url": endpoint, "token": "anon", "project": "p"}}


def test_google_cloud_storage_is_read_in_forks_and_fails_at_once(server, gcs, monkeypatch):
    monkeypatch.setattr(shard, "BLOCK_BYTES", 1)
    paths = write_shards(server.folder, "tar")
    shards = native.ShardSource("gs://bucket/part-?.tar", "jpg", "cls", **gcs)
    assert shards.files == ["gs://bucket/part-0.tar", "gs://bucket/part-1.tar"]
    assert_is_sample(shards[0], 0)
    assert forked(lambda: assert_is_sample(shards[7], 7))
    paths[0].write_bytes(WRITERS["tar"](rows_of(range(4, -1, -1))))
    with pytest.raises(native.StorageError, match="has changed"):
        shards[2]
    server.faults = itertools.repeat(403)
    server.asked.clear()
    with pytest.raises(native.StorageError, match=r"gs://bucket/part-1\.tar \(.*Forbidden"):
        shards[9]
    assert len(server.asked) == 1
