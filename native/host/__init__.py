"""Work on the host, without JAX: codecs, resizing and the pool."""

from native.host._decode import open_rgb, read_rgb

__all__ = ["open_rgb", "read_rgb"]
