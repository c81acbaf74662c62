"""Marks the cutter's loops, keeps their machine code on disk, and calls it.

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
from typing import Any, TypeVar, cast, get_args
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
    results = len(get_args(function.__annotations__["return"]))
    loaded: dict[tuple[Any, ...], Any] = {}

    @wraps(function)
    def call(*arguments: Any) -> Any:
        words: list[int] = []
        kinds = _flatten(arguments, words)
        if not (native := loaded.get(kinds)):
            with _loading:
                if kinds not in loaded:
                    loaded[kinds] = _link(_code_for(function, kinds, arguments))
            native = loaded[kinds]
        # One buffer, as ctypes is slow over each argument: the results, an error, then the words.
        frame = array("q", [0] * (results + 2) + words)
        address = frame.buffer_info()[0]
        if native(address, address + 8 * (results + 1), address + 8 * (results + 2)) > 0:
            raise IndexError(f"{function.__name__} went out of bounds")
        return tuple(frame[:results]) if results else frame[0]

    vars(call)["loaded"] = loaded
    return cast(Function, call)


def _flatten(values: tuple[Any, ...], words: list[int]) -> tuple[Any, ...]:
    """Add to `words` each integer, and the address of each array object; return their types."""
    kinds: list[Any] = []
    for value in values:
        if isinstance(value, np.ndarray):
            assert value.flags.c_contiguous
            words.append(id(value))
            kinds.append((value.dtype, value.ndim))
        elif isinstance(value, tuple):
            kinds.append(_flatten(value, words))
        else:
            words.append(value)
            kinds.append(None)
    return tuple(kinds)


def _code_for(function: Callable[..., Any], kinds: object, arguments: tuple[Any, ...]) -> bytes:
    """The kernel's symbol, a line break and an object file."""
    key = xxhash.xxh64_hexdigest(_build() + repr(kinds).encode())
    paths = [Path(folder, f"{function.__name__}-{key}.kernel") for folder in _folders()]
    for path in paths:
        with suppress(OSError):
            saved = path.read_bytes()
            if saved[:8] == xxhash.xxh64_digest(saved[8:]):
                return saved[8:]
    _announce()
    from skytile.images.jpeg.compiling import compile_kernel

    code = compile_kernel(function, arguments)
    for path in paths:
        with suppress(OSError):  # If no folder takes it, the next process compiles it too.
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{uuid4().hex}")
            draft.write_bytes(xxhash.xxh64_digest(code) + code)
            draft.replace(path)
            break
    return code


def _folders() -> list[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "skytile")]
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [Path(__file__).with_name("__pycache__"), Path(home, "skytile")]


@cache
def _build() -> bytes:
    """All else that the machine code depends on."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    settings = llvm.get_process_triple(), processor, llvmlite.__version__, CHECKS_BOUNDS
    return b"".join([*sources, repr(settings).encode()])


@cache
def _announce() -> None:
    print("Compiling the JPEG cutter for this machine, which takes some seconds", file=sys.stderr)


def _link(code: bytes) -> Any:
    symbol, _, object_file = code.partition(b"\n")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    address = engine.get_function_address(symbol.decode())
    assert address
    native: Any = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3)(address)
    native.engine = engine  # which owns the code
    return native
