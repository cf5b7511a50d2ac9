"""How the AutoAugment family runs a row of drawn steps, on the host and under `jit`."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from native import functional as F
from native._core.image_operator import Params, before_branches
from native.functional import Picture, Planes, Size
from native.functional._augment import RECOLOURINGS, WARPS, Magnitudes, augment_matrix
from native.kernels import Array, namespace
from native.kernels._warp import warp_among

SKIP = -1
"""The operation of a step that does nothing."""

_FIELDS = ("operations", "bins", "signs")
_IDENTITY = np.array([1.0, 0, 0, 0, 1, 0])


@dataclasses.dataclass(frozen=True)
class Space:
    """The arguments of `augment_magnitudes`, and the (operation, bin) pairs that index its result."""

    name: str
    num_bins: int
    v2: bool

    def magnitudes(self, size: Size) -> Mapping[str, Magnitudes]:
        return F.augment_magnitudes(self.name, self.num_bins, size, v2=self.v2)

    @property
    def operations(self) -> list[str]:
        return list(self.magnitudes((1, 1)))

    def run(
        self, image: Picture, steps: Params, interpolation: str, fill: Any, *, warps_only: bool = False
    ) -> Picture:
        size = F.size_of(image)
        if _on_host(steps):
            for name, magnitude in self._named(steps, size):
                if name in WARPS or not warps_only:
                    image = F.augment(image, name, magnitude, interpolation, fill)
            return image

        def warp(planes: Planes, row: Array) -> Planes:
            options: dict[str, Any] = {"interpolation": interpolation, "fill": fill, "pillow": planes.pillow}
            return planes.replace(warp_among(planes.data, self._matrix_table(size), row, **options))

        def recolouring(name: str) -> Callable[[Planes, Array], Picture]:
            def recolour(planes: Planes, row: Array) -> Picture:
                table = np.array([magnitude for _, magnitude in self._rows(size)])
                if name == "Solarize" and planes.pillow:
                    table = np.ceil(table)  # Pillow compares in float64.
                return RECOLOURINGS[name](planes, jnp.asarray(table, np.float32)[row])

            return recolour

        # All the warps share one branch, since each would be compiled anew.
        colours = [name for name in self.operations if name not in (*WARPS, "Identity") and not warps_only]
        branches: list[Any] = [lambda planes, row: planes, warp, *map(recolouring, colours)]
        indices = dict.fromkeys(WARPS, 1) | {name: 2 + at for at, name in enumerate(colours)}
        branch_of = jnp.asarray([indices.get(name, 0) for name, _ in self._rows(size)], np.int32)

        def step(planes: Planes, row: Array) -> tuple[Planes, None]:
            return jax.lax.switch(branch_of[row], branches, planes, row), None

        rows = self._row_numbers(steps)
        planes = before_branches(image)
        return step(planes, rows[0])[0] if len(rows) == 1 else jax.lax.scan(step, planes, rows)[0]

    def matrices(self, steps: Params, size: Size) -> list[Array]:
        """The affine matrix of each step."""
        if _on_host(steps):
            return [_matrix(*step, size) for step in self._named(steps, size)]
        return list(jnp.asarray(self._matrix_table(size), np.float32)[self._row_numbers(steps)])

    def _named(self, steps: Params, size: Size) -> Iterator[tuple[str, float]]:
        table = list(self.magnitudes(size).items())
        for operation, index, sign in zip(*(steps[name] for name in _FIELDS), strict=True):
            if operation != SKIP:
                name, (values, signed) = table[operation]
                yield name, 0.0 if values is None else values[index] * (int(sign) if signed else 1)

    def _rows(self, size: Size) -> list[tuple[str, float]]:
        """Every step that can be drawn, in the order in which `_row_numbers` looks a traced one up."""
        every = np.indices((len(self.operations), self.num_bins, 2)).reshape(3, -1)
        steps = dict(zip(_FIELDS, (every[0], every[1], 1 - 2 * every[2]), strict=True))
        return [("Identity", 0.0), *self._named(steps, size)]

    def _row_numbers(self, steps: Params) -> Array:
        operations, bins, signs = (jnp.asarray(steps[name], np.int32) for name in _FIELDS)
        rows = jnp.where(operations == SKIP, 0, 1 + (operations * self.num_bins + bins) * 2 + (signs < 0))
        # An unsigned index needs no code for counting from the end.
        return rows.astype(np.uint32)

    def _matrix_table(self, size: Size) -> np.ndarray:
        return np.stack([_matrix(*row, size) for row in self._rows(size)])


def _on_host(steps: Params) -> bool:
    return namespace(*jax.tree.leaves([steps[name] for name in _FIELDS])) is np


def _matrix(name: str, magnitude: float, size: Size) -> np.ndarray:
    return augment_matrix(name, magnitude, size) if name in WARPS else _IDENTITY
