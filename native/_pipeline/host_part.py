"""The steps that run on one sample at a time, with the short cuts that leave their pixels as they are."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from native import functional as F
from native import host
from native._core.image_operator import ImageOperator, Role
from native._core.keys import Key
from native._core.modes import ONE
from native._operators.convert import ChannelsFirst, Identity, PILToTensor
from native._operators.crops import CenterCrop, RandomCrop
from native._operators.resizes import RandomResizedCrop, Resize
from native._operators.views import FiveCrop, TenCrop
from native._pipeline.graph import Graph, follow
from native._sources.files import ImageFileSource
from native.functional import Planes, Size


class _Scratch(threading.local):
    """Where a thread decodes a photo of usual size. New memory would cost page faults each time."""

    @functools.cached_property
    def pixels(self) -> np.ndarray:
        return np.empty(4 << 20, np.uint8)


_scratch = _Scratch()


class HostPart:
    """A graph's first `cut` steps."""

    def __init__(self, graph: Graph, cut: int) -> None:
        self._graph = graph
        self._steps: list[Any] = list(graph.modules)[:cut]
        plain = [_changes_only_the_image(step) for step in self._steps]
        self._plain = bool(plain) and all(plain)
        self._fixed = next((at for at, step in enumerate(self._steps) if not plain[at] or step._random), cut)
        """How many of the first steps draw nothing, so that a cache can keep their result."""
        first = next(
            (at for at, step in enumerate(self._steps) if type(step) not in (Identity, PILToTensor)), cut
        )
        kinds = [type(step) if plain[at] else None for at, step in enumerate(self._steps)][first : first + 2]
        self._crop = first if kinds[:1] in ([RandomResizedCrop], [RandomCrop], [CenterCrop]) else None
        """The place of a crop that is the first step to read pixels."""
        self._pair = first if kinds == [Resize, CenterCrop] else None
        """Likewise, of a resize whose result is cropped at once."""

    def run(self, sample: Any, key: Key, start: int = 0, stop: int | None = None, drawn: Any = None) -> Any:
        """The steps from `start` to `stop`. `drawn` is what the first crop has drawn already, if it has."""
        place, stop = start, len(self._steps) if stop is None else stop
        while place < stop:
            if place == self._pair and (cropped := self._resize_what_is_kept(sample)) is not None:
                sample, place = cropped, place + 2
                continue
            if place == self._crop and drawn:
                sample = self._steps[place]._run(sample, drawn, ONE)
            else:
                sample = self._graph.run_node(place, [sample], key, ONE)
            place += 1
        return sample

    def start(self, source: Any, index: int, key: Key) -> Callable[[], Any]:
        """What gives `run(source[index], key)`. For a file, all but the work on pixels is done now."""
        if type(source) is not ImageFileSource:
            return lambda: self.run(source[index], key)
        path = source.paths[index]
        if source.cache is not None:
            pixels, pillow = source.cache.load(path, self._recipe, functools.partial(self._fixed_start, path))
            return functools.partial(
                self.run, source._sample(index, Planes.of(pixels, "HWC", pillow)), key, self._fixed
            )
        drawn: dict[str, Any] = {}
        decode = host.start_rgb(path, functools.partial(self._rows_needed, key, drawn))

        def finish() -> Any:
            scratch = _scratch.pixels if self._plain else None
            sample = self.run(source._sample(index, decode(scratch)), key, drawn=drawn)
            if scratch is not None and np.may_share_memory(
                (image := F.as_tensor(sample["image"])).data, scratch
            ):
                sample["image"] = sample["image"].replace(image.data.copy("K"))
            return sample

        return finish

    def _fixed_start(self, path: Any) -> tuple[np.ndarray, bool]:
        image = F.as_picture(self.run({"image": host.read_rgb(path)}, Key(0, 0), 0, self._fixed)["image"])
        assert isinstance(image, Planes)
        return image.data.transpose(1, 2, 0), image.pillow

    @functools.cached_property
    def _recipe(self) -> str:
        """Text that differs between fixed starts whose pixels may differ. Stored caches are keyed on it."""
        steps = [
            (
                type(step).__name__,
                [(name, value) for name, value in sorted(vars(step).items()) if _is_setting(name)],
            )
            for step in self._steps[: self._fixed]
        ]
        with np.printoptions(threshold=2**62, floatmode="unique"):
            return f"{steps} {host.resizer_name()}" if steps else ""

    def _rows_needed(self, key: Key, drawn: dict[str, Any], size: Size) -> int:
        """How many rows, from the top of an image of `size`, the steps will read. Fills in `drawn`."""
        if (
            self._pair is not None
            and self._steps[self._pair].interpolation == "bilinear"
            and (kept := self._kept(size))
        ):
            return host.span_read(size[0], kept[0][0], kept[1][0], kept[1][2])[1]
        step = None if self._crop is None else self._steps[self._crop]
        if type(step) is CenterCrop:
            return F.center_offsets(size, step.size)[0] + step.size[0]
        if step is None or (type(step) is RandomCrop and (any(step.padding) or not _fits(step.size, size))):
            return size[0]
        drawn.update(step.draw(follow(key, self._graph.nodes[self._crop or 0].path), size))
        return drawn["top"] + drawn.get("height", step.size[0])

    def _kept(self, size: Size) -> tuple[Size, tuple[int, int, int, int]] | None:
        """The size after the pair's resize and the window that its crop keeps, if that lies inside."""
        assert self._pair is not None
        resize, crop = self._steps[self._pair : self._pair + 2]
        height, width = crop.size
        resized = resize.output_size(size)
        return (
            (resized, (*F.center_offsets(resized, crop.size), height, width))
            if _fits(crop.size, resized)
            else None
        )

    def _resize_what_is_kept(self, sample: Any) -> Any:
        resize = self._steps[self._pair or 0]
        if type(sample) is not dict or "image" not in sample or not sample.keys() <= {"image", "label"}:
            return None
        image = F.as_picture(sample["image"])
        kept = self._kept(F.size_of(image))
        usual = F.channels_of(image) in (1, 3) if isinstance(image, Planes) else image.mode in ("L", "RGB")
        if kept is None or resize.interpolation != "bilinear" or not usual:
            return None
        planes = image if isinstance(image, Planes) else Planes.of(host.to_pixels(image))
        data, eight_bit = planes.data, planes.pillow or (resize.eight_bit and resize.antialias)
        if not (eight_bit and type(data) is np.ndarray and data.dtype == np.uint8 and data.ndim == 3):
            return None
        pixels = host.resize_window(data.transpose(1, 2, 0), *kept)
        return {**sample, "image": planes.replace(pixels.transpose(2, 0, 1))}


def _changes_only_the_image(step: Any) -> bool:
    """Whether it turns one `(H, W, C)` image into another, and leaves a label alone."""
    if not isinstance(step, ImageOperator) or isinstance(step, ChannelsFirst | FiveCrop | TenCrop):
        return False
    return (
        step.field == "image"
        and dict(step.roles).get("label", Role.OTHER) is Role.OTHER
        and type(step).__module__.startswith("native.")
    )


def _is_setting(name: str) -> bool:
    return not name.startswith("_") and name not in ("rngs", "roles", "field")


def _fits(window: Size, size: Size) -> bool:
    return window[0] <= size[0] and window[1] <= size[1]
