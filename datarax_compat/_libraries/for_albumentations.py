"""The adapter that seeds Albumentations' generators for each sample.

Each of its transforms holds two, which no global seed reaches and which every forked worker would repeat.
While a loader runs, those attributes give generators that are made from the sample's seeds.
"""

import functools
import random
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from datarax_compat._random import like_torch_enabled, scope
from datarax_compat.utils.data._utils.worker import WorkerInfo, get_worker_info

_MAKERS: dict[str, Callable[[tuple[int, ...]], Any]] = {
    "py_random": lambda seeds: random.Random(repr(seeds)),
    "random_generator": np.random.default_rng,
}


class _Current(threading.local):
    """The generators of the sample that this thread is loading, or of a stream's worker."""

    owner: Any = None
    seeds: tuple[int, ...] = ()
    generators: dict[Any, tuple[Any, Any]]
    """By the id of a transform's own generator, or by name: the one to use, and that own one."""

    def find(self) -> dict[Any, tuple[Any, Any]] | None:
        """None outside of a loader, and under `like_torch`."""
        owner: Any = scope.sample and scope.sample.seeds
        if owner is not None:
            seeds = owner
        elif isinstance(owner := get_worker_info(), WorkerInfo) and not like_torch_enabled():
            seeds = (owner.seed,)
        else:
            return None
        if owner is not self.owner:
            self.owner, self.seeds, self.generators = owner, seeds, {}
        return self.generators


_current = _Current()


def _attribute(name: str) -> property:
    def get(transform: Any) -> Any:
        if (own := vars(transform).get(name)) is None:
            raise AttributeError(name)
        if (generators := _current.find()) is None:
            return own
        # Transforms with equal seeds draw alike, which is how an image and its mask may be paired.
        seed = getattr(transform, "seed", None)
        key = id(own) if seed is not None or id(own) in generators else name
        if key not in generators:
            generators[key] = _MAKERS[name]((*_current.seeds, *([] if seed is None else [1, int(seed)]))), own
        return generators[key][0]

    def set_(transform: Any, generator: Any) -> None:
        vars(transform)[name] = generator
        if (generators := _current.find()) is not None:
            # What the sample's own code sets is used as it is.
            generators[id(generator)] = generator, generator

    return property(get, set_)


def seed_for_each_sample(module: Any) -> None:
    cls: Any = getattr(module, "BaseCompose", None) or getattr(module, "BasicTransform", None)
    # Older versions draw from the global generators.
    if (set_seed := getattr(cls, "set_random_seed", None)) is None:
        return

    @functools.wraps(set_seed)
    def set_random_seed(self: Any, seed: int | None) -> None:
        set_seed(self, seed)
        if seed is None and (generators := _current.find()) is not None:
            # A transform that is made for one sample would otherwise draw from the system's entropy.
            for name in _MAKERS:
                generators.pop(id(vars(self).get(name)), None)

    cls.set_random_seed = set_random_seed
    for name in _MAKERS:
        setattr(cls, name, _attribute(name))
