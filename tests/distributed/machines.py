"""A run on 2 processes that resumes on 4: `python -m tests.distributed.machines PHOTOS FOLDER`.

Each process writes what it saw to FOLDER, for test_machines.py to judge.
"""

import io
import itertools
import json
import multiprocessing.connection
import os
import pickle
import random
import socket
import sys
import tarfile
import unittest.mock
import warnings
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

import datarax_compat
import native
from datarax_compat import DataLoader, cat, datasets, stack
from datarax_compat.utils.data import (
    BlockShuffleSampler,
    BucketSampler,
    DistributedSampler,
    IterableDataset,
    SubsetRandomSampler,
)
from native._sources import files
from native._sources.shards import shard
from native._sources.shards.file import LocalFile
from native._sources.shards.remote import RemoteFile
from tests.distributed.samples import BATCH, COUNT, chain, make_dataset, make_loader

SAVED_AFTER = 4
"""Steps, which is one into the second epoch."""


@jax.jit
def step(weights, images, labels, valid):
    def loss(weights):
        logits = images.reshape(len(images), -1) @ weights
        return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, COUNT) * valid[:, None]).sum() / BATCH

    return weights - 0.1 * jax.grad(loss)(weights)


def held(batch):
    """For each array, its global shape and the rows that this process holds, by their places."""

    def rows(array):
        shards = array.addressable_shards
        places = np.arange(len(array))
        return array.shape, {
            place: row
            for shard in shards
            for place, row in zip(places[shard.index[0]].tolist(), np.asarray(shard.data), strict=True)
        }

    return [rows(array) for array in jax.tree.leaves(batch)]


def watched(batches):
    """The batches' rows, and the samples that were decoded for them."""
    with mock.patch.object(files, "read_files", wraps=files.read_files) as read:
        rows = [held(batch) for batch in batches]
    paths = [Path(path) for call in read.call_args_list for path in call.args[0]]
    return {"batches": rows, "decoded": [int(path.parent.name) for path in paths]}


def train(root, sharding=None, seed=0, saved=None):
    """Three epochs, or what is left of them after `saved`."""
    loader = make_loader(make_dataset("whole", root), seed, sharding=sharding)
    weights, report = np.zeros((3 * 8 * 8, COUNT), np.float32), {}
    if saved:
        loader.load_state_dict(json.loads(saved["loader"]))
        weights = saved["weights"]

    def steps():
        nonlocal weights
        epochs = itertools.chain.from_iterable([loader] * (2 if saved else 3))
        for done, batch in enumerate(epochs, SAVED_AFTER + 1 if saved else 1):
            weights = jax.block_until_ready(step(weights, *batch))
            if done == SAVED_AFTER:
                report["saved"] = {"loader": json.dumps(loader.state_dict()), "weights": np.asarray(weights)}
            yield batch

    return (
        watched(steps()) | report | {"weights": np.asarray(weights), "counted": loader._session.tally.samples}
    )


def own_dataset(way, root, sharding=None, seed=0):
    loader = make_loader(make_dataset(way, root), seed, sharding=sharding)
    return {"batches": [held(batch) for batch in loader], "decoded": loader.dataset.loaded}


def from_shards(root, folder, sharding=None, seed=0, remote=False):
    """The batches' rows, and the share of the photos' bytes that was read for them."""
    paths = sorted(root.glob("*/*.png"))
    with tarfile.open(archive := folder / f"{seed}.tar", "w") as tar:
        for path in paths:
            tar.add(path, path.relative_to(root))
    kind, method = (RemoteFile, "_download") if remote else (LocalFile, "_read")
    with mock.patch.object(shard, "BLOCK_BYTES", 40_000):
        files = f"local://{archive}" if remote else archive
        dataset = datasets.Shards(files, "png", "__folder__", chain(), offsets_dir=folder)
    order = {"shuffle": None, "sampler": BlockShuffleSampler(dataset, 80_000)} if remote else {}
    with mock.patch.object(kind, method, autospec=True, side_effect=getattr(kind, method)) as read:
        batches = list(map(held, make_loader(dataset, seed, sharding=sharding, **order)))
    size = sum(call.args[2] for call in read.call_args_list)
    return {"batches": batches, "share": size / sum(path.stat().st_size for path in paths)}


BAD = [1, 3, 4, 5, 6, 7, *range(8, 16), 19]
"""With all of one process's rows of the first batch, and all of the second batch."""


def dirty(way, root, sharding=None, state=None):
    """The batches' rows, the samples that were skipped, and the state after one batch."""
    dataset = make_dataset(way, root)
    samples = (dataset if way == "whole" else dataset.photos).samples
    for index in BAD:
        samples[index] = __file__, index
    loader = make_loader(dataset, shuffle=False, sharding=sharding, on_error="skip")
    if state:
        loader.load_state_dict(state)
    with warnings.catch_warnings(action="ignore"):
        batches = [(held(batch), loader.state_dict()) for batch in loader]
    skipped = [index for index, _ in loader.skipped]
    return {"batches": [rows for rows, _ in batches], "state": batches[0][1], "skipped": skipped}


