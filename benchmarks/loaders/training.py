"""How long a training loop waits for its loader. The model is the same small network in JAX and in torch."""

import itertools
import time
from collections.abc import Callable, Iterable
from typing import Any

_WIDTHS = 3, 64, 128, 256, 512
_RATE = 1e-3
Step = Callable[[Any, Any], Any]


def share_spent_waiting(loader: Iterable[Any], is_jax: bool) -> float:
    """The part of an epoch's time that the same steps don't need when their batch is already there."""
    step, first = _jax_step() if is_jax else _torch_step(), next(iter(loader))

    def train(batches: Iterable[Any]) -> tuple[float, int]:
        start = time.perf_counter()
        losses = [step(*batch) for batch in batches if len(batch[1]) == len(first[1])]
        # Reading the last loss waits for every step.
        losses[-1].item()
        return time.perf_counter() - start, len(losses)

    train([first] * 3)
    loaded, steps = train(loader)
    return max(1 - train([first] * steps)[0] / loaded, 0)


def _jax_step() -> Step:
    import jax
    import numpy as np

    def loss_of(kernels: list[Any], values: Any, labels: Any) -> Any:
        for kernel in kernels:
            values = jax.nn.relu(jax.lax.conv(values, kernel, (2, 2), "SAME"))
        return -jax.nn.log_softmax(values.mean((2, 3)))[np.arange(len(labels)), labels].mean()

    @jax.jit
    def update(kernels: list[Any], images: Any, labels: Any) -> Any:
        loss, gradients = jax.value_and_grad(loss_of)(kernels, images, labels)
        return jax.tree.map(lambda kernel, gradient: kernel - _RATE * gradient, kernels, gradients), loss

    shapes = [(after, before, 3, 3) for before, after in itertools.pairwise(_WIDTHS)]
    kernels = [0.02 * jax.random.normal(jax.random.key(0), shape) for shape in shapes]

    def step(images: Any, labels: Any) -> Any:
        kernels[:], loss = update(kernels, images, labels)
        return loss

    return step


def _torch_step() -> Step:
    import torch
    from torch import nn

    pairs = itertools.pairwise(_WIDTHS)
    layers = [nn.Sequential(nn.Conv2d(*pair, 3, 2, 1, bias=False), nn.ReLU()) for pair in pairs]
    model = nn.Sequential(*layers).to("cuda" if torch.cuda.is_available() else "cpu")
    optimizer = torch.optim.SGD(model.parameters(), _RATE)

    def step(images: Any, labels: Any) -> Any:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images).mean((2, 3)), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step
