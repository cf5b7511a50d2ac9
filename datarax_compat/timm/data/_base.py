"""What timm's transforms share."""

from typing import ClassVar

from datarax_compat._chains import BuiltinTransform


class TimmTransform(BuiltinTransform):
    """A transform with timm's arguments. `forward` draws from `random` and `np.random`, in timm's order."""

    _draws_from: ClassVar[tuple[str, ...]] = ("python",)
    _shown: ClassVar[tuple[str, ...]] = ()
    """The attributes that `repr` shows."""

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)
