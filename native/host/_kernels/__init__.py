"""The host's compiled kernels: a JPEG decoder that starts anywhere, PNG's filters, and Pillow's resize.

Numba compiles them in a process of its own (`build`) into one object file, which `native.host._compiled`
loads. That process must not import JAX, so these modules import each other relatively and nothing else from
`native`. Only `jobs`, which needs no Numba, is imported by the user's process.
"""
