"""Pure image functions on planar `(..., C, H, W)` arrays, for NumPy and JAX alike."""
