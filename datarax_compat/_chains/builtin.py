"""The base of the facade's transforms."""

import contextvars
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from flax import nnx

import native
from datarax_compat._chains.kinds import PICTURES, TENSORS, Kind, Untraceable, WrongKind
from datarax_compat._chains.requirements import RequireUint8, check_box_format
from datarax_compat._chains.step_clock import BUILT_IN_STEPS, timing
from datarax_compat._chains.translation import methods_of, translate
from datarax_compat._random import stream
from datarax_compat.nn import Module
from native._core.eager import is_eager
from native._pipeline.zooming import join_zooms

_allow_batch_ops = contextvars.ContextVar("allow_batch_ops", default=False)
"""True inside `to_native`, whose operator may take or give more than one image for a sample."""


class BuiltinTransform(Module):
    """A transform that holds torchvision's arguments.

    `forward` runs it on draws from torch's stream. `_operator` gives the native operator that the whole-batch
    route runs in its place. Both read the attributes as they are now. Attributes are plain values, and a
    transform keeps no cache among them, because a change to any of them makes the chain translate again.
    """

    _takes: ClassVar[frozenset[Kind]] = PICTURES
    """The kinds that `_operator` is right for. Any other is left to `forward`, and so gets its errors."""
    _gives: ClassVar[Kind | None] = None
    """The kind of the result, or None for the kind that it was given."""
    _draws_from: ClassVar[tuple[str, ...]] = ("torch",)
    """The generators that `forward` draws from, if it draws, named as the fields of `Seeds` are."""
    _runs_only_our_code: ClassVar[bool] = True
    """False for a class whose time is the user's. A container times each of its steps by itself."""
    _is_v2: ClassVar[bool] = False
    _repr_format: ClassVar[str] = ""
    """What v1's `repr` shows, as a format string over the attributes."""
    _batch_op_reason: ClassVar[str | None] = None
    """Why it isn't one image in and one of a known size out. `to_native` takes it, but a loader doesn't."""
    _needs_uint8: ClassVar[bool] = False
    """Whether `forward` refuses other tensors, which its native operator would take."""
    _reads_boxes: ClassVar[bool] = False
    """Whether its native operator reads a batch's boxes, which it takes to be XYXY."""
    _builtin_methods: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("datarax_compat."):
            cls._builtin_methods = methods_of(cls)
            # Users know `NameV1` and `NameV2` as `Name`.
            cls.__name__ = cls.__name__.removesuffix("V1").removesuffix("V2")
            cls.__doc__ = cls.__doc__ or cls.__bases__[0].__doc__
        else:
            cls._runs_only_our_code = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        clock = timing.clock
        if clock is None or clock.name is BUILT_IN_STEPS or kwargs or not self._runs_only_our_code:
            return self.forward(*args, **kwargs)
        return clock.run(BUILT_IN_STEPS, self.forward, *args)

    def extra_repr(self) -> str:
        return self._repr_format.format_map(vars(self))

    def _keeps_boxes_xyxy(self) -> bool:
        return True

    def _operator(self, kind: Kind) -> native.Operator:
        """The operator for one image of `kind`. Raises `Untraceable` with the reason where there is none."""
        raise Untraceable("it has no native operator")

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        if self._batch_op_reason and not _allow_batch_ops.get():
            raise Untraceable(self._batch_op_reason)
        if kind not in self._takes:
            raise WrongKind(f"it is given {kind.value}")
        try:
            operator = self._operator(kind)
        except (TypeError, ValueError) as error:
            # Native operators are the stricter. `forward` runs or refuses what they don't take.
            raise Untraceable(str(error).rstrip(".")) from error
        if self._needs_uint8 and kind is not Kind.PIL:
            operator = native.sequential([RequireUint8(type(self).__name__), operator])
        return operator, self._gives or kind

    def _sequential_steps(self) -> Sequence[Callable[..., Any]] | None:
        """Its steps, if all that it does to one image is to call them in turn."""
        return None

    def _users_operators(self) -> list[native.Operator]:
        """The operators that the user put among its steps, which a translation holds as they are."""
        steps = [step for step in getattr(self, "transforms", ()) if isinstance(step, BuiltinTransform)]
        return [operator for step in steps for operator in step._users_operators()]

    def to_native(
        self,
        *,
        channels_last: bool = False,
        field: str = "image",
        roles: Mapping[str, Any] | None = None,
        rngs: nnx.Rngs | None = None,
    ) -> native.Operator:
        """The native operator, which takes `{"image": (N, H, W, C)}` and runs under `jit`.

        It gives the values and the layout that a loader would: `(N, C, H, W)` once the chain has made a
        tensor. A uint8 batch stands for PIL images. Called without a key, it draws from `rngs`, which by
        default are seeded from the generator that `manual_seed` sets.

        Args:
            channels_last: keep the result `(N, H, W, C)`, as Flax takes it.
            field: the image's field.
            roles: what other fields hold: "image", "mask", "boxes", "keypoints" or "other". Those named
                "mask", "masks", "boxes" and "keypoints" have their roles by default.

        Raises:
            TypeError: names a step that can't be traced.
        """
        check_box_format(self)
        problems = []
        for start in (Kind.PIL, Kind.TENSOR):
            token = _allow_batch_ops.set(True)
            try:
                operator, kind = translate(self, start)
            except Untraceable as error:
                problems.append(error)
                continue
            finally:
                _allow_batch_ops.reset(token)
            steps = (
                list(getattr(operator, "operators", [operator]))
                if self._sequential_steps() is not None
                else [operator]
            )
            steps = join_zooms(steps)
            if start is Kind.TENSOR:
                steps = [native.sequential([native.PILToTensor(), steps[0]]), *steps[1:]]
            if kind in TENSORS and not channels_last:
                steps.append(native.ChannelsFirst())
            if rngs is None and is_eager():
                rngs = nnx.Rngs(stream().randint(0, 2**31))
            chain = native.sequential(steps, rngs=rngs)
            if field != "image" or roles:
                _assign_fields(
                    chain, native.Identity(field=field, roles=roles or {}), self._users_operators()
                )
            return chain
        problem = next((error for error in problems if not isinstance(error, WrongKind)), problems[0])
        raise TypeError(
            f"Can't trace {problem}. Leave that step out, or write it with JAX as a native.ElementOperator "
            "and put transforms.from_native(operator) in its place."
        )


def _assign_fields(chain: native.Operator, model: native.Identity, users: list[native.Operator]) -> None:
    """Give the chain's own operators the field and the roles of `model`. The user's must have them."""
    theirs = {id(node) for operator in users for _, node in nnx.iter_graph(operator)}
    for _, node in nnx.iter_graph(chain):
        if not isinstance(node, native.Operator) or not hasattr(node, "roles"):
            continue
        if id(node) not in theirs:
            vars(node).update(field=model.field, roles=model.roles)
        elif not set(model.roles) <= set(node.roles):
            raise ValueError(
                f"to_native doesn't change the {type(node).__name__} that from_native holds, which would "
                "then treat the fields in another way. Make it with the same field=... and roles=..."
            )
