"""The migration of a state before version 3 that was taken inside a pass over an iterable dataset.

Such a pass was seeded from a key, and a dataset with `state_dict` again for each sample. The rest of it needs
those seeds to give the samples that were left.
"""

import random
from typing import Any

import numpy as np

from datarax_compat._chains import timing
from datarax_compat._random import SampleScope, Seeds, scope
from datarax_compat.utils.data._loader.messages import EpochConfig, Loaded, Progress, WorkerConfig
from datarax_compat.utils.data._loader.order.seeding import (
    library_states,
    set_library_states,
    torch_generator,
)
from datarax_compat.utils.data._loader.routes.fetch import dataset_call
from datarax_compat.utils.data._loader.routes.streams import StreamPass, digest_of
from native import Key
from native._pipeline.job import Job


class _Watched(SampleScope):
    """Tells whether the dataset's own draws have followed a built-in step's from the same generator.

    Built-in chains drew from keys then, and single steps from the generators. Which did can't be told now.
    """

    def __init__(self, dataset: str) -> None:
        self._dataset, self._uses = dataset, 0
        self.is_mixed = self.has_shared_libraries = False
        super().__init__(owns_libraries=False)

    @property
    def generator(self) -> Any:
        self._uses += 1
        return self._generator

    @generator.setter
    def generator(self, generator: Any) -> None:
        self._generator = generator

    @property
    def has_built_in_draws(self) -> bool:
        return bool(self._uses) or self.has_shared_libraries

    def enter(self, seeds: tuple[int, int, int], all_bits: bool = False) -> None:
        super().enter(seeds, all_bits)
        self._uses = 0

    def for_users_function(self) -> Any:
        clock = timing.clock
        self.is_mixed |= bool(self._uses and clock and clock.name == self._dataset)
        return self._generator

    def python(self) -> Any:
        self.has_shared_libraries = True
        return super().python()

    def numpy(self) -> Any:
        self.has_shared_libraries = True
        return super().numpy()


class OldPass(StreamPass):
    """The rest of such a pass."""

    def __init__(self, config: WorkerConfig, epoch: EpochConfig, worker: int = 0) -> None:
        super().__init__(config, epoch, worker)
        self._watched = _Watched(dataset_call(config.dataset, iterable=True))
        self._held: Any = None
        self._after_first: Any = None

    def _seed(self, key: Key) -> None:
        self._watched.enter(seeds := Seeds.of(key.words), all_bits=True)
        if self._seeds_libraries:
            random.seed(seeds.python)
            np.random.seed(seeds.numpy)
            if generator := torch_generator():
                generator.manual_seed(seeds.torch)
                # That is no seed of the user's, for our generator to follow.
                self._watched.enter(seeds, all_bits=True)

    def _begin(self, job: Job, resumed: Progress | None) -> None:
        self._seed(self._key)
        self._held = library_states()
        if resumed and type(resumed.state) is dict and "examples_iterable" in resumed.state:
            # Hugging Face's state lacked the count by which its adapter gets past a shuffle buffer.
            resumed = resumed._replace(state={"given": resumed.samples} | resumed.state)
        super()._begin(job, resumed)

    def _open(self, samples: Any) -> None:
        super()._open(samples)
        self._held = library_states()

    def _digest(self, last: Any) -> int:
        return digest_of(last, pil_images=False)

    def _next_sample(self, left: int) -> Any:
        if self._stateful:
            self._seed(self._key.child(self._count))
        sample = next(self._samples)
        self._after_first = self._after_first or library_states()[:2]
        return sample

    def _read_batch(self, job: Job) -> Loaded:
        scope.sample = self._watched
        if self._seeds_libraries:
            set_library_states(self._held)
        self._held = None
        try:
            return super()._read_batch(job)
        finally:
            self._held = self._held or library_states()

    def _collate(self, *arguments: Any) -> Any:
        # The collate function had seeds of its own.
        self._held = library_states()
        return super()._collate(*arguments)

    def _difference_from(self, resumed: Progress) -> str:
        """The digest holds pixels, which our own draws have changed, so it can only confirm."""
        if self._progress[:2] == resumed[:2]:
            return ""
        if self._progress.samples != resumed.samples or not self._watched.has_built_in_draws:
            return super()._difference_from(resumed)
        libraries_moved = self._held[:2] != self._after_first
        if self._watched.is_mixed or (self._watched.has_shared_libraries and libraries_moved):
            return (
                "may give another order, since it draws between built-in transforms, whose draws have "
                "changed since the release that saved this state"
            )
        return ""
