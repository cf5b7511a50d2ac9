"""The operator that sets the precision of float images."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from typing_extensions import Unpack

from native._core.image_operator import ImageOperator, Options, Params
from native.functional import Picture, Planes


class CastFloats(ImageOperator):
    """Give float images another float dtype, such as bfloat16. Integer images stay as they are."""

    _random = False
    _cheap = True
    _keeps_levels = True

    def __init__(self, dtype: Any, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.dtype = np.dtype(dtype)
        if not jnp.issubdtype(self.dtype, jnp.floating):
            raise ValueError(f"dtype must be a float dtype, but got {self.dtype}. ToDtype takes any.")

    def _image(self, image: Picture, params: Params) -> Picture:
        if isinstance(image, Planes) and jnp.issubdtype(image.dtype, jnp.floating):
            return image.replace(image.data.astype(self.dtype))
        return image
