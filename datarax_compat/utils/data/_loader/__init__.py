"""The inside of `DataLoader`, with a package for each stage. A batch passes each once, in order.

`order` gives a job, `routes` loads it, here or in `workers`, and `output` makes it `jax.Array`s. `iterator`
is the loop over those.
"""
