# %% [markdown]
# # Composing operators
#
# An operator is written for one sample and called on a batch. A composite runs other operators by one of 11
# strategies, and is an operator itself, so composites nest.
#
# | you want | use |
# |---|---|
# | a fixed chain | `sequential` |
# | a chain that changes during training | `dynamic_sequential` |
# | a step for some samples only | `conditional_sequential`, `random_apply` |
# | several views of each sample | `parallel`, `conditional_parallel` |
# | a blend, fixed or learned | `weighted_parallel` |
# | test-time augmentation | `ensemble_mean`, `_sum`, `_max`, `_min` |
# | an augmentation for each class | `branching`, `random_choice` |

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
from flax import nnx
from skimage import data, transform

from datarax_compat import native

photos = [data.astronaut(), data.chelsea()[:, 75:375], data.coffee()[:, 100:500], data.rocket()[:, 110:537]]
batch = {"image": np.float32([transform.resize(photo, (64, 64)) for photo in photos]), "label": np.arange(4)}
key = jax.random.key(0)


def show(**rows: jax.Array) -> None:
    """One row of pictures for each batch of images."""
    _, axes = plt.subplots(len(rows), 4, figsize=(5, 1.1 * len(rows)), dpi=64, squeeze=False, layout="tight")
    for row, (name, images) in zip(axes, rows.items(), strict=True):
        row[0].set_ylabel(name.replace("_", " "), rotation=0, ha="right", va="center")
        for axis, image in zip(row, images, strict=True):
            axis.imshow(np.clip(image, 0, 1))
            axis.set(xticks=[], yticks=[])
    plt.show()


brighten = native.BrightnessOperator(0.3, clip=True)
blur = native.GaussianBlur(9, sigma=2.0)
gray = native.Grayscale(3)
invert = native.ElementOperator(lambda sample, key: {**sample, "image": 1 - sample["image"]})

# %% [markdown]
# ## Chains
#
# `SEQUENTIAL` gives each operator the last one's output. The config below is the long spelling of
# `native.sequential([gray, invert])`; every strategy has such a short constructor.
#
# `CONDITIONAL_SEQUENTIAL` asks a condition about each sample, after the operators before it have run. Here
# only the dark photos are brightened, and only the last label is inverted.

# %%
config = native.CompositeOperatorConfig(
    strategy=native.CompositionStrategy.SEQUENTIAL, operators=[gray, invert]
)
chain = native.CompositeOperatorModule(config, rngs=nnx.Rngs(0))
conditional = native.conditional_sequential(
    [brighten, invert], [lambda sample: sample["image"].mean() < 0.4, lambda sample: sample["label"] == 3]
)
show(input=batch["image"], sequential=chain(batch)["image"], conditional=conditional(batch)["image"])

# %% [markdown]
# `DYNAMIC_SEQUENTIAL` can be edited, which suits a curriculum. An edit shows in the next batch of a running
# pipeline, and costs one compile.

# %%
curriculum = native.dynamic_sequential([])
pipeline = native.Pipeline(native.MemorySource(batch), [curriculum], batch_size=4)
easy = pipeline.step()
curriculum.add_operator(blur)
medium = pipeline.step()
curriculum.add_operator(native.NoiseOperator(0.15))
show(easy=easy["image"], medium=medium["image"], hard=pipeline.step()["image"])

# %% [markdown]
# ## Several views
#
# `PARALLEL` gives every operator the same input. One operator listed twice draws twice, which is all that
# contrastive learning needs. Only the fields that the operators write are merged, so the label is kept.

# %%
view = native.sequential([native.RandomResizedCrop(48, scale=(0.3, 1)), native.RandomHorizontalFlip()])
views = native.parallel([view, view], "stack")(batch, key=key)
show(view_0=views["image"][0], view_1=views["image"][1])

for merge in ("concat", "stack", "sum", "mean", "dict"):
    print(f"{merge:<7}", jax.tree.map(jnp.shape, native.parallel([gray, invert], merge)(batch)))

# %% [markdown]
# `CONDITIONAL_PARALLEL` merges the outputs whose condition holds. Label 0 meets neither condition here and is
# unchanged, 1 is blurred, 2 is gray, and 3 is the mean of both.

