"""Processes that run the user's own Python.

Forking after JAX has started can hang, and starting each worker afresh costs two seconds and 175 MB of
imports. So one server process imports the package without starting JAX, and forks the workers, which share
its memory.
"""

from datarax_compat.utils.data._workers.launch import Unshippable, warm_up
from datarax_compat.utils.data._workers.pool import Pool

__all__ = ["Pool", "Unshippable", "warm_up"]
