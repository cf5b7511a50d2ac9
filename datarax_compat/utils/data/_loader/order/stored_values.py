"""Values as JSON, from which their tuples, arrays and tensors come back as they were."""

import base64
from typing import Any

import jax
import numpy as np

from datarax_compat._real_torch import torch_module
from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor

PLAIN = {type(None), bool, int, float, str}
_SEQUENCES = {"tuple": tuple, "set": set}


def encode(value: Any) -> Any:
    """A copy, in which every dict has one key, that names its type. Any other type is a `TypeError`."""
    if type(value) in PLAIN:
        return value
    if type(value) is list:
        return value.copy() if set(map(type, value)) <= PLAIN else list(map(encode, value))
    if type(value) in _SEQUENCES.values():
        return {type(value).__name__: encode(list(value))}
    if isinstance(value, dict):
        return {"dict": [list(map(encode, item)) for item in value.items()]}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, Tensor) or is_torch_tensor(value):
        return {"tensor" if isinstance(value, Tensor) else "torch": encode(as_numpy(value))}
    if isinstance(value, jax.Array):
        if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            return {"key": [encode(np.asarray(jax.random.key_data(value))), str(jax.random.key_impl(value))]}
        return {"jax": encode(np.asarray(value))}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufSU":
        kind = "array" if isinstance(value, np.ndarray) else "number"
        return {kind: [value.dtype.str, list(value.shape), encode(value.tobytes())]}
    raise TypeError(f"it holds a {type(value).__name__}")


def decode(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return list(map(decode, stored)) if isinstance(stored, list) else stored
    ((kind, content),) = stored.items()
    if kind == "bytes":
        return base64.b64decode(content, validate=True)
    content = decode(content)
    if kind in ("array", "number"):
        array = np.frombuffer(content[2], content[0]).reshape(content[1]).copy()
        return array if kind == "array" else array[()]
    if kind in ("tensor", "torch"):
        torch = torch_module() if kind == "torch" else None
        return torch.from_numpy(content) if torch else Tensor._wrap(content)
    if kind == "key":
        return jax.random.wrap_key_data(content[0], impl=content[1])
    return jax.numpy.asarray(content) if kind == "jax" else {**_SEQUENCES, "dict": dict}[kind](content)


def is_counts(stored: Any) -> bool:
    """Whether it is only single values, perhaps in dicts."""
    if isinstance(stored, dict):
        return "dict" in stored and all(is_counts(value) for _, value in stored["dict"])
    return not isinstance(stored, list)
