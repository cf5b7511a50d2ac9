"""Compiles the kernels into an object file: `python -m _kernels.build PATH`, with `native/host` on the path.

The file starts with the SHA-256 of the rest. It calls only the C library, so loading it needs no Numba.
"""

import hashlib
import os
import sys
from typing import Any

from .jobs import ENTRIES

PREFIX = "datarax_compat_"
_C_LIBRARY = frozenset(
    {"sin", "cos", "printf", "fflush", "abort", "open", "lseek", "posix_fadvise", "pread", "close"}
)
# Numba's wrapper starts to report an exception by taking the GIL. The kernels raise none, and with this in
# that function's place LLVM drops the report, and its calls into Python.
_NO_EXCEPTIONS = """
declare void @abort()
define void @numba_gil_ensure(i32* %state) alwaysinline {
    call void @abort()
    unreachable
}
"""


def processor() -> tuple[str, str, str]:
    """The triple, the name and the features of this machine's processor, as LLVM knows them."""
    from llvmlite import binding as llvm  # type: ignore[import-untyped]

    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def target_machine() -> Any:
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, name, features = processor()
    return llvm.Target.from_triple(triple).create_target_machine(name, features, opt=3, jit=True)


def _compile() -> bytes:
    # Numba would optimise each function again inside each of its callers. Once, at the end, is enough.
    os.environ["NUMBA_OPT"] = "0"
    os.environ.pop("NUMBA_DISABLE_JIT", None)
    import numba
    from llvmlite import binding as llvm

    from . import entries
    from .language import OPTIONS

    machine, module = target_machine(), llvm.parse_assembly(_NO_EXCEPTIONS)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for name, count in ENTRIES.items():
        compiled = numba.cfunc(numba.int64(*[numba.int64] * count), **OPTIONS)(getattr(entries, name))
        module.link_in(llvm.parse_assembly(compiled.inspect_llvm()))
        module.get_function(compiled.native_name).name = PREFIX + name
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and not value.name.startswith((PREFIX, "llvm.")):
            value.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    # LLVM ends the process that loads a file with a symbol that it can't find.
    wanted = {value.name for value in (*module.functions, *module.global_variables) if value.is_declaration}
    if missing := sorted(name for name in wanted - _C_LIBRARY if not name.startswith("llvm.")):
        raise RuntimeError(f"Numba {numba.__version__} made code that needs {', '.join(missing)}")
    return machine.emit_object(module)


def main(path: str) -> None:
    """Its standard input is a lock that the caller has taken, so that only one process builds the file."""
    code = _compile()
    with open(f"{path}.{os.getpid()}", "wb") as file:
        file.write(hashlib.sha256(code).digest() + code)
    os.replace(file.name, path)


if __name__ == "__main__":
    main(sys.argv[1])
