"""Loaders whose states were stored by the release that wrote version 2.

`python -m tests.released.loader_states FILE` writes their states, and the samples that followed each.
"""

import gzip
import itertools
import json
import random
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import datarax_compat
from datarax_compat import transforms as T
from datarax_compat.utils import data

COUNT = 24
CHAIN = T.Compose([T.RandomResizedCrop(4), T.RandomHorizontalFlip(), T.ToTensor()])
DRAWS = {
    "random": lambda stop: random.randrange(stop),
    "numpy": lambda stop: np.random.randint(stop),
    "ours": lambda stop: datarax_compat.randint(stop, ()).item(),
}


def sample(index):
    pixels = np.random.default_rng(index).integers(0, 256, (9 + index, 12, 3), np.uint8)
    return CHAIN(Image.fromarray(pixels)), index


def share():
    info = data.get_worker_info()
    return list(range(COUNT) if info is None else range(info.id, COUNT, info.num_workers))


class Photos:
    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        return sample(index)


class Picking(data.IterableDataset):
    """Draws its order, either all at the start or between the samples, as a shuffle buffer does."""

    def __init__(self, draw, at_start):
        self.draw, self.at_start = DRAWS[draw], at_start

    def __iter__(self):
        left = share()
        order = (left.pop(self.draw(len(left))) for _ in range(len(left)))
        return map(sample, list(order) if self.at_start else order)


class Stateful(data.IterableDataset):
    left = None

    def __iter__(self):
        self.left = self.left or share()
        while self.left:
            yield sample(self.left.pop(random.randrange(len(self.left))))

    def state_dict(self):
        return {"left": self.left}

    def load_state_dict(self, state):
        self.left = state["left"]


class Seeded:
    """A sampler whose `state_dict` that release didn't call."""

    def __iter__(self):
        return iter(random.Random(3).sample(range(COUNT), COUNT))

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


def loaders():
    """By name, a function that makes one."""
    cases = {
        "shuffled": (Photos, {"shuffle": True}),
        "own sampler": (Photos, {"sampler": Seeded(), "num_workers": 2}),
        "stateful stream": (Stateful, {}),
        "stateful stream in workers": (Stateful, {"num_workers": 2}),
        "persistent stream": (lambda: Picking("numpy", True), {"num_workers": 2, "persistent_workers": True}),
    }
    for draw, at_start, workers in itertools.product(DRAWS, [True, False], [0, 2]):
        name = f"stream by {draw}, {'at the start' if at_start else 'between samples'}, {workers} workers"
        cases[name] = lambda draw=draw, at_start=at_start: Picking(draw, at_start), {"num_workers": workers}
    return {
        name: lambda dataset=dataset, options=options: data.DataLoader(dataset(), 3, **options)
        for name, (dataset, options) in cases.items()
    }


def labels(batches):
    return [label for _, batch in batches for label in batch.tolist()]


def stored(make):
    datarax_compat.manual_seed(0)
    list(loader := make())
    seen = labels(itertools.islice(batches := iter(loader), 3))
    return {"state": loader.state_dict(), "seen": seen, "rest": labels(batches), "next": labels(loader)}


if __name__ == "__main__":
    text = json.dumps({name: stored(make) for name, make in loaders().items()})
    Path(sys.argv[1]).write_bytes(gzip.compress(text.encode(), mtime=0))