def after_one_process(sharding):
    """What follows a state that was saved inside a batch, by a loader that moved samples up."""
    dataset = [None, *range(1, 16)]
    options = {"on_error": "skip", "pad_last": True}
    alone = DataLoader(Checked(dataset), BATCH, sampler=Ranked(range(16)), **options)
    as_if_alone = unittest.mock.patch("datarax_compat.distributed.is_initialized", lambda: False)
    with warnings.catch_warnings(action="ignore"), as_if_alone:
        next(iter(alone))
    loader = DataLoader(Checked(dataset), BATCH, sampler=Ranked(range(16)), sharding=sharding, **options)
    loader.load_state_dict(alone.state_dict())
    return list(map(held, loader))


class Ranked(list):
    rank = 0


class Checked(list):
    def __getitem__(self, index):
        return int(super().__getitem__(index))


def from_buckets(folder, sharding, rank):
    """The batches' rows, and the blocks of the samples that this process loads."""
    with tarfile.open(archive := folder / f"labels-{rank}.tar", "w") as tar:
        for index in range(101):
            (member := tarfile.TarInfo(f"{index}.cls")).size = len(text := b"%d" % index)
            tar.addfile(member, io.BytesIO(text))
    with mock.patch.object(shard, "BLOCK_BYTES", 4096):
        dataset = datasets.Shards(archive, None, "cls", offsets_dir=folder)
        blocks = BlockShuffleSampler(dataset, 8192, seed=0)
    sizes = [(1, 1 + index % 2) for index in range(101)]
    buckets = BucketSampler(dataset, [(1, 1), (1, 2)], BATCH, image_sizes=sizes, sampler=blocks)
    batches = list(map(held, DataLoader(dataset, batch_sampler=buckets, sharding=sharding)))
    own = [index for ((_, rows),) in batches for index in rows.values()]
    return {"batches": batches, "blocks": set(dataset._source._blocks_of(np.array(own)).tolist())}


def make_pipeline(root, sharding=None, seed=0):
    source = native.ImageFileSource(sorted(root.glob("*/*.png")), np.arange(COUNT))
    stages = [native.RandomResizedCrop(8), native.RandomHorizontalFlip()]
    return native.Pipeline(source, stages, BATCH, seed, shuffle=True, sharding=sharding)


def scanned(sharding=None, seed=0):
    source = native.MemorySource({"image": np.arange(64.0).reshape(16, 2, 2, 1)})
    pipeline = native.Pipeline(
        source, [native.RandomVerticalFlip()], 8, seed, shuffle=True, sharding=sharding
    )
    return np.asarray(pipeline.scan(lambda batch: jnp.arange(32) @ batch["image"].ravel()))


def converted(root, sharding=None, seed=0, **options):
    loader = make_loader(make_dataset("whole", root), seed, pad_last=False, sharding=sharding, **options)
    return watched(itertools.islice(loader.to_native(), 2))


class Drifting:
    """A sampler that draws as it goes."""

    def __init__(self, draw):
        self.draw = draw

    def __iter__(self):
        return (int(self.draw()) for _ in range(2 * BATCH))


class Endless(IterableDataset):
    def __iter__(self):
        return itertools.count()


def refusals(sharding, rank):
    def load(dataset=range(16), size=BATCH, **options):
        return list(DataLoader(dataset, size, sharding=sharding, **options))

    def resume_alone():
        loader = DataLoader(range(16), BATCH, sharding=sharding)
        next(iter(loader))
        if rank:
            loader.load_state_dict(loader.state_dict())
        list(loader)

    def like_torch():
        datarax_compat.manual_seed(0, like_torch=True)
        load()

    def numbers(**options):
        return native.Pipeline(native.MemorySource({"x": np.arange(16)}), sharding=sharding, **options)

    late = [[0] * BATCH] * 66 + [[rank] * BATCH]
    ragged = [datarax_compat.zeros(2)] * 16
    first = NamedSharding(Mesh(jax.devices()[1:3], "data"), PartitionSpec("data"))
    calls = {
        "length": lambda: load(range(16 + BATCH * rank)),
        "batch_size": lambda: load(size=4 << rank),
        "steps": lambda: load(sampler=range(8 << rank)),
        "order": lambda: load(sampler=random.Random(rank).sample(range(16), 16)),
        "drifting": lambda: load(sampler=Drifting(itertools.chain([0] * BATCH, [rank] * BATCH).__next__)),
        "late": lambda: load(batch_sampler=late, size=1),
        "late in a pipeline": lambda: list(numbers(order=lambda epoch: late)),
        "scanned order": lambda: numbers(order=lambda epoch: late).scan(lambda batch: batch["x"].sum()),
        "shared draws": lambda: load(sampler=Drifting(lambda: datarax_compat.randint(16, ()))),
        "resume": resume_alone,
        "iterable": lambda: load(Endless(), drop_last=True),
        "in_order": lambda: load(in_order=False),
        "ragged": lambda: load(ragged, collate_fn=lambda rows: [stack(rows), cat(rows)]),
        "padded": lambda: load(collate_fn=lambda rows: datarax_compat.zeros(len(rows), 1 + max(rows))),
        "padded alike": lambda: load(collate_fn=lambda rows: [datarax_compat.zeros(len(rows), 3), str(rows)]),
        "source": lambda: native.Pipeline([{"x": 0}] * (8 << rank), [], BATCH, sharding=sharding),
        "stream": lambda: native.Pipeline(iter(()), sharding=sharding),
        "like_torch": like_torch,
    }
    if jax.process_count() > 2:
        calls = {"some": lambda: DataLoader(range(16), BATCH, sharding=first)}
    return {name: _refusal(call) for name, call in calls.items()}


