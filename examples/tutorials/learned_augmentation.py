# %% [markdown]
# # Learning an augmentation through a DAG
#
# How far may a training image be turned before its label is wrong? Here gradient descent finds out. The
# augmentation is a graph whose strengths are parameters, and it is trained together with the classifier.
#
# The images are stripes, and the label says whether they run across or down. So a change of brightness is
# harmless, and a turn is harmless only below 45 degrees.

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
from flax import nnx

from datarax_compat import native

SIDE = 12


def stripes(count: int, most_degrees: float, seed: int) -> dict[str, np.ndarray]:
    """Images whose stripes are within `most_degrees` of level (label 0) or of upright (label 1)."""
    random = np.random.default_rng(seed)
    label = random.integers(2, size=count)
    angle = np.radians(90 * label + random.uniform(-most_degrees, most_degrees, count))[:, None, None]
    y, x = np.mgrid[:SIDE, :SIDE]
    wave = np.sin(y * np.cos(angle) + x * np.sin(angle) + random.uniform(0, 2 * np.pi, angle.shape))
    return {"image": np.float32(0.4 + 0.3 * wave[..., None]), "label": label}


def show(**strips: jax.Array) -> None:
    """The first images of each batch, side by side."""
    figure = plt.figure(figsize=(6, 1.1 * len(strips)), dpi=70, layout="tight")
    for place, (title, images) in enumerate(strips.items(), 1):
        axis = figure.add_subplot(len(strips), 1, place, title=title)
        axis.imshow(np.hstack(images[:8, ..., 0]), cmap="gray", vmin=0, vmax=1)
        axis.set_axis_off()
    plt.show()


train, test = stripes(256, most_degrees=0, seed=0), stripes(256, most_degrees=30, seed=1)
show(training=train["image"], test=test["image"])

# %% [markdown]
# ## The graph
#
# Two nodes each make a view of the batch, and a third stacks them. An `nnx.Param` stands where a number
# would. A draw is that strength times a random number, so the gradient passes through it. The turn is
# bilinear, because the nearest pixel has no gradient.

# %%
degrees, brightness = nnx.Param(jnp.float32(5)), nnx.Param(jnp.float32(0.05))


def stack_views(turned: dict, lit: dict) -> dict:
    return {**turned, "image": jnp.stack([turned["image"], lit["image"]], axis=1)}


augment = native.dag(
    nodes={
        "turn": native.RandomRotation(degrees, interpolation="bilinear", fill=0.4),
        "light": native.ColorJitter(brightness=brightness),
        "views": stack_views,
    },
    edges={"turn": [], "light": [], "views": ["turn", "light"]},
    sink="views",
    rngs=nnx.Rngs(0),
)
print(augment.to_text())

# %% [markdown]
# ## The model and the loss
#
# The classifier's loss alone would shrink the augmentation to nothing, since plain images are the easiest. So
# the loss also rewards each strength's logarithm. A strength then grows until it costs the classifier more
# than it earns. The graph's optimizer scales each step by the parameter's size, which lets degrees and
# brightness share a learning rate.


# %%
class Classifier(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.conv = nnx.Conv(1, 8, (3, 3), padding="VALID", rngs=rngs)
        self.head = nnx.Linear(8, 2, rngs=rngs)

    def __call__(self, images: jax.Array) -> jax.Array:
        return self.head(jnp.abs(self.conv(4 * (images - 0.4))).mean(axis=(-3, -2)))


def loss_of(model: Classifier, augment: native.Operator, batch: dict) -> jax.Array:
    views = augment(batch)
    labels = jnp.stack([views["label"]] * 2, axis=1)
    mistakes = optax.softmax_cross_entropy_with_integer_labels(model(views["image"]), labels).mean()
    strengths = jax.tree.leaves(nnx.state(augment, nnx.Param))
    return mistakes - 0.03 * sum(map(jnp.log, strengths))


def train_step(
    model: Classifier,
    augment: native.Operator,
    model_optimizer: nnx.Optimizer,
    augment_optimizer: nnx.Optimizer,
    batch: dict,
) -> list[jax.Array]:
    model_grads, augment_grads = nnx.grad(loss_of, argnums=(0, 1))(model, augment, batch)
    model_optimizer.update(model, model_grads)
    augment_optimizer.update(augment, augment_grads)
    return jax.tree.leaves(nnx.state(augment, nnx.Param))


# %% [markdown]
# ## Training
#
# `scan` runs all the steps as one compiled program, and updates the modules that it is given.

# %%
model = Classifier(nnx.Rngs(0))
optimizers = (
    nnx.Optimizer(model, optax.adam(0.03), wrt=nnx.Param),
    nnx.Optimizer(augment, optax.chain(optax.adam(0.02), optax.scale_by_param_block_rms()), wrt=nnx.Param),
)
pipeline = native.Pipeline(native.MemorySource(train), batch_size=32, shuffle=True)
history = pipeline.scan(train_step, length=400, modules=(model, augment, *optimizers))

figure, axes = plt.subplots(1, 2, figsize=(6, 2), dpi=70, layout="tight")
for axis, title, values in zip(axes, ("brightness", "degrees"), history, strict=True):
    axis.plot(values)
    axis.set(title=title, xlabel="step")
plt.show()

# %% [markdown]
# The turn levels off before the angle at which the two labels meet, while the harmless change of
# brightness goes on growing. The training set has no tilted stripes, and the model gets them right.

# %%
accuracy = (model(test["image"]).argmax(-1) == test["label"]).mean()
print(f"degrees {degrees[...]:.0f}, brightness {brightness[...]:.2f}, test accuracy {accuracy:.0%}")
learned = augment(train)["image"]
show(turned=learned[:, 0], lit=learned[:, 1])
