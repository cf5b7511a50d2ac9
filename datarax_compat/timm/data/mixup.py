"""timm's Mixup, which mixes each sample of a batch with the one at the mirrored place."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from datarax_compat._random import numpy_random
from datarax_compat._tensor import is_torch_tensor
from datarax_compat._tensor.core import wrap
from native import kernels

__all__ = ["Mixup"]

_MOST_CHANNELS = 4


class _Draw(NamedTuple):
    """One batch's draws, with a row for each sample."""

    blend: np.ndarray
    """The sample's own share in a blend, and 1 where there is none."""
    windows: np.ndarray
    """The (top, left, height, width) that is pasted from its partner, and zeros where there is none."""
    share: np.ndarray
    """The share of its own label."""


class Mixup:
    """Mixup and CutMix for a batch: `images, targets = mixup(images, labels)`.

    The images are `(N, C, H, W)` with an even N, and the targets are float32 `(N, num_classes)`. `jax.Array`s
    are mixed on their device by one compiled program. Tensors and NumPy arrays are changed in place, as timm
    does. The draws come from `np.random`, in timm's order.

    >>> images, targets = Mixup(prob=0.0, label_smoothing=0.0, num_classes=3)(jnp.ones((2, 3, 8, 8)), [2, 0])
    >>> targets.tolist()
    [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]

    Args:
        mixup_alpha, cutmix_alpha: the parameter of each one's Beta distribution, or 0 to turn it off.
        cutmix_minmax: the range of a window's sides, as shares of the image's, in place of `cutmix_alpha`.
        prob: the probability of mixing at all.
        switch_prob: the probability of CutMix, where both are on.
        mode: what gets a draw of its own: the "batch", each "pair", or each "elem".
        correct_lam: whether a label's share follows the window as the image's edge has cut it.
        multi_label: whether the labels are `(N, num_classes)` already. Smoothing then moves each towards 0.5.
        channels_last: whether the images are `(N, H, W, C)`.

    Attributes:
        mixup_enabled: set it to False to stop mixing. Labels are still smoothed.
    """

    def __init__(
        self,
        mixup_alpha: float = 1.0,
        cutmix_alpha: float = 0.0,
        cutmix_minmax: Sequence[float] | None = None,
        prob: float = 1.0,
        switch_prob: float = 0.5,
        mode: str = "batch",
        correct_lam: bool = True,
        label_smoothing: float = 0.1,
        num_classes: int = 1000,
        multi_label: bool = False,
        *,
        channels_last: bool = False,
    ) -> None:
        if mode not in ("batch", "pair", "elem"):
            raise ValueError(f"mode must be 'batch', 'pair' or 'elem', but got {mode!r}.")
        if cutmix_minmax is not None and not (
            len(cutmix_minmax) == 2 and 0 <= cutmix_minmax[0] < cutmix_minmax[1] <= 1
        ):
            raise ValueError(f"cutmix_minmax must be (low, high) within [0, 1], but got {cutmix_minmax!r}.")
        self.mixup_alpha = mixup_alpha
        self.cutmix_alpha = cutmix_alpha if cutmix_minmax is None else 1.0
        self.cutmix_minmax = cutmix_minmax
        self.mix_prob = prob
        self.switch_prob = switch_prob
        self.mode = mode
        self.correct_lam = correct_lam
        self.label_smoothing = label_smoothing
        self.num_classes = num_classes
        self.multi_label = multi_label
        self.channels_last = channels_last
        self.mixup_enabled = True

    def __call__(self, x: Any, target: Any) -> tuple[Any, Any]:
        size = self._size_of(x)
        on_device = isinstance(x, jax.Array)
        if is_torch_tensor(target):
            target = target.cpu().numpy()
        labels = self._checked(
            target if on_device and isinstance(target, jax.Array) else np.asarray(target), len(x)
        )
        draw = self._draw(len(x), size)
        smoothing = self.label_smoothing, self.num_classes, self.multi_label
        if on_device:
            arrays = x, labels, _both(draw.blend), draw.windows, _both(draw.share)
            return _mix_on_device(*arrays, channels_last=self.channels_last, smoothing=smoothing)
        _mix_in_place(x, draw, self.channels_last)
        targets = _mix_labels(labels, _both(draw.share), *smoothing)
        if is_torch_tensor(x):
            return x, x.new_empty(0).float().new_tensor(targets)
        return x, targets if isinstance(x, np.ndarray) else wrap(targets)

    def _size_of(self, images: Any) -> tuple[int, int]:
        """The (height, width) of a batch that can be mixed."""
        if isinstance(images, jax.core.Tracer):
            raise TypeError(
                "Mixup draws from np.random, so under jit it would repeat one draw for ever. Call it on the "
                "batch before the jitted step, or use native.MixUp and native.CutMix, which take a key."
            )
        shape = tuple(images.shape)
        if not shape or shape[0] % 2:
            raise ValueError(
                f"Mixup pairs the samples, so it needs an even number of them, but got the shape {shape}. "
                "Use an even batch_size and drop_last=True."
            )
        if self.mixup_alpha > 0 and "float" not in str(images.dtype):
            raise TypeError(f"Mixup blends float images, but got {images.dtype}. Put ToTensor in the chain.")
        if self.cutmix_alpha <= 0:
            return 0, 0
        if len(shape) != 4:
            raise ValueError(f"CutMix needs a batch of images with four axes, but got the shape {shape}.")
        channels, *size = (shape[3], *shape[1:3]) if self.channels_last else shape[1:]
        if channels > _MOST_CHANNELS and shape[1 if self.channels_last else 3] in (1, 3):
            raise ValueError(
                f"A batch of shape {shape} seems to need channels_last={not self.channels_last}."
            )
        return size[0], size[1]

    def _checked(self, labels: Any, count: int) -> Any:
        wanted = (count, self.num_classes) if self.multi_label else (count,)
        if labels.shape != wanted and (self.multi_label or labels.shape != (count, 1)):
            raise ValueError(
                f"With multi_label={self.multi_label}, the labels must have the shape {wanted}, "
                f"but got {labels.shape}."
            )
        # A loader's labels come from the host, so reading them back doesn't wait for the training step.
        parts = (
            [shard.data for shard in labels.addressable_shards] if isinstance(labels, jax.Array) else [labels]
        )
        for part in map(np.asarray, () if self.multi_label else parts):
            if (wrong := part[(part < 0) | (part >= self.num_classes)]).size:
                raise ValueError(f"The label {wrong[0]} is outside num_classes={self.num_classes}.")
        return labels.reshape(wanted).astype(np.float32 if self.multi_label else np.int32)

    def _draw(self, count: int, size: tuple[int, int]) -> _Draw:
        if self.mode == "batch":
            shares, cuts = self._draw_for_batch()
        else:
            shares, cuts = self._draw_for_each(count if self.mode == "elem" else count // 2)
        draw = _Draw(np.where(cuts, 1, shares), np.zeros((len(shares), 4), np.int32), shares)
        for row in np.flatnonzero(cuts & (shares != 1)):
            draw.windows[row] = window = self._draw_window(shares[row], size)
            if self.correct_lam or self.cutmix_minmax is not None:
                shares[row] = 1 - window[2] * window[3] / (size[0] * size[1])
        rows = np.arange(count)
        rows = {"batch": rows * 0, "pair": np.minimum(rows, rows[::-1]), "elem": rows}[self.mode]
        return _Draw(*(values[rows] for values in draw))

    def _alphas(self) -> dict[bool, float]:
        """The alpha of each method that is on, by whether it is CutMix, which comes first."""
        alphas = {
            cuts: alpha for cuts, alpha in ((True, self.cutmix_alpha), (False, self.mixup_alpha)) if alpha > 0
        }
        if not alphas:
            raise ValueError(
                "Mixup has nothing to do. Set mixup_alpha or cutmix_alpha above 0, or cutmix_minmax."
            )
        return alphas

    def _draw_for_batch(self) -> tuple[np.ndarray, np.ndarray]:
        """The batch's own share and whether it is cut, each as an array of one."""
        if not (self.mixup_enabled and numpy_random().rand() < self.mix_prob):
            return np.ones(1), np.zeros(1, bool)
        alphas = self._alphas()
        cuts = numpy_random().rand() < self.switch_prob if len(alphas) == 2 else True in alphas
        return numpy_random().beta(alphas[cuts], alphas[cuts], 1), np.array([cuts])

    def _draw_for_each(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """`count` own shares, and whether each is cut."""
        shares = np.ones(count, np.float32)
        if not self.mixup_enabled:
            return shares, np.zeros(count, bool)
        alphas = self._alphas()
        cuts = (
            numpy_random().rand(count) < self.switch_prob
            if len(alphas) == 2
            else np.full(count, True in alphas)
        )
        for method, alpha in alphas.items():
            np.copyto(shares, numpy_random().beta(alpha, alpha, count), where=cuts == method)
        shares[numpy_random().rand(count) >= self.mix_prob] = 1
        return shares, cuts

    def _draw_window(self, share: Any, size: tuple[int, int]) -> tuple[int, ...]:
        if self.cutmix_minmax is not None:
            low, high = self.cutmix_minmax
            sides = [numpy_random().randint(int(side * low), int(side * high)) for side in size]
            return *(
                numpy_random().randint(side - cut + 1) for side, cut in zip(size, sides, strict=True)
            ), *sides
        spans = []
        for side in size:
            length = int(side * np.sqrt(1 - share))
            start = numpy_random().randint(side) - length // 2
            spans.append((max(start, 0), min(start + length, side)))
        return *(start for start, _ in spans), *(stop - start for start, stop in spans)


def _both(shares: np.ndarray) -> np.ndarray:
    """float32 `(2, N)`: each sample's own share, and its partner's."""
    return np.array([shares, 1 - shares], np.float32)


def _mix_in_place(images: Any, draw: _Draw, channels_last: bool) -> None:
    """It uses only what Tensors, NumPy arrays and torch's tensors on any device have in common."""
    partners = images[list(range(len(images)))[::-1]]
    for row, (own, other) in enumerate(_both(draw.blend).T.tolist()):
        top, left, height, width = draw.windows[row].tolist()
        if other:
            images[row] = images[row] * own + partners[row] * other
        elif height:
            window = slice(top, top + height), slice(left, left + width)
            place = (row, *window) if channels_last else (row, ..., *window)
            images[place] = partners[place]


def _mix_labels(labels: Any, shares: Any, smoothing: float, classes: int, multi_label: bool) -> Any:
    xp = kernels.namespace(labels, shares)
    if multi_label:
        soft = labels * (1 - smoothing) + smoothing / 2
    else:
        labels, floor = labels[:, None], smoothing / classes
        soft = xp.where(labels == np.arange(classes), np.float32(1 - smoothing + floor), np.float32(floor))
    return soft * shares[0][:, None] + soft[::-1] * shares[1][:, None]


@functools.partial(jax.jit, static_argnames=("channels_last", "smoothing"))
def _mix_on_device(
    images: Any, *rest: Any, channels_last: bool, smoothing: Any
) -> tuple[jax.Array, jax.Array]:
    mix = functools.partial(_mix_arrays, channels_last=channels_last, smoothing=smoothing)
    sharding = jax.typeof(images).sharding
    if not sharding.mesh.explicit_axes:
        return mix(images, *rest)
    # On a mesh's explicit axes, the draws would have to be split like the batch. The compiler can do that.
    with jax.sharding.use_abstract_mesh(sharding.mesh):
        specs = sharding.spec, PartitionSpec(sharding.spec[0])
        return jax.sharding.auto_axes(mix, out_sharding=specs)(images, *rest)


@kernels.standard_promotion()
def _mix_arrays(
    images: Any, labels: Any, blend: Any, windows: Any, shares: Any, channels_last: bool, smoothing: Any
) -> tuple[jax.Array, jax.Array]:
    partners, mixed = images[::-1], images
    if jnp.issubdtype(images.dtype, jnp.floating):
        own, other = blend.reshape(2, -1, *[1] * (images.ndim - 1))
        mixed = (images * own + partners * other).astype(images.dtype)
    if images.ndim == 4:
        paste: Any = jax.vmap(kernels.erase)
        axis = 3 if channels_last else 1
        mixed = jnp.moveaxis(
            paste(jnp.moveaxis(mixed, axis, 1), *windows.T, jnp.moveaxis(partners, axis, 1)), 1, axis
        )
    return mixed, _mix_labels(labels, shares, *smoothing)
