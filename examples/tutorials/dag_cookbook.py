# %% [markdown]
# # The DAG cookbook
#
# A pipeline has no special nodes. A split, a merge and a branch are each just a module and its edges:
#
# | pattern | module | edges |
# |---|---|---|
# | split | any | several nodes list the same predecessor, or `[]` for the source |
# | merge | takes several batches | lists its predecessors, in the order of its arguments |
# | branch | calls `jax.lax.cond`, or `nnx.cond` if it holds state | one predecessor |
#
# The whole graph compiles to one program.

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from flax import nnx
from skimage import data, transform

from datarax_compat import native

photos = [data.astronaut(), data.chelsea()[:, 75:375], data.coffee()[:, 100:500], data.rocket()[:, 110:537]]
small = np.float32([transform.resize(photo, (32, 32)) for photo in photos])
bright = np.concatenate([small, small[:, :, ::-1]])
# A batch of eight bright images, and then one of eight dark ones.
source = native.MemorySource({"image": np.concatenate([bright, 0.4 * bright]), "label": np.arange(16) % 4})


def show(**strips: jax.Array) -> None:
    """Each batch of images side by side."""
    figure = plt.figure(figsize=(6, 1.1 * len(strips)), dpi=70, layout="tight")
    for place, (title, images) in enumerate(strips.items(), 1):
        axis = figure.add_subplot(len(strips), 1, place, title=title.replace("_", " "))
        axis.imshow(np.hstack(np.clip(images, 0, 1)))
        axis.set_axis_off()
    plt.show()


class Normalize(nnx.Module):
    def __call__(self, batch: dict) -> dict:
        return {**batch, "image": (batch["image"] - 0.5) / 0.5}


class Invert(nnx.Module):
    def __call__(self, batch: dict) -> dict:
        return {**batch, "image": 1 - batch["image"]}


class Brighten(nnx.Module):
    def __call__(self, batch: dict) -> dict:
        return {**batch, "image": jnp.clip(batch["image"] + 0.1, 0, 1)}


# %% [markdown]
# ## Split, then stack
#
# Two nodes take the source's batch, and a third takes both of their outputs. A notebook draws a pipeline that
# ends a cell; `to_text()` and `to_mermaid()` serve elsewhere.


# %%
class Stack(nnx.Module):
    def __call__(self, *batches: dict) -> dict:
        return {**batches[0], "image": jnp.stack([batch["image"] for batch in batches], axis=1)}


stack = native.Pipeline.from_dag(
    source=source,
    nodes={"normalize": Normalize(), "invert": Invert(), "stack": Stack()},
    edges={"normalize": [], "invert": [], "stack": ["normalize", "invert"]},
    sink="stack",
    batch_size=8,
    rngs=nnx.Rngs(0),
)
stack

# %%
stacked = stack.step()["image"]
print(stacked.shape)
show(normalized=stacked[:, 0], inverted=stacked[:, 1])

# %% [markdown]
# ## Average
#
# A merge decides for itself what to do with each field. This one averages the images and keeps the first
# batch's labels. A picture and its inverse cancel, so the result is a flat gray.


# %%
class Mean(nnx.Module):
    def __call__(self, first: dict, second: dict) -> dict:
        return {**first, "image": (first["image"] + second["image"]) / 2}


average = native.Pipeline.from_dag(
    source=source,
    nodes={"brighten": Brighten(), "invert": Invert(), "mean": Mean()},
    edges={"brighten": [], "invert": [], "mean": ["brighten", "invert"]},
    sink="mean",
    batch_size=8,
)
averaged = average.step()["image"]
print(average.to_text(), averaged.shape, sep="\n")
show(average=averaged)

# %% [markdown]
# ## Concatenate channels
#
# The order of the edges is the order of the arguments. The order in which nodes run is topological, with ties
# in order of name.


# %%
class Concat(nnx.Module):
    def __call__(self, *batches: dict) -> dict:
        return batches[0] | {"image": jnp.concatenate([batch["image"] for batch in batches], axis=-1)}


concat = native.Pipeline.from_dag(
    source=source,
    nodes={"normalize": Normalize(), "brighten": Brighten(), "invert": Invert(), "concat": Concat()},
    edges={"normalize": [], "brighten": [], "invert": [], "concat": ["normalize", "brighten", "invert"]},
    sink="concat",
    batch_size=8,
)
channels = concat.step()["image"]
print(channels.shape, [type(stage).__name__ for stage in concat.stages])
concat

# %% [markdown]
# ## Branch
#
# A stage is traced, so it chooses with `jax.lax.cond`, and only the side that is taken runs. This choice is
# for the whole batch. To choose for each sample, use `native.branching` as a stage.


# %%
class BrightenIfDark(nnx.Module):
    def __call__(self, batch: dict) -> dict:
        return jax.lax.cond(batch["image"].mean() < 0.3, Brighten(), lambda batch: batch, batch)


unchanged, lifted = native.Pipeline(source=source, stages=[BrightenIfDark()], batch_size=8)
show(bright_and_unchanged=unchanged["image"], dark=0.4 * bright, dark_and_brightened=lifted["image"])

# %% [markdown]
# ## A branch that holds state
#
# `jax.lax.cond` can't update a module's variables. `nnx.cond` can, if the module is passed as an operand. The
# update shows after each batch, and is part of the pipeline's state.


# %%
class CountingBrighten(nnx.Module):
    def __init__(self) -> None:
        self.dark_batches = nnx.Variable(jnp.zeros((), jnp.int32))

    def brighten(self, batch: dict) -> dict:
        self.dark_batches[...] += 1
        return Brighten()(batch)

    def __call__(self, batch: dict) -> dict:
        dark = batch["image"].mean() < 0.3
        return nnx.cond(dark, CountingBrighten.brighten, lambda _, batch: batch, self, batch)


counter = CountingBrighten()
counting = native.Pipeline(source=source, stages=[counter], batch_size=8)
counts = [int(counter.dark_batches[...]) for _ in counting]
print("dark batches so far:", counts)
print(counting.state_dict()["stages"])

# %% [markdown]
# ## Many batches in one program
#
# `scan` compiles the graph together with a step, such as a training step, and loops on the device.

# %%
means = counting.scan(lambda batch: batch["image"].mean(), length=4)
print(np.round(means, 2), "dark batches so far:", counter.dark_batches[...])
