"""A whole run, counted in steps, that goes on from its last checkpoint.

It tells faces from backgrounds, on the 200 small images that ship in scikit-image. Batches are split across
all devices, augmentation runs inside the step, and gradients add up over several steps. Stop it at any time:
with the same FOLDER, it ends with the weights that an unbroken run would have.
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from skimage import data

from datarax_compat import native

SAMPLES_PER_DEVICE = 8
ACCUMULATED_STEPS = 4
STEPS_PER_CHECKPOINT = 50
JITTER = optax.linear_schedule(0.0, 0.5, 100)
"""The strength of the change of contrast at each step."""


class Trainer(nnx.Module):
    """All that a step changes, and so all that a checkpoint holds beside the place in the data."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.jitter = nnx.Variable(jnp.float32(0))
        changes = [native.RandomHorizontalFlip(), native.ColorJitter(contrast=self.jitter)]
        self.augment = native.sequential([native.train_only(changes), native.Normalize(0.4, 0.25)])
        self.model = nnx.Sequential(
            nnx.Linear(25 * 25, 32, rngs=rngs), nnx.relu, nnx.Linear(32, 2, rngs=rngs)
        )
        updates = optax.MultiSteps(optax.adam(3e-3), ACCUMULATED_STEPS)
        self.optimizer = nnx.Optimizer(self.model, updates.gradient_transformation(), wrt=nnx.Param)


@nnx.jit
def train_step(trainer: Trainer, batch: dict) -> jax.Array:
    step = trainer.optimizer.step[...]
    trainer.jitter[...] = JITTER(step)
    # A key that comes from the step's number needs no state of its own.
    images = trainer.augment(batch, key=jax.random.fold_in(jax.random.key(0), step))["image"]

    def loss_of(model: nnx.Module) -> jax.Array:
        logits = model(images.reshape(len(images), -1))
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch["label"]).mean()

    loss, grads = nnx.value_and_grad(loss_of)(trainer.model)
    trainer.optimizer.update(trainer.model, grads)
    return loss


def faces() -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The training set, and every fifth image as the test set. The first 100 images are faces."""
    images, labels = np.float32(data.lfw_subset()[..., None]), np.int32(np.arange(200) < 100)
    held_out = np.arange(200) % 5 == 0
    training, test = ({"image": images[rows], "label": labels[rows]} for rows in (~held_out, held_out))
    return training, test


def train(folder: Path, steps: int) -> Trainer:
    training, test = faces()
    mesh = Mesh(np.array(jax.devices()), "data")
    pipeline = native.Pipeline(
        native.MemorySource(training),
        batch_size=SAMPLES_PER_DEVICE * mesh.size,
        shuffle=True,
        drop_last=True,
        sharding=NamedSharding(mesh, PartitionSpec("data")),
    )
    trainer = Trainer(nnx.Rngs(0))
    nnx.update(trainer, jax.device_put(nnx.state(trainer), NamedSharding(mesh, PartitionSpec())))

    with ocp.CheckpointManager(
        folder.resolve(), options=ocp.CheckpointManagerOptions(max_to_keep=2)
    ) as manager:
        if (done := manager.latest_step()) is not None:
            wanted = {"trainer": ocp.args.StandardRestore(nnx.state(trainer)), "data": ocp.args.JsonRestore()}
            restored = manager.restore(done, args=ocp.args.Composite(**wanted))
            nnx.update(trainer, restored["trainer"])
            pipeline.load_state_dict(restored["data"])
            print(f"Going on from step {done}")
        for step in range((done or 0) + 1, steps + 1):
            loss = train_step(trainer, pipeline.step())
            if step % STEPS_PER_CHECKPOINT == 0 or step == steps:
                parts = {
                    "trainer": ocp.args.StandardSave(nnx.state(trainer)),
                    "data": ocp.args.JsonSave(pipeline.state_dict()),
                }
                manager.save(step, args=ocp.args.Composite(**parts))
                print(f"step {step}: loss {loss:.3f}")

    trainer.eval()
    images = trainer.augment(test, key=0)["image"]
    right = trainer.model(images.reshape(len(images), -1)).argmax(1) == test["label"]
    print(f"Test accuracy: {right.mean():.0%}")
    return trainer


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the checkpoints go")
    parser.add_argument("--steps", type=int, default=200, help="the step to stop at (default: 200)")
    arguments = parser.parse_args(argv)
    if arguments.steps < 1:
        parser.error(f"--steps must be at least 1, but got {arguments.steps}")
    if arguments.folder.exists() and not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is a file. Name a folder for the checkpoints")
    train(arguments.folder, arguments.steps)


if __name__ == "__main__":
    main()
