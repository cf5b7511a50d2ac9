"""The paths under which torch keeps collation and worker details, which data code often imports."""

from datarax_compat.utils.data._utils import collate, worker

__all__ = ["collate", "worker"]
