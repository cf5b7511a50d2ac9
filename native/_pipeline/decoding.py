"""A batch of encoded images, in three passes: read the headers, draw every window, decode and resize."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from native import functional as F
from native import host
from native._core.keys import Key
from native._operators.windows import Drawn, WindowSteps
from native._pipeline.host_part import HostPart
from native._pipeline.job import keys_at
from native._pipeline.stacking import Stacker, stackable
from native._pipeline.workspace import workspace
from native._sources.protocol import EncodedSource
from native.functional import Planes
from native.host._batch import decode_windows, image_sizes, index_of, resize_windows
from native.host._windows import CutOut

_HELD_BYTES = 24 << 20
"""About the most that a thread holds of files, and of decoded images that aren't yet in the batch."""


class NamingSample:
    """A context that names the sample in any error."""

    def __init__(self, index: int) -> None:
        self._index = index

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if isinstance(error, StopIteration):
            raise RuntimeError(f"The source raised StopIteration for sample {self._index}.") from error
        if isinstance(error, Exception):
            host.add_context(error, f"while loading sample {self._index}")


class ReadSizes:
    """Tells how many images to read at once, from the size of those before."""

    def __init__(self) -> None:
        self.count = 4

    def note(self, buffers: Sequence[Any]) -> None:
        total = sum(map(len, filter(None, buffers)))
        self.count = max(_HELD_BYTES * len(buffers) // (total + 1), 1)


class EncodedBatch:
    """One batch, whose rows several threads fill.

    The crops and the resize that the host part starts with are one window of each image. If they are all of
    the host part, windows are written straight into the batch. Any further step, and any row that the
    decoder leaves, goes through the operators one sample at a time.
    """

    def __init__(
        self,
        source: EncodedSource,
        indices: np.ndarray,
        keys: Key,
        part: HostPart,
        read_sizes: ReadSizes,
        failed: set[int] | None,
        planar: bool,
    ) -> None:
        self._source = source
        self._indices: list[int] = indices.tolist()
        self._keys = keys
        self._part = part
        self._read_sizes = read_sizes
        self._failed = failed
        self._planar = planar
        self._fields: dict[int, dict[str, np.ndarray]] = {}
        """For the first row of each task, the other fields of its rows."""
        self._row_fields: list[tuple[dict[str, np.ndarray], int]] = [({}, 0)] * len(indices)
        # A step would move a mask or boxes with the image, which a window doesn't.
        self._has_windows = not part.fields & set(source._field_names())
        self._windows = WindowSteps(part.steps if self._has_windows else ())
        self._stacker = Stacker(len(indices), workspace().buffers)
        self._images: np.ndarray | None = None
        if self._windows.count == len(part.steps) and part.output_size:
            shape = (3, *part.output_size) if planar else (*part.output_size, 3)
            images = workspace().buffers.take((len(indices), *shape), self._windows.dtype)
            self._images = images.transpose(0, 2, 3, 1) if planar else images

    def arrays(self) -> Any:
        if self._images is None:
            return self._stacker.batch()
        parts = [self._fields[row] for row in sorted(self._fields)]
        fields = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        images = Planes.of(self._images, "HWC", self._windows.pillow)
        return {"image": images if self._planar else stackable(images), **fields}

    def load(self, rows: range) -> None:
        fields = self._fields[rows.start] = self._source._fields(
            np.array(self._indices[rows.start : rows.stop])
        )
        self._row_fields[rows.start : rows.stop] = [(fields, rows.start)] * len(rows)
        uncached = list(rows) if self._source.cache is None else self._load_cached(rows)
        while uncached:
            count = self._read_sizes.count
            self._decode(uncached[:count])
            del uncached[:count]

    @contextlib.contextmanager
    def _loading(self, row: int) -> Iterator[None]:
        try:
            with NamingSample(self._indices[row]):
                yield
        except Exception:
            if self._failed is None:
                raise
            self._failed.add(row)

    def _decode(self, rows: list[int]) -> None:
        buffers = self._source._read([self._indices[row] for row in rows])
        self._read_sizes.note(buffers)
        drawn = self._draw(self._windows, 0, rows, image_sizes(buffers))
        cut_out = functools.partial(decode_windows, index=index_of(self._source.cache))
        for at in self._write(rows, buffers, drawn, cut_out, self._windows, 0):
            with self._loading(rows[at]):
                self._put(rows[at], self._source._decode(self._indices[rows[at]]), 0)

    def _load_cached(self, rows: range) -> list[int]:
        """Load from the cache's images, which have been through the first steps that draw nothing.

        Returns the rows that it doesn't hold and has no room for.
        """
        start = self._part.fixed if self._has_windows else 0
        found: dict[int, tuple[np.ndarray, bool]] = {}
        uncached, held = [], 0
        for row in rows:
            try:
                image = self._cached(self._indices[row], start)
            except Exception:
                # The decoder meets the same fault, and reports it.
                image = None
            if image is None:
                uncached.append(row)
            else:
                found[row] = image
                held += image[0].nbytes
            if found and (held >= _HELD_BYTES or row == rows[-1]):
                self._resize_cached(found, start)
                found, held = {}, 0
        return uncached

    def _resize_cached(self, found: dict[int, tuple[np.ndarray, bool]], start: int) -> None:
        rows, left = list(found), list(range(len(found)))
        images, flags = map(list, zip(*found.values(), strict=True))
        is_rgb = all(pixels.dtype == np.uint8 and pixels.shape[2] == 3 for pixels in images)
        if self._has_windows and is_rgb and len(set(flags)) == 1:
            windows = WindowSteps(self._part.steps[start:], flags[0])
            drawn = self._draw(windows, start, rows, np.array([pixels.shape[:2] for pixels in images]))
            left = self._write(rows, images, drawn, resize_windows, windows, start)
        for at in left:
            with self._loading(rows[at]):
                self._put(rows[at], Planes.of(images[at], "HWC", flags[at]), start)

    def _cached(self, index: int, stop: int) -> tuple[np.ndarray, bool] | None:
        assert self._source.cache is not None
        path, name = self._source._cache_id(index)
        recipe = name + (self._part.cache_key if stop else "")
        return self._source.cache._load_if_room(path, recipe, lambda: self._fixed_steps(index, stop))

    def _fixed_steps(self, index: int, stop: int) -> tuple[np.ndarray, bool]:
        sample = self._part.run({"image": self._source._decode(index)}, Key(0, 0), 0, stop)
        image = F.as_picture(sample["image"])
        assert isinstance(image, Planes)
        return image.data.transpose(1, 2, 0), image.pillow

    def _draw(self, windows: WindowSteps, start: int, rows: list[int], sizes: np.ndarray) -> Drawn:
        keys = keys_at(self._keys, np.array(rows))
        return windows.draw([self._part.key_of_step(keys, start + at) for at in range(windows.count)], sizes)

    def _write(
        self,
        rows: list[int],
        images: list[Any],
        drawn: Drawn,
        cut_out: CutOut,
        steps: WindowSteps,
        start: int,
    ) -> list[int]:
        """Put the windows of `images` in the batch. Returns which of them are left for the plain steps."""
        if self._images is not None and drawn.inside.all():
            is_run = rows[-1] - rows[0] < len(rows)
            out = self._images[rows[0] : rows[-1] + 1] if is_run else [self._images[row] for row in rows]
            return steps.write(cut_out, images, drawn.windows, out)
        left = np.flatnonzero(~drawn.inside).tolist()
        for at in np.flatnonzero(drawn.inside).tolist():
            pixels = np.empty((1, *drawn.sizes[at], 3), steps.dtype)
            if steps.write(cut_out, images[at : at + 1], drawn.row(at), pixels):
                left.append(at)
                continue
            with self._loading(rows[at]):
                self._put(rows[at], Planes.of(pixels[0], "HWC", steps.pillow), start + steps.count)
        return sorted(left)

    def _put(self, row: int, image: Any, start: int) -> None:
        """Run the steps from `start` on one image, and copy the result into the batch."""
        fields, first = self._row_fields[row]
        sample = {"image": image, **{name: values[row - first] for name, values in fields.items()}}
        sample = self._part.run(sample, Key(*(int(words[row]) for words in self._keys.words)), start)
        if self._images is None:
            self._stacker.put(row, self._indices[row], sample)
        else:
            self._images[row] = F.as_tensor(F.as_picture(sample["image"])).array
