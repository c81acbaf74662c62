"""Compiles a kernel to a C function with numba's `cfunc`. Only this module imports numba."""

import inspect
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from skytile.images.kernels.runtime import CHECKS_BOUNDS, new_operations, new_parts

_I64 = ir.IntType(64)
_OPTIONS = {"error_model": "numpy"}  # Division is not checked for zero.


def compile_kernel(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """A `cfunc` of one pointer to words: the arguments, which it overwrites with the results.

    It returns 1 if the kernel raised, and otherwise 0.
    """
    for part in (*new_parts, function):
        extending.register_jitable(forceinline=True, **_OPTIONS)(part)
    for operation in new_operations:
        _register_operation(operation)
    new_parts.clear()
    new_operations.clear()
    kind = _type_of(arguments)

    @extending.intrinsic  # type: ignore[untyped-decorator]
    def read_arguments(_: Any, frame: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            words = (builder.load(builder.gep(values[0], [_I64(i)])) for i in itertools.count())
            return _read_value(context, builder, kind, words)

        return kind(frame), emit

    def entry(frame: Any) -> int:
        try:
            _write_results(frame, function(*read_arguments(frame)))
        except Exception:  # Caught here, it needs nothing of numba's run-time library.
            return 1
        return 0

    return numba.cfunc(types.int32(types.CPointer(types.int64)), **_OPTIONS)(entry)


class _BufferType(types.Type):  # type: ignore[misc]
    """How a kernel sees a contiguous array. Unlike numba's arrays, it counts no references."""

    def __init__(self, dtype: Any, ndim: int) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"Buffer({dtype}, {ndim})")


@extending.register_model(_BufferType)
class _BufferModel(extending.models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _BufferType) -> None:
        shape = types.UniTuple(types.int64, kind.ndim)
        members = [("data", types.CPointer(kind.dtype)), ("shape", shape), ("size", types.int64)]
        super().__init__(manager, kind, members)


extending.make_attribute_wrapper(_BufferType, "shape", "shape")
extending.make_attribute_wrapper(_BufferType, "size", "size")


@extending.lower_builtin(len, _BufferType)  # type: ignore[untyped-decorator]
def _emit_len(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return Memory(context, builder, *signature.args, *values).side(0)


@extending.type_callable(len)  # type: ignore[untyped-decorator]
def _type_len(_: Any) -> Any:
    return lambda buffer: types.int64 if isinstance(buffer, _BufferType) else None


def _type_of(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _BufferType(numba.from_dtype(value.dtype), value.ndim)
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_type_of(item) for item in value], type(value))
    return types.int64


def _read_value(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    """The inverse of `runtime._flatten`."""
    if isinstance(kind, types.BaseTuple):
        items = [_read_value(context, builder, each, words) for each in kind]
        return context.make_tuple(builder, kind, items)
    if not isinstance(kind, _BufferType):
        return next(words)
    buffer = cgutils.create_struct_proxy(kind)(context, builder)
    data = builder.inttoptr(next(words), buffer.data.type)
    size, *shape = itertools.islice(words, 1 + kind.ndim)
    members = [data, cgutils.pack_array(builder, shape), size]
    return cgutils.make_anonymous_struct(builder, members)


@extending.intrinsic  # type: ignore[untyped-decorator]
def _write_results(_: Any, frame: Any, results: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        if isinstance(results, types.BaseTuple):
            each = list(zip(cgutils.unpack_tuple(builder, values[1]), results, strict=True))
        else:
            each = [] if results == types.none else [(values[1], results)]
        for index, (value, kind) in enumerate(each):
            word = context.cast(builder, value, kind, types.int64)
            builder.store(word, builder.gep(values[0], [_I64(index)]))

    return types.none(frame, results), emit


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

    def side(self, axis: int) -> Any:
        return self.builder.extract_value(self.value, [1, axis])

    def row(self, number: Any) -> Any:
        """Where a row of a table starts."""
        return self.builder.mul(number, self.side(1))

    def pointer(self, start: Any, count: int) -> Any:
        builder = self.builder
        data, size = (builder.extract_value(self.value, member) for member in (0, 2))
        if CHECKS_BOUNDS:
            for index in (start, builder.add(start, _I64(count - 1))):
                cgutils.do_boundscheck(self.context, builder, index, size)
        item = self.context.get_data_type(self.kind.dtype)
        items = ir.VectorType(item, count) if count > 1 else item
        return builder.bitcast(builder.gep(data, [start]), items.as_pointer())


def _register_operation(operation: Callable[..., Any]) -> None:
    """Tell numba the types of a call to `operation`, and the instructions that stand for it."""

    def signature_of(*kinds: Any) -> Any:
        return types.int64(*(k if isinstance(k, _BufferType) else types.int64 for k in kinds))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            value if kind == types.int64 else Memory(context, builder, kind, value)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return operation(builder, *operands) or _I64(0)

    vars(signature_of)["__signature__"] = inspect.signature(partial(operation, None))
    extending.type_callable(operation)(lambda _: signature_of)
    extending.lower_builtin(operation, types.VarArg(types.Any))(emit)
