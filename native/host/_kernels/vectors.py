"""Integer vectors and memory as Python objects whose operations emit LLVM instructions.

A function that is decorated with `language.traced` runs once, at compile time, on these objects, as a JAX
function runs on tracers. Its Python loops unroll. The instructions are LLVM's portable ones, which it lowers
to whatever the processor has.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils, config

from .build import processor

WORD = ir.IntType(64)
_HAS_AVX2 = "+avx2" in processor()[2].split(",")


def _binary(instruction: str) -> Callable[["Value", "Value | int"], "Value"]:
    def operate(self: "Value", other: "Value | int") -> "Value":
        return self.new(getattr(self.builder, instruction)(self.ir, self.like(other).ir))

    return operate


class Value:
    """An integer, or a vector of them. Arithmetic wraps, and a right operand takes the left one's type."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.ir = builder, value
        self.lanes: int = getattr(value.type, "count", 0)
        self.bits: int = getattr(value.type, "element", value.type).width

    __add__ = __radd__ = _binary("add")
    __mul__ = __rmul__ = _binary("mul")
    __sub__ = _binary("sub")
    __and__ = _binary("and_")
    __or__ = _binary("or_")
    __xor__ = _binary("xor")
    __lshift__ = _binary("shl")
    __rshift__ = _binary("ashr")
    unsigned_shift = _binary("lshr")

    def new(self, value: Any) -> "Value":
        return Value(self.builder, value)

    def like(self, other: "Value | int") -> "Value":
        """`other` in this value's type. A scalar goes to every lane."""
        if isinstance(other, int):
            return self.new(ir.Constant(self.ir.type, [other] * self.lanes if self.lanes else other))
        other = other.to(self.bits)
        if other.lanes or not self.lanes:
            return other
        first = self.builder.insert_element(self.like(0).ir, other.ir, WORD(0))
        return self.new(first).pick([0] * self.lanes)

    def to(self, bits: int, signed: bool = True) -> "Value":
        """The same numbers in lanes of another width."""
        kind = ir.VectorType(ir.IntType(bits), self.lanes) if self.lanes else ir.IntType(bits)
        widen = self.builder.sext if signed else self.builder.zext
        return self.new((self.builder.trunc if bits < self.bits else widen)(self.ir, kind))

    def viewed(self, bits: int) -> "Value":
        """The same bits, as lanes of another width."""
        kind = ir.VectorType(ir.IntType(bits), self.lanes * self.bits // bits)
        return self.new(self.builder.bitcast(self.ir, kind))

    def choose(self, comparison: str, other: "Value", then: "Value", otherwise: "Value") -> "Value":
        """`then` in the lanes where the signed comparison holds, and `otherwise` in the rest."""
        holds = self.builder.icmp_signed(comparison, self.ir, other.ir)
        return self.new(self.builder.select(holds, then.ir, otherwise.ir))

    def _choose(self, comparison: str, other: "Value | int") -> "Value":
        right = self.like(other)
        return self.choose(comparison, right, self, right)

    def at_most(self, other: "Value | int") -> "Value":
        return self._choose("<", other)

    def at_least(self, other: "Value | int") -> "Value":
        return self._choose(">", other)

    def saturated(self) -> "Value":
        """Each lane clipped to a byte."""
        return self.at_least(0).at_most(255).to(8)

    def where(self, comparison: str, other: "Value | int") -> "Value":
        """A word with a bit for each lane, set where the unsigned comparison holds."""
        holds = self.builder.icmp_unsigned(comparison, self.ir, self.like(other).ir)
        return self.new(self.builder.bitcast(holds, ir.IntType(self.lanes))).to(64, signed=False)

    def pick(self, lanes: Sequence[int], other: "Value | None" = None) -> "Value":
        """Some lanes of this vector followed by `other`."""
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
        return self.new(self.builder.shuffle_vector(self.ir, (other or self).ir, mask))

    def joined(self, other: "Value") -> "Value":
        return self.pick(range(2 * self.lanes), other)

    def zipped(self, other: "Value", half: int) -> "Value":
        """Alternate lanes of the two, from the first or second half of each 128 bits: one instruction."""
        group = 128 // self.bits
        starts = range(half * group // 2, self.lanes, group)
        lanes = [start + lane for start in starts for lane in range(group // 2)]
        return self.pick([lane + side for lane in lanes for side in (0, self.lanes)], other)

    def packed(self, other: "Value", low: int, high: int) -> "Value":
        """The two, clipped and at half the width, taking turns by 64 bits: one instruction."""
        group, narrow = 128 // self.bits, self.joined(other).at_least(low).at_most(high).to(self.bits // 2)
        starts = [start + side for start in range(0, self.lanes, group) for side in (0, self.lanes)]
        return narrow.pick([start + lane for start in starts for lane in range(group)])

    def _as_floats(self, instruction: str, other: "Value") -> "Value":
        kind = ir.VectorType(ir.FloatType(), self.lanes)
        left, right = (self.builder.bitcast(each.ir, kind) for each in (self, self.like(other)))
        return self.new(self.builder.bitcast(getattr(self.builder, instruction)(left, right), self.ir.type))

    def float_times(self, other: "Value") -> "Value":
        """For lanes that hold the bits of float32."""
        return self._as_floats("fmul", other)

    def float_plus(self, other: "Value") -> "Value":
        return self._as_floats("fadd", other)

    def pair_sums(self, even: int, odd: int) -> "Value":
        """Each pair of these 16 lanes of 16 bits, times `even` and `odd`, summed in 32 bits."""
        if _HAS_AVX2:
            # LLVM doesn't find this instruction by itself where the factors are constants.
            kind, factors = self.viewed(32).ir.type, ir.Constant(self.ir.type, [even, odd] * 8)
            return self.new(call(self.builder, "llvm.x86.avx2.pmadd.wd", kind, self.ir, factors))
        return self.pick(range(0, 16, 2)).to(32) * even + self.pick(range(1, 16, 2)).to(32) * odd


def transposed(rows: list[Value]) -> list[Value]:
    """Transposes the square that each 128 bits of `rows` make: 16 rows of bytes, or 8 of 16-bit lanes."""
    bits, count = rows[0].bits, len(rows)
    distance = 1
    while distance < count:
        rows = [row.viewed(bits * distance) for row in rows]
        firsts = [first for first in range(count) if not first & distance]
        rows = [rows[first].zipped(rows[first + distance], half) for first in firsts for half in (0, 1)]
        distance *= 2
    return [row.viewed(bits) for row in rows]


def repeated(
    count: Value, starts: list[Value], step: Callable[[Value, list[Value]], list[Value]]
) -> list[Value]:
    """`values = step(i, values)` for each i below `count`, from `starts`, in a loop that runs at run time."""
    builder = count.builder
    slots = [cgutils.alloca_once_value(builder, start.ir) for start in starts]
    with cgutils.for_range(builder, count.ir) as loop:
        values = step(count.new(loop.index), [count.new(builder.load(slot)) for slot in slots])
        for slot, value in zip(slots, values, strict=True):
            builder.store(value.ir, slot)
    return [count.new(builder.load(slot)) for slot in slots]


def summed(count: Value, starts: list[Value], terms: Callable[[Value], list[Value]]) -> list[Value]:
    """`starts` plus `terms(i)` for each i below `count`."""
    return repeated(count, starts, lambda i, totals: [a + b for a, b in zip(totals, terms(i), strict=True)])


class Memory:
    """A pointer and a length. With `NUMBA_BOUNDSCHECK=1`, any access outside it aborts the process."""

    def __init__(self, builder: Any, data: Any, length: Any, element: Any) -> None:
        self.builder, self.data, self.element = builder, data, element
        self.length = Value(builder, length)

    def pointer(self, at: Value | int, count: Value | int = 1) -> Any:
        """The address of `count` elements, from `at` on."""
        builder, start = self.builder, self.length.like(at)
        if config.BOUNDSCHECK:  # type: ignore[attr-defined]
            size = start.like(count)
            least = start | size | (self.length - start - size)
            with cgutils.if_unlikely(builder, builder.icmp_signed("<", least.ir, WORD(0))):
                message = f"Out of bounds in {builder.function.name}: %ld elements at %ld of %ld\n"
                cgutils.printf(builder, message, size.ir, start.ir, self.length.ir)
                call(builder, "fflush", ir.IntType(32), WORD(0))
                call(builder, "abort", ir.VoidType())
        return builder.gep(self.data, [start.ir])

    def _vector(self, at: Value | int, lanes: int) -> Any:
        return self.builder.bitcast(self.pointer(at, lanes), ir.VectorType(self.element, lanes).as_pointer())

    def item(self, at: Value | int) -> Value:
        return Value(self.builder, self.builder.load(self.pointer(at)))

    def load(self, at: Value | int, lanes: int) -> Value:
        return Value(self.builder, self.builder.load(self._vector(at, lanes), align=1))

    def store(self, at: Value | int, vector: Value) -> None:
        self.builder.store(vector.ir, self._vector(at, vector.lanes), align=1)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Calls a function of the C library, or one of LLVM's own."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)
