"""The small part of Numba that the kernels are written in.

Every integer is an int64, and all memory is a `Span`: a pointer and a length. Unlike an array, a span has no
negative indices to test for and no reference count, so the compiled code needs nothing of Numba's at run
time.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

from .vectors import WORD, Memory, Value

Span: TypeAlias = Any
_Function = TypeVar("_Function", bound=Callable[..., Any])
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}


def kernel(function: _Function) -> _Function:
    """Lets other kernels call `function`."""
    return register_jitable(**OPTIONS)(function)


def inlined(function: _Function) -> _Function:
    """A kernel that is always compiled into its caller."""
    return register_jitable(**OPTIONS, forceinline=True)(function)


class _SpanType(types.Type):
    """Numba's type for a `Span`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Span[{dtype}]")


@register_model(_SpanType)
class _SpanModel(models.StructModel):
    """A span's layout in compiled code: a pointer and a length."""

    def __init__(self, manager: Any, kind: _SpanType) -> None:
        super().__init__(manager, kind, [("data", types.CPointer(kind.dtype)), ("length", types.int64)])


def _wrapped(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, _SpanType):
        data, length = cgutils.unpack_tuple(builder, value, 2)
        return Memory(builder, data, length, context.get_data_type(kind.dtype))
    return Value(builder, context.cast(builder, value, kind, types.int64))


def _register(function: Callable[..., Any], result: Callable[..., Any]) -> Callable[..., Any]:
    """Has a kernel's call of `function` emit its instructions. `result` maps argument types to its type."""
    type_callable(function)(lambda context: functools.wraps(function)(lambda *kinds: result(*kinds)))

    @lower_builtin(function, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        made = function(*(_wrapped(context, builder, kind, value) for kind, value in pairs))
        if isinstance(made, Memory):
            return cgutils.make_anonymous_struct(builder, [made.data, made.length.ir])
        return context.get_dummy_value() if made is None else made.to(64).ir

    return function


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets kernels call a function of `Memory` and `Value` objects, passing spans and integers.

    Its annotation says what it returns: nothing, an integer, or a span like its first argument.
    """
    returns = function.__annotations__["return"]
    return _register(
        function, lambda first, *_: {None: types.none, Value: types.int64, Memory: first}[returns]
    )


def _span_of(dtype: Any, element: Any) -> Callable[..., Any]:
    def span(address: Value, length: Value) -> Memory:
        data = address.builder.inttoptr(address.ir, element.as_pointer())
        return Memory(address.builder, data, length.ir, element)

    return _register(span, lambda *_: _SpanType(dtype))


bytes_at = _span_of(types.uint8, ir.IntType(8))
shorts_at = _span_of(types.int16, ir.IntType(16))
ints_at = _span_of(types.int32, ir.IntType(32))
words_at = _span_of(types.int64, WORD)
floats_at = _span_of(types.float32, ir.FloatType())


@type_callable(len)
def _type_length(context: Any) -> Any:
    return lambda span: types.int64 if isinstance(span, _SpanType) else None


@type_callable(operator.getitem)
def _type_get(context: Any) -> Any:
    def result(span: Any, at: Any) -> Any:
        if isinstance(span, _SpanType):
            return types.float32 if span.dtype == types.float32 else types.int64
        return None

    return result


@type_callable(operator.setitem)
def _type_set(context: Any) -> Any:
    return lambda span, at, value: types.none if isinstance(span, _SpanType) else None


@lower_builtin(len, _SpanType)
def _length(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


@lower_builtin(operator.getitem, _SpanType, types.Integer)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    span, at = map(functools.partial(_wrapped, context, builder), signature.args, values)
    if signature.return_type == types.float32:
        return builder.load(span.pointer(at))
    return span.item(at).to(64, signature.args[0].dtype.signed).ir


@lower_builtin(operator.setitem, _SpanType, types.Integer, types.Any)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    span, at = map(functools.partial(_wrapped, context, builder), signature.args[:2], values)
    value = context.cast(builder, values[2], signature.args[2], signature.args[0].dtype)
    builder.store(value, span.pointer(at))
    return context.get_dummy_value()


@traced
def part(span: Memory, start: Value, length: Value) -> Memory:
    return Memory(span.builder, span.pointer(start, length), length.ir, span.element)


@traced
def rest(span: Memory, start: Value) -> Memory:
    return part(span, start, span.length - start)


@traced
def address_of(span: Memory) -> Value:
    return span.length.new(span.builder.ptrtoint(span.data, WORD))


@traced
def copy(source: Memory, start: Value, target: Memory, to: Value, count: Value) -> None:
    pointers = target.pointer(to, count), source.pointer(start, count)
    cgutils.raw_memcpy(source.builder, *pointers, count.ir, source.element.width // 8)


@traced
def clear(span: Memory) -> None:
    cgutils.memset(span.builder, span.data, (span.length * (span.element.width // 8)).ir, 0)


@traced
def word_at(data: Memory, at: Value) -> Value:
    """Eight bytes as a little-endian word."""
    return at.new(at.builder.bitcast(data.load(at, 8).ir, WORD))


@traced
def swapped(word: Value) -> Value:
    """The word with its bytes in the other order."""
    return word.new(word.builder.bswap(word.ir))


@traced
def top_bits(word: Value, count: Value) -> Value:
    """The first 1 to 64 bits of a word, as an unsigned number."""
    return word.unsigned_shift(count * -1 & 63)


@traced
def trailing_zeros(word: Value) -> Value:
    return word.new(word.builder.cttz(word.ir, ir.IntType(1)(0)))


@traced
def folded_product(left: Value, right: Value) -> Value:
    """The two halves of the 128-bit product, combined by exclusive or."""
    product = left.to(128, signed=False) * right.to(128, signed=False)
    return (product ^ product >> 64).to(64)


@traced
def shared_word(words: Memory, at: Value) -> Value:
    """A word that other threads write, with all that they wrote before it."""
    return at.new(at.builder.load_atomic(words.pointer(at), "acquire", 8))


@traced
def replace_word(words: Memory, at: Value, old: Value, new: Value) -> Value:
    """Atomically writes `new` if the word is still `old`, and says whether it was."""
    outcome = at.builder.cmpxchg(words.pointer(at), old.ir, new.ir, "seq_cst")
    return at.new(at.builder.extract_value(outcome, 1)).to(64, signed=False)


# Scratch memory is a span of words that Python owns. Its first word counts the bytes that are taken.


@inlined
def release(scratch: Span) -> None:
    scratch[0] = 64


@inlined
def take(scratch: Span, size: int) -> int:
    """The address of `size` bytes, aligned to a cache line. Use them only if `overdrawn` is false."""
    start = address_of(scratch) + scratch[0] + 63 & -64
    scratch[0] = start + size - address_of(scratch)
    return start


@inlined
def overdrawn(scratch: Span) -> bool:
    return scratch[0] > 8 * len(scratch)


@inlined
def new_bytes(scratch: Span, count: int) -> Span:
    return bytes_at(take(scratch, count), count)


@inlined
def new_shorts(scratch: Span, count: int) -> Span:
    return shorts_at(take(scratch, 2 * count), count)


@inlined
def new_ints(scratch: Span, count: int) -> Span:
    return ints_at(take(scratch, 4 * count), count)


@inlined
def new_words(scratch: Span, count: int) -> Span:
    return words_at(take(scratch, 8 * count), count)


@inlined
def divided_up(amount: int, by: int) -> int:
    return (amount + by - 1) // by
