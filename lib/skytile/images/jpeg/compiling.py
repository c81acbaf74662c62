"""Turns a kernel into machine code. Only this module imports numba."""

import itertools
from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.types.containers import BaseTuple
from numba.core.types.misc import CPointer, VarArg, unliteral
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

from skytile.images.jpeg.kernels import CHECKS_BOUNDS, new_operations, new_parts

# Fields of PyArrayObject, which are part of NumPy's ABI. Asking Python for them takes microseconds.
_DATA_AT = object.__basicsize__
_SHAPE_AT = _DATA_AT + 16


class _PartLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A part only ever runs inlined, so it is not optimised or assembled by itself."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def compile_kernel(function: Callable[..., Any], arguments: tuple[Any, ...]) -> bytes:
    """Its symbol, a line break and an object file."""
    while new_parts:
        _register_part(new_parts.pop())
    while new_operations:
        _register_operation(new_operations.pop())
    with global_compiler_lock:
        entry = _entry_of(function, tuple(map(_type_of, arguments)))
        compiled = _compile(entry, (CPointer(types.int64),), is_part=False)
        _, _, (object_file, _) = compiled.library.serialize_using_object_code()
    return b"\n".join([compiled.fndesc.llvm_func_name.encode(), object_file])


def _entry_of(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Callable[[Any], Any]:
    """A function that finds the kernel's arguments in a run of words, and calls it."""
    signature = _compile(function, kinds, is_part=True).signature

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        words = (builder.load(cgutils.gep(builder, values[0], i)) for i in itertools.count())
        arguments = [_value_from(context, builder, kind, words) for kind in kinds]
        return _call_part(function, context, builder, signature, arguments)

    call = intrinsic(lambda typing, words: (signature.return_type(words), emit))
    return lambda words: call(words)


def _value_from(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    if isinstance(kind, BaseTuple):
        items = [_value_from(context, builder, each, words) for each in kind]
        return context.make_tuple(builder, kind, items)
    word = next(words)
    if not isinstance(kind, types.Array):
        return word

    def word_at(address: Any, offset: int) -> Any:
        place = builder.add(address, word.type(offset))
        return builder.load(builder.inttoptr(place, word.type.as_pointer()))

    sides = word_at(word, _SHAPE_AT)
    shape = [word_at(sides, 8 * axis) for axis in range(kind.ndim)]
    size = word.type(kind.dtype.bitwidth // 8)
    strides = [reduce(builder.mul, shape[axis + 1 :], size) for axis in range(kind.ndim)]
    made = context.make_array(kind)(context, builder)
    data = builder.inttoptr(word_at(word, _DATA_AT), made.data.type)
    context.populate_array(
        made, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
    )
    return made._getvalue()


@cache
def _compile(function: Callable[..., Any], kinds: tuple[Any, ...], is_part: bool) -> Any:
    # With no reference counts, exceptions or wrappers, the code needs nothing of numba to run.
    flags = compiler.Flags()
    flags.nrt, flags.error_model, flags.forceinline = False, "numpy", is_part
    flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_compile = True
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _PartLibrary(target.codegen(), function.__name__) if is_part else None
    return compiler.compile_extra(typing, target, function, kinds, None, flags, {}, library)


def _type_of(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return types.Array(numba.from_dtype(value.dtype), value.ndim, "C")
    if isinstance(value, tuple):
        return BaseTuple.from_types([_type_of(item) for item in value], type(value))
    return types.int64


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
        if CHECKS_BOUNDS:
            for index in (start, builder.add(start, start.type(count - 1))):
                cgutils.do_boundscheck(self.context, builder, index, array.nitems)
        item = self.context.get_data_type(self.kind.dtype)
        items = ir.VectorType(item, count) if count > 1 else item
        return builder.bitcast(builder.gep(array.data, [start]), items.as_pointer())


def _register(function: Any, signature_of: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Tell numba the types of a call to `function`, and the instructions that stand for it."""
    methods = {"generic": lambda _, kinds, __: signature_of(tuple(map(unliteral, kinds)))}
    infer_global(function)(type(function.__name__, (AbstractTemplate,), methods))
    lower_builtin(function, VarArg(types.Any))(emit)


def _register_part(part: Callable[..., Any]) -> None:
    emit = partial(_call_part, part)
    _register(part, lambda kinds: _compile(part, kinds, is_part=True).signature, emit)


def _call_part(
    part: Callable[..., Any], context: Any, builder: Any, signature: Any, values: Any
) -> Any:
    compiled = _compile(part, signature.args, is_part=True)
    context.add_linking_libs([compiled.library])
    return context.call_internal(builder, compiled.fndesc, signature, values)


def _register_operation(operation: Callable[..., Any]) -> None:
    def signature_of(kinds: tuple[Any, ...]) -> Any:
        return types.int64(*(k if isinstance(k, types.Array) else types.int64 for k in kinds))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            value if kind == types.int64 else Memory(context, builder, kind, value)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return operation(builder, *operands) or ir.IntType(64)(0)

    _register(operation, signature_of, emit)
