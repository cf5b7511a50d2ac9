"""Learn an augmentation policy by gradient descent: `python examples/learned_policy.py`.

The clean photos stand for a training set. A camera in the field gives them less contrast and some blur. The
policy is a weighted mix of four operators, and learns to make clean photos look like the camera's.
"""

from typing import Any

import jax
import numpy as np
import optax
from flax import nnx
from skimage import data

from datarax_compat import native

CAMERA = {"unchanged": 0.2, "blur": 0.5, "low contrast": 0.3, "grayscale": 0.0}
"""The mix that the policy has to find."""


def candidates() -> list[native.Operator]:
    return [
        native.sequential([]),
        native.GaussianBlur(7, sigma=2.0),
        native.ContrastOperator(0.2),
        native.Grayscale(3),
    ]


def patches(side: int = 32) -> np.ndarray:
    """Tiles of three photos, as `(N, side, side, 3)` float32."""
    photos = [photo[::2, ::2] for photo in (data.astronaut(), data.coffee(), data.chelsea())]
    corners = range(0, 128, side)
    tiles = [photo[y : y + side, x : x + side] for photo in photos for y in corners for x in corners]
    return np.stack(tiles).astype(np.float32) / 255


def train_step(policy: native.Operator, optimizer: nnx.Optimizer, batch: Any) -> jax.Array:
    def loss_of(policy: native.Operator) -> jax.Array:
        return optax.squared_error(policy(batch)["image"], batch["target"]).mean()

    loss, grads = nnx.value_and_grad(loss_of)(policy)
    optimizer.update(policy, grads)
    return loss


def main() -> dict[str, float]:
    clean = {"image": patches()}
    target = native.weighted_parallel(candidates(), list(CAMERA.values()))(clean)["image"]
    pipeline = native.Pipeline(native.MemorySource({**clean, "target": target}), batch_size=8, shuffle=True)

    policy = native.weighted_parallel(candidates(), learnable=True)
    optimizer = nnx.Optimizer(policy, optax.adam(0.05), wrt=nnx.Param)
    for steps in range(100, 501, 100):
        losses = pipeline.scan(train_step, length=100, modules=(policy, optimizer))
        print(f"step {steps}: loss {losses.mean():.1e}")

    learned = dict(zip(CAMERA, policy.weights[...].tolist(), strict=True))
    for name, weight in learned.items():
        print(f"{name:<13} learned {weight:5.2f}, true {CAMERA[name]:.2f}")
    return learned


if __name__ == "__main__":
    main()
