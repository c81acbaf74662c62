"""How the cutter's loops become machine code."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numba
import xxhash
from llvmlite import ir
from llvmlite.binding import get_host_cpu_name
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def _build_id() -> str:
    """Names the cache files, so that each holds one build, whoever writes it and when.

    numba by itself overlooks bounds checking, and changes to the files that a kernel calls into.
    """
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    settings = f"{get_host_cpu_name()} {get_host_cpu_features()} {numba.config.BOUNDSCHECK}"
    return xxhash.xxh32_hexdigest(b"".join([*sources, settings.encode()]))


_BUILD = _build_id()


class _QuickCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler and SciPy, which takes five times as long.
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(OSError):  # A full disk only costs the next process a compilation.
            super().save_overload(signature, code)


def kernel(function: Function) -> Function:
    """A loop that Python calls. It allocates nothing, so it can do without reference counts."""
    function.__qualname__ += f"_{_BUILD}"
    compiled = numba.njit(function, nogil=True, _nrt=False, no_cfunc_wrapper=True)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A part of a kernel."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True)(function))


class Memory(NamedTuple):
    """A contiguous array of any shape, as an operation sees it: one run of items."""

    context: Any
    builder: Any
    kind: Any
    value: Any

    def load(self, start: Any, count: int = 1) -> Any:
        return self.builder.load(self.pointer(start, count), align=1)

    def store(self, start: Any, items: Any) -> None:
        self.builder.store(items, self.pointer(start, getattr(items.type, "count", 1)), align=1)

    def row(self, number: Any) -> Any:
        """Where a row of a table starts."""
        return self.builder.mul(number, self.builder.extract_value(self._array().shape, 1))

    def _array(self) -> Any:
        return self.context.make_array(self.kind)(self.context, self.builder, self.value)

    def pointer(self, start: Any, count: int) -> Any:
        builder, array = self.builder, self._array()
        if numba.config.BOUNDSCHECK:
            for index in (start, builder.add(start, start.type(count - 1))):
                cgutils.do_boundscheck(self.context, builder, index, array.nitems)
        item = self.context.get_data_type(self.kind.dtype)
        items = ir.VectorType(item, count) if count > 1 else item
        return builder.bitcast(builder.gep(array.data, [start]), items.as_pointer())


def operation(emit: Callable[..., Any]) -> Callable[..., int]:
    """A few LLVM instructions for kernels to use.

    `emit` takes an IR builder, then `Memory` for each array and an int64 for each number. It
    returns an int64 or nothing.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            value if kind == numba.int64 else Memory(context, builder, kind, value)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, *operands) or ir.IntType(64)(0)

    @wraps(emit)
    def declare(_: Any, *kinds: Any) -> Any:
        operands = (kind if isinstance(kind, numba.types.Array) else numba.int64 for kind in kinds)
        return numba.int64(*operands), generate

    return cast(Callable[..., int], intrinsic(declare))
