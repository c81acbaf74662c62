"""Marks kernels, caches their machine code on disk, and calls it.

numba compiles a kernel but is not needed to run it. Importing numba and using its own cache would
take longer than cutting a small flight.
"""

import ctypes
import os
import sys
import threading
from array import array
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast, get_args, get_type_hints
from uuid import uuid4

import llvmlite
import numpy as np
import xxhash
from llvmlite import binding as llvm

Function = TypeVar("Function", bound=Callable[..., Any])

CHECKS_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK") == "1"

# Those that numba has yet to be told of
new_parts: list[Callable[..., Any]] = []
new_operations: list[Callable[..., Any]] = []

_ENTRY = "kernel"
_C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
_loading = threading.Lock()


def inline(function: Function) -> Function:
    """A part of a kernel."""
    new_parts.append(function)
    return function


def operation(emit: Callable[..., Any]) -> Callable[..., int]:
    """A few LLVM instructions for kernels to use.

    `emit` takes an IR builder, then `Memory` for each array and an int64 for each number. It
    returns an int64 or nothing.
    """
    new_operations.append(emit)
    return emit


def kernel(function: Function) -> Function:
    """A loop that Python calls, and that runs without the GIL and allocates nothing.

    It takes integers, contiguous arrays and tuples of these, and returns integers.
    """
    results = len(get_args(get_type_hints(function)["return"]))
    loaded: dict[tuple[Any, ...], Any] = {}

    @wraps(function)
    def call(*arguments: Any) -> Any:
        words: list[int] = []
        kinds = _flatten(arguments, words)
        if not (native := loaded.get(kinds)):
            with _loading:
                if kinds not in loaded:
                    loaded[kinds] = _load(function, kinds, arguments)
            native = loaded[kinds]
        # One buffer for arguments and results, as ctypes is slow over each argument.
        frame = array("q", words + [0] * results)
        if native(frame.buffer_info()[0]):
            raise IndexError(f"{function.__name__} went out of bounds")
        return tuple(frame[:results]) if results else frame[0]

    vars(call)["loaded"] = loaded
    return cast(Function, call)


def _flatten(values: tuple[Any, ...], words: list[int]) -> tuple[Any, ...]:
    """Add to `words` each integer, and each array's address, size and shape; return the types."""
    kinds: list[Any] = []
    for value in values:
        if isinstance(value, np.ndarray):
            assert value.flags.c_contiguous
            words += value.ctypes.data, value.size, *value.shape
            kinds.append((value.dtype, value.ndim))
        elif isinstance(value, tuple):
            kinds.append(_flatten(value, words))
        else:
            words.append(value)
            kinds.append(None)
    return tuple(kinds)


def _load(function: Callable[..., Any], kinds: object, arguments: tuple[Any, ...]) -> Any:
    folder = Path(function.__code__.co_filename).parent
    key = xxhash.xxh64_hexdigest(_build_key(folder) + repr(kinds).encode())
    paths = [each / f"{function.__name__}-{key}.kernel" for each in _cache_folders()]
    if code := _read_cached(paths):
        return _link(code)
    _announce()
    from skytile.images.kernels.compiling import compile_kernel

    compiled = compile_kernel(function, arguments)
    if code := _object_code(compiled.inspect_llvm(), compiled.native_name):
        _write_cached(paths, code)
        return _link(code)
    native: Any = _C_FUNCTION(compiled.address)
    native.owner = compiled
    return native


def _read_cached(paths: list[Path]) -> bytes | None:
    for path in paths:
        with suppress(OSError):
            saved = path.read_bytes()
            if saved[:8] == xxhash.xxh64_digest(saved[8:]):
                return saved[8:]
    return None


def _write_cached(paths: list[Path], code: bytes) -> None:
    for path in paths:
        with suppress(OSError):  # If no folder takes it, the next process compiles it too.
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary = path.with_suffix(f".{uuid4().hex}")
            temporary.write_bytes(xxhash.xxh64_digest(code) + code)
            temporary.replace(path)
            return


def _cache_folders() -> list[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "skytile")]
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [Path(__file__).with_name("__pycache__"), Path(home, "skytile")]


@cache
def _build_key(folder: Path) -> bytes:
    """All else that the machine code of a folder's kernels depends on."""
    paths = (path for each in (folder, Path(__file__).parent) for path in sorted(each.glob("*.py")))
    sources = [path.read_bytes() for path in paths]
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    settings = llvm.get_process_triple(), processor, llvmlite.__version__, CHECKS_BOUNDS
    return b"".join([*sources, repr(settings).encode()])


@cache
def _announce() -> None:
    print("Compiling image kernels for this machine, which takes some seconds", file=sys.stderr)


def _host() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=3, jit=True
    )


def _object_code(assembly: str, symbol: str) -> bytes | None:
    """An object file with that function as its entry. None if it cannot run without numba."""
    module, machine = llvm.parse_assembly(assembly), _host()
    for each in (*module.functions, *module.global_variables):
        if each.name == symbol:
            each.name = _ENTRY
        elif not each.is_declaration:
            each.linkage = "internal"  # so that what the entry does not use is dropped
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
    builder.getModulePassManager().run(module, builder)
    needed = [e.name for e in (*module.functions, *module.global_variables) if e.is_declaration]
    c_library = ctypes.CDLL(None)  # what every process has, such as `sqrt`
    if not all(name.startswith("llvm.") or hasattr(c_library, name) for name in needed):
        return None
    return bytes(machine.emit_object(module))


def _link(code: bytes) -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _host())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address(_ENTRY)
    assert address
    native: Any = _C_FUNCTION(address)
    native.owner = engine
    return native
