"""Processes that run the user's own Python.

Forking after JAX has started can hang, and starting each worker afresh costs two seconds and 175 MB of
imports. So a server process, which has imported the package and not started JAX, forks the workers.
"""

from datarax_compat.utils.data._workers.launch import Server, Unshippable, warm_up
from datarax_compat.utils.data._workers.pool import Pool

__all__ = ["Pool", "Server", "Unshippable", "warm_up"]
