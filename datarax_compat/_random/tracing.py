"""Keeping draws on the host out of functions that JAX traces."""

from native._core.eager import is_eager


def refuse_host_draw() -> None:
    """Call before a draw on the host, which a traced function would keep as a constant."""
    if not is_eager():
        raise RuntimeError(
            "A random number was drawn on the host while JAX traced a function, so every call would get "
            "the same one. For a transform, write op = transform.to_native() outside the function, and "
            'op({"image": images}, key=key) inside it, on (N, H, W, C) images. For a number, write '
            "jax.random.uniform(key). Or draw outside the function, and pass the result in."
        )