def _refusal(call):
    try:
        call()
    except (ValueError, RuntimeError) as error:
        return str(error)
    return "accepted"


def begin(root, rank, folder):
    """On 2 processes with 2 devices each, which are seeded differently."""
    devices = np.array(jax.devices())
    plain = NamedSharding(Mesh(devices, "data"), PartitionSpec("data"))
    explicit = NamedSharding(Mesh(devices[[0, 2, 1, 3]], "data", (AxisType.Explicit,)), plain.spec)
    grid = Mesh(devices.reshape(2, 2), ("data", "model"))
    pipeline = make_pipeline(root, plain, rank)
    report = {
        "train": train(root, plain, rank),
        "deferred": own_dataset("deferred", root, NamedSharding(grid, plain.spec), rank),
        "replicated": own_dataset("eager", root, NamedSharding(grid, PartitionSpec("model")), rank),
        "views": own_dataset("views", root, plain, rank),
        "pipeline": watched(pipeline),
        "shards": from_shards(root, folder, plain, rank),
        "remote": from_shards(
            root, folder, NamedSharding(Mesh(explicit.mesh.devices, "data"), plain.spec), rank, True
        ),
        "dirty whole": dirty("whole", root, plain),
        "dirty deferred": dirty("deferred", root, plain),
        "buckets": from_buckets(folder, plain, rank),
        "after one": after_one_process(plain),
        "scan": scanned(plain, rank),
        "to_native": converted(root, plain, rank),
        "sampled": converted(root, plain, rank, shuffle=None, sampler=SubsetRandomSampler(range(16))),
        "sampler": [
            batch.tolist() for batch in DataLoader(range(9), 5, sampler=DistributedSampler(range(9)))
        ],
    }
    with jax.set_mesh(explicit.mesh):
        report["interleaved"] = own_dataset("deferred", root, explicit, rank)
    report["initial_seed"] = datarax_compat.initial_seed()
    pipeline.step()
    return report | {"pipeline_state": pipeline.state_dict(), "refusals": refusals(plain, rank)}


def resume(root, rank, folder):
    """On 4 processes, from what the first process of `begin` saved."""
    sharding = NamedSharding(Mesh(jax.devices(), "data"), PartitionSpec("data"))
    before = pickle.loads((folder / "begin-0").read_bytes())
    pipeline = make_pipeline(root, sharding, 10 + rank)
    pipeline.load_state_dict(before["pipeline_state"])
    return {
        "train": train(root, sharding, 10 + rank, before["train"]["saved"]),
        "pipeline": watched(pipeline),
        "dirty whole": dirty("whole", root, sharding),
        "dirty resumed": dirty("whole", root, sharding, before["dirty whole"]["state"]),
        "refusals": refusals(sharding, rank),
    }


def work(job, address, count, rank, root, folder):
    jax.config.update("jax_num_cpu_devices", 4 // count)
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.distributed.initialize(
        address, count, rank, cluster_detection_method="deactivate", coordinator_bind_address=address
    )
    report = job(root, rank, folder)
    assert "torch" not in sys.modules
    (folder / f"{job.__name__}-{rank}").write_bytes(pickle.dumps(report))
    jax.distributed.shutdown()


def main(root, folder):
    """JAX never starts here, so forking is safe, and saves each process seconds of imports."""
    for job, count in [(begin, 2), (resume, 4)]:
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        running = {}
        for rank in range(count):
            arguments = job, address, count, rank, root, folder
            process = multiprocessing.get_context("fork").Process(target=work, args=arguments)
            process.start()
            running[process.sentinel] = process
        while running:
            process = running.pop(multiprocessing.connection.wait(running)[0])
            process.join()
            if process.exitcode:
                # An ordinary exit would wait for the others. `run_alone` kills them.
                os._exit(1)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
