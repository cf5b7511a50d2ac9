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


class _Generators:
    """Those of one sample, or of one worker.

    Attributes:
        made: by the id of a transform's own generator, or by name: the one to use, and that own one.
    """

    def __init__(self, seeds: tuple[int, ...]) -> None:
        self.seeds = seeds
        self.made: dict[Any, tuple[Any, Any]] = {}


_latest = threading.local()


@functools.cache
def _of_worker(seed: int) -> _Generators:
    """Threads that a dataset starts share these, since each would otherwise repeat the others' draws."""
    return _Generators((seed,))


def _current() -> _Generators | None:
    """None outside of a loader, and under `like_torch`."""
    if seeds := scope.stream_seeds or (scope.sample and scope.sample.seeds):
        if (latest := vars(_latest).get("generators")) is None or latest.seeds is not seeds:
            latest = _latest.generators = _Generators(seeds)
        return latest
    if isinstance(worker := get_worker_info(), WorkerInfo) and not like_torch_enabled():
        return _of_worker(worker.seed)
    return None


def _attribute(name: str) -> property:
    def get(transform: Any) -> Any:
        if (own := vars(transform).get(name)) is None:
            raise AttributeError(name)
        if (current := _current()) is None:
            return own
        # Transforms with equal seeds draw alike, which is how an image and its mask may be paired.
        seed, generators = getattr(transform, "seed", None), current.made
        key = id(own) if seed is not None or id(own) in generators else name
        if key not in generators:
            generators[key] = _MAKERS[name]((*current.seeds, *([] if seed is None else [1, int(seed)]))), own
        return generators[key][0]

    def set_(transform: Any, generator: Any) -> None:
        vars(transform)[name] = generator
        if (current := _current()) is not None:
            # What the sample's own code sets is used as it is.
            current.made[id(generator)] = generator, generator

    return property(get, set_)


def seed_for_each_sample(module: Any) -> None:
    cls: Any = getattr(module, "BaseCompose", None) or getattr(module, "BasicTransform", None)
    # Older versions draw from the global generators.
    if (set_seed := getattr(cls, "set_random_seed", None)) is None:
        return

    @functools.wraps(set_seed)
    def set_random_seed(self: Any, seed: int | None) -> None:
        set_seed(self, seed)
        if seed is None and (current := _current()) is not None:
            # A transform that is made for one sample would otherwise draw from the system's entropy.
            for name in _MAKERS:
                current.made.pop(id(vars(self).get(name)), None)

    cls.set_random_seed = set_random_seed
    for name in _MAKERS:
        setattr(cls, name, _attribute(name))
