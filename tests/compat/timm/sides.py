"""Running the same code on timm and on this package, from the same seeds."""

import random

import numpy as np
import timm.data
import torch

import datarax_compat
import datarax_compat.timm.data

OURS, THEIRS = datarax_compat.timm.data, timm.data


def on_both(run, seed=0):
    """(ours, theirs) of `run(data, torch)`, which must also leave each generator in the same state."""
    results, states = [], []
    for data, library in ((OURS, datarax_compat), (THEIRS, torch)):
        for seeder in (random.seed, np.random.seed, torch.manual_seed, datarax_compat.manual_seed):
            seeder(seed)
        results.append(run(data, library))
        states.append((random.random(), np.random.rand(), library.rand(1).item()))
    assert states[0] == states[1]
    return results
