"""Two real processes on loopback, in which each trainer splits torch's loader and this package's."""

import itertools
import multiprocessing
import os
import socket
import sys
import tarfile
import warnings
from concurrent.futures import ProcessPoolExecutor

import accelerate
import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import datarax_compat
import datarax_compat.datasets
import datarax_compat.utils.data as ours

NUMBERS = list(range(22))
TRAINER = {"accelerator": "cpu", "devices": 2, "strategy": "ddp"}


def loaders(data):
    """The ways of ordering that trainers tell apart, each as a function that makes the loader."""
    kind = {"return_tensors": "pt"} if data is ours else {}

    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter(NUMBERS)

    class Batches(data.BatchSampler):
        pass

    def batches():
        return Batches(data.SequentialSampler(NUMBERS), 3, True)

    return {
        "in order": lambda: data.DataLoader(NUMBERS, 4, **kind),
        "shuffled": lambda: data.DataLoader(NUMBERS, 4, shuffle=True, drop_last=True, **kind),
        "own sampler": lambda: data.DataLoader(NUMBERS, 4, sampler=NUMBERS[::-2], **kind),
        "batch sampler": lambda: data.DataLoader(NUMBERS, batch_sampler=batches(), **kind),
        "batches as indices": lambda: data.DataLoader(torch.arange(22), None, sampler=batches(), **kind),
        "stream": lambda: data.DataLoader(Stream(), 4, **kind),
        "a share": lambda: data.DataLoader(NUMBERS, 4, sampler=data.DistributedSampler(NUMBERS), **kind),
    }


def two_epochs(loader):
    return [batch.tolist() for _ in range(2) for batch in loader]


def with_accelerate(make):
    accelerator = accelerate.Accelerator(cpu=True)
    loader = accelerator.prepare(original := make())
    rest = accelerator.skip_first_batches(loader, 1)
    assert type(loader.base_dataloader) is type(rest.base_dataloader) is type(original)
    gathered = [accelerator.gather_for_metrics(batch).tolist() for batch in loader]
    return two_epochs(loader), [batch.tolist() for batch in rest], gathered


def with_fabric(make):
    fabric = lightning.Fabric(**TRAINER)
    fabric.launch()
    return two_epochs(fabric.setup_dataloaders(make()))


class Recorder(lightning.LightningModule):
    def __init__(self, make):
        super().__init__()
        self.make, self.seen, self.layer = make, [], torch.nn.Linear(1, 1)

    def train_dataloader(self):
        return self.make()

    def training_step(self, batch, index):
        self.seen.append(batch.tolist())
        return self.layer(batch.float()[:, None]).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.0)


def trainer(epochs, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(max_epochs=epochs, **TRAINER, **quiet, **options)


def with_lightning(make):
    model = Recorder(make)
    trainer(2, enable_checkpointing=False).fit(model)
    return model.seen


def check_lightning_resumes(folder):
    """An epoch has 2 steps."""
    make = loaders(ours)["shuffled"]
    savers = [
        ModelCheckpoint(folder, "end-{step}", save_top_k=-1),
        ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=3),
    ]
    trainer(3, callbacks=savers).fit(whole := Recorder(make))

    def resumed(name, **options):
        trainer(3, enable_checkpointing=False, **options).fit(
            rest := Recorder(make), ckpt_path=f"{folder}/{name}.ckpt"
        )
        return rest.seen

    assert resumed("end-step=2") == whole.seen[2:] and resumed("step=3") == whole.seen[3:]
    # With max_steps, Lightning loads a loader's state even at the end of an epoch.
    assert resumed("end-step=2", max_steps=6)[0] == whole.seen[2]


def check_seedable_sampler():
    config = accelerate.DataLoaderConfiguration(use_seedable_sampler=True)
    prepare = accelerate.Accelerator(cpu=True, dataloader_config=config).prepare
    theirs = torch.utils.data.DataLoader(NUMBERS, 4, shuffle=True, generator=torch.Generator())
    loader = ours.DataLoader(NUMBERS, 4, shuffle=True, generator=datarax_compat.Generator())
    assert two_epochs(prepare(loader)) == two_epochs(prepare(theirs))


def shuffled_blocks(rank, folder):
    """Each rank is seeded differently."""
    with tarfile.open(path := f"{folder}/{rank}.tar", "w") as shard:
        for index in range(24):
            shard.addfile(tarfile.TarInfo(f"{index}.txt"))
    shards = datarax_compat.datasets.Shards(path, image=None, target="txt")
    datarax_compat.manual_seed(rank)

    def make():
        return ours.DataLoader(range(24), 4, sampler=ours.BlockShuffleSampler(shards), return_tensors="pt")

    return [with_accelerate(make)[0], with_fabric(make), with_lightning(make)]


def check_buckets(rank):
    def make(**share):
        sampler = ours.BucketSampler(NUMBERS, [(8, 8)], 2, image_sizes=[(8, 8)] * len(NUMBERS), **share)
        return ours.DataLoader(NUMBERS, batch_sampler=sampler, return_tensors="pt")

    for run in (with_fabric, with_lightning):
        with pytest.raises(TypeError, match="can't split a BucketSampler"):
            run(make)
    model = Recorder(make)
    model.forward = lambda batch: batch.tolist()
    found = trainer(1, use_distributed_sampler=False).predict(model, make(num_replicas=2, rank=rank))
    assert len(set(itertools.chain(*found))) == len(NUMBERS) // 2


def member(rank, port, folder):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.distributed.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
    shares = {}
    for run in (with_accelerate, with_fabric, with_lightning):
        for name in loaders(ours):
            if (run, name) == (with_accelerate, "a share"):
                with pytest.raises(ValueError, match=r"out of accelerator\.prepare"):
                    run(loaders(ours)[name])
                continue
            results = []
            for data in (torch.utils.data, ours):
                torch.manual_seed(0)
                results.append(run(loaders(data)[name]))
            assert results[0] == results[1], (run.__name__, name, *results)
            shares[run.__name__, name] = results[1]
    check_seedable_sampler()
    check_lightning_resumes(folder)
    both = ours.ConcatDataset([range(10), range(12)])
    sampler = ours.MixtureSampler(both, [1, 1], num_replicas=2, rank=rank)
    with pytest.raises(ValueError, match="use_distributed_sampler=False"):
        with_fabric(lambda: ours.DataLoader(NUMBERS, 2, sampler=sampler))
    check_buckets(rank)
    return shares, shuffled_blocks(rank, folder)


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        (first, blocks), (second, other_blocks) = pool.map(member, range(2), [port] * 2, [sys.argv[1]] * 2)
    # Lightning and Fabric leave a stream to split itself, as they do torch's.
    assert [case for case in first if first[case] == second[case]] == [
        ("with_fabric", "stream"),
        ("with_lightning", "stream"),
    ]
    for left, right in zip(blocks, other_blocks, strict=True):
        assert sorted(itertools.chain(*left[:3], *right[:3])) == list(range(24)) and left[:3] != left[3:]