# %%
some = native.conditional_parallel(
    [blur, gray], [lambda sample: sample["label"] % 2 == 1, lambda sample: sample["label"] >= 2], "mean"
)
show(conditional=some(batch)["image"])

# %% [markdown]
# ## A learned policy
#
# `WEIGHTED_PARALLEL` sums the outputs by weight. With `learnable=True` the weights are an `nnx.Param`, so
# they train as any model does. These learn to match a target blend of 0.7 gray and 0.3 blur.

# %%
target = native.weighted_parallel([gray, blur, invert], [0.7, 0.3, 0.0])(batch)["image"]
policy = native.weighted_parallel([gray, blur, invert], learnable=True)
optimizer = nnx.Optimizer(policy, optax.adam(0.05), wrt=nnx.Param)


@nnx.jit
def train_step(policy: native.Operator, optimizer: nnx.Optimizer, batch: dict) -> None:
    grads = nnx.grad(lambda policy: optax.squared_error(policy(batch)["image"], target).mean())(policy)
    optimizer.update(policy, grads)


before = policy(batch)["image"]
for _ in range(150):
    train_step(policy, optimizer, batch)
print("weights:", np.round(policy.weights[...], 2))
show(before=before, after=policy(batch)["image"], target=target)

# %% [markdown]
# ## Ensembles and test-time augmentation
#
# The four `ENSEMBLE` strategies reduce the outputs element by element.

# %%
pair = [native.sequential([]), native.RandomHorizontalFlip(p=1)]
show(
    mean=native.ensemble_mean(pair)(batch)["image"],
    sum=native.ensemble_sum(pair)(batch)["image"],
    max=native.ensemble_max(pair)(batch)["image"],
    min=native.ensemble_min(pair)(batch)["image"],
)

# %% [markdown]
# For test-time augmentation, reduce predictions: end each branch with the model. This toy model scores the
# left edge's colour, so its average over both flips is the same for a photo and its mirror image.

# %%
predict = native.ElementOperator(lambda sample, key: {**sample, "scores": sample["image"][:, 0].mean(0)})
averaged = native.ensemble_mean([native.sequential([flip, predict]) for flip in pair])
scores = averaged(batch)["scores"]
mirrored_scores = averaged({**batch, "image": batch["image"][:, :, ::-1]})["scores"]
print(scores.shape, "same for the mirror image:", np.allclose(scores, mirrored_scores))

# %% [markdown]
# ## An augmentation for each class
#
# `BRANCHING` sends each sample to the operator whose index the router gives. An index out of range goes to
# the default branch, as label 3 does here. `random_choice` is a `BRANCHING` whose router draws,
# `random_apply` is a `CONDITIONAL_SEQUENTIAL` whose condition draws, and `RandomOrder` shuffles a chain for
# each sample.

# %%
by_class = native.branching([gray, blur, invert], lambda sample: sample["label"], default=0)
show(
    by_class=by_class(batch)["image"],
    random_choice=native.random_choice([gray, blur, invert])(batch, key=key)["image"],
    random_apply=native.random_apply([invert], p=0.5)(batch, key=key)["image"],
    random_order=native.RandomOrder([brighten, invert])(batch, key=key)["image"],
)

# %% [markdown]
# ## Routers under `jit`
#
# A router or a condition is traced, so it sees shapes and not values.
#
# 1. It gets one sample, and returns one integer or bool.
# 2. It can't use Python's `if`, `and` or `int()` on the sample. Use `jnp.where`, `&` or `jax.lax.cond`.
# 3. It draws from its second parameter, the sample's key. Python's `random` would be drawn only once.
# 4. Every branch must give the same fields, shapes and dtypes.

# %%
coin = native.branching([gray, invert], lambda sample, key: jax.random.bernoulli(key) & (sample["label"] > 0))
print(jax.jit(coin)(batch, key=key)["image"].shape)

for mistake in (
    native.branching([gray, invert], lambda sample: 1 if sample["label"] > 1 else 0),
    native.branching([gray, native.CenterCrop(32)], lambda sample: sample["label"]),
):
    try:
        mistake(batch)
    except (TypeError, ValueError) as error:
        print(f"{type(error).__name__}: {str(error).splitlines()[0]}")
