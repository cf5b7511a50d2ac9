"""What timm's transforms share."""

from typing import ClassVar

import native
from datarax_compat._chains import BuiltinTransform, Kind, Untraceable


class TimmTransform(BuiltinTransform):
    """A transform with timm's arguments. `forward` draws from `random` and `np.random`, in timm's order."""

    _draws_from: ClassVar[tuple[str, ...]] = ("python",)
    _shown: ClassVar[tuple[str, ...]] = ()
    """The attributes that `repr` shows."""

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        try:
            return super()._translate(kind)
        except Untraceable:
            raise
        except (TypeError, ValueError) as error:
            # Native operators are stricter than timm. `forward` runs or refuses what they don't take.
            raise Untraceable(str(error).rstrip(".")) from error
