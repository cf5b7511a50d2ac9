"""Reading files through the C library, so that a chunk of them costs two releases of the GIL."""

import os

from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils

from . import jobs
from .language import Span, kernel, traced
from .vectors import WORD, Value, call

_INT = ir.IntType(32)
_POSIX = os.name == "posix"


@traced
def _open(path: Value) -> Value:
    if not _POSIX:
        return path.like(-1)
    kind = ir.FunctionType(_INT, [WORD, _INT], var_arg=True)
    function = cgutils.get_or_insert_function(path.builder.module, kind, "open")
    return path.new(path.builder.call(function, [path.ir, _INT(os.O_RDONLY | os.O_CLOEXEC)]))


@traced
def _size(descriptor: Value) -> Value:
    if not _POSIX:
        return descriptor
    return descriptor.new(
        call(descriptor.builder, "lseek", WORD, descriptor.to(32).ir, WORD(0), _INT(os.SEEK_END))
    )


@traced
def _start_reading(descriptor: Value) -> None:
    if hasattr(os, "posix_fadvise"):
        whole = WORD(0), WORD(0), _INT(os.POSIX_FADV_WILLNEED)
        call(descriptor.builder, "posix_fadvise", _INT, descriptor.to(32).ir, *whole)


@traced
def _read_and_close(descriptor: Value, buffer: Value, size: Value) -> Value:
    if not _POSIX:
        return descriptor
    count = call(size.builder, "pread", WORD, descriptor.to(32).ir, buffer.ir, size.ir, WORD(0))
    call(size.builder, "close", _INT, descriptor.to(32).ir)
    return size.new(count)


@kernel
def open_file(file: Span) -> None:
    """Opens a file, finds its size or -1, and has the system start to fetch it."""
    file[jobs.DESCRIPTOR] = descriptor = _open(file[jobs.PATH])
    file[jobs.SIZE] = _size(descriptor) if descriptor >= 0 else -1
    if file[jobs.SIZE] > 0:
        _start_reading(descriptor)


@kernel
def read_file(file: Span) -> None:
    """Fills the buffer, if there is one, and closes the file. The size becomes the number of bytes read."""
    if file[jobs.DESCRIPTOR] >= 0:
        size = file[jobs.SIZE] if file[jobs.BUFFER] else 0
        file[jobs.SIZE] = _read_and_close(file[jobs.DESCRIPTOR], file[jobs.BUFFER], size)
