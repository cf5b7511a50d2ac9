"""The sizes that all the leaves of a pytree share."""

from native._batching._leaves import PyTree, named_leaves


def _shared(x: PyTree, axes: range, prefix: str = "") -> tuple[int, ...]:
    leaves = list(named_leaves(x, "x"))
    if not leaves:
        raise ValueError(f"{prefix}x holds no arrays (got {x!r}). Pass an array or a pytree of arrays.")
    first_name, first = leaves[0]
    for name, leaf in leaves:
        if not hasattr(leaf, "shape"):
            raise TypeError(f"{prefix}{name} is of type {type(leaf).__name__}, but must be an array.")
        for axis in axes:
            if not -len(leaf.shape) <= axis < len(leaf.shape):
                raise ValueError(f"{prefix}{name} has shape {leaf.shape}, and so no axis {axis}.")
            if leaf.shape[axis] != first.shape[axis]:
                raise ValueError(
                    f"{prefix}{name} has shape {leaf.shape} and {first_name} has shape {first.shape}, but "
                    f"they must agree on axis {axis}."
                )
    return tuple(first.shape[axis] for axis in axes)


def _axis_count(name: str, count: int) -> int:
    if count < 0:
        raise ValueError(f"{name} counts axes, so it must be 0 or more, but got {count}.")
    return count


def pytree_get_shape_first_n_equal(
    x: PyTree, first_n_shape_elements: int = 1, custom_error_msg: str | None = None
) -> tuple[int, ...]:
    """The sizes of the first axes. Leaves that differ there are an error, which `custom_error_msg` begins."""
    axes = range(_axis_count("first_n_shape_elements", first_n_shape_elements))
    return _shared(x, axes, f"{custom_error_msg}: " if custom_error_msg else "")


def pytree_get_shape_last_n_equal(x: PyTree, last_n_shape_elements: int = 1) -> tuple[int, ...]:
    """The sizes of the last axes, which the leaves must share."""
    return _shared(x, range(-_axis_count("last_n_shape_elements", last_n_shape_elements), 0))


def pytree_get_shape_at_axis_equal(x: PyTree, axis: int) -> int:
    """The size of `axis`, which the leaves must share."""
    return _shared(x, range(axis, axis + 1))[0]


def pytree_get_shape_first_axis_equal(x: PyTree) -> int:
    """The size of the first axis, which the leaves must share."""
    return pytree_get_shape_at_axis_equal(x, 0)


def pytree_get_shape_last_axis_equal(x: PyTree) -> int:
    """The size of the last axis, which the leaves must share."""
    return pytree_get_shape_at_axis_equal(x, -1)
