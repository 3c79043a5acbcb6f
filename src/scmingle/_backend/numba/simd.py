"""A numba type for SIMD vectors of 16 float32 values, for the sparse products and the topic kernels.

numba does not vectorize a short loop over columns. An explicit LLVM vector type is lowered to the registers of the
processor: one with AVX-512, two with AVX2, or four with NEON.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

LANES = 16

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT32 = ir.IntType(32)
_FASTMATH_FLAGS = ("contract",)
_CACHE_LINE_BYTES = 64

# numba's annotation of intrinsic counts the typing context among the arguments of a call.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


def allocate_aligned_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """Return a float32 array of zeros whose rows are padded to a multiple of ``LANES`` and aligned to cache lines."""
    width = -(-n_columns // LANES) * LANES
    buffer = np.zeros(n_rows * width + LANES, np.float32)
    offset = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[offset : offset + n_rows * width].reshape(n_rows, width)


def pad_columns(values: np.ndarray) -> np.ndarray:
    """Copy ``values`` into an array from ``allocate_aligned_zeros``."""
    padded = allocate_aligned_zeros(*values.shape)
    padded[:, : values.shape[1]] = values
    return padded


def is_padded(values: np.ndarray) -> bool:
    has_layout = values.dtype == np.float32 and values.flags.c_contiguous and values.flags.writeable
    return has_layout and values.shape[1] % LANES == 0 and values.ctypes.data % _CACHE_LINE_BYTES == 0


def get_row_width(array: np.ndarray) -> tuple[int, ...]:
    """Return the number of vectors in a row, as the length of a tuple, which makes it a compile-time constant."""
    return (0,) * (array.shape[1] // LANES)


class _VectorArray(types.Type):
    """An array of vectors. LLVM generates slow code for one long vector unless its length is a power of two."""

    def __init__(self, n_vectors: int) -> None:
        self.n_vectors = n_vectors
        self.llvm_type = ir.ArrayType(_VECTOR, n_vectors)
        super().__init__(f"VectorArray({n_vectors})")


@register_model(_VectorArray)
class _VectorArrayModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.llvm_type)


def _emit_pointer(context: Any, builder: Any, signature: Any, arguments: Any, vector_type: _VectorArray) -> Any:
    """Return a pointer to ``array[row, column]``, with column 0 if the third argument is not an integer."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    indices = [cgutils.intp_t(0)] * 2
    for axis, index_type in enumerate(signature.args[1:3]):
        if isinstance(index_type, types.Integer):
            indices[axis] = context.cast(builder, arguments[axis + 1], index_type, types.intp)
    pointer = cgutils.get_item_pointer(context, builder, signature.args[0], array, indices)
    return builder.bitcast(pointer, vector_type.llvm_type.as_pointer())


def _emit_vectors(context: Any, builder: Any, value: Any, value_type: Any, vector_type: _VectorArray) -> list[Any]:
    """Unpack a vector array into LLVM vectors, or broadcast a scalar to the same number of them."""
    if isinstance(value_type, _VectorArray):
        return cgutils.unpack_tuple(builder, value, vector_type.n_vectors)
    scalar = context.cast(builder, value, value_type, types.float32)
    vector = builder.insert_element(_VECTOR(None), scalar, _INT32(0))
    return [builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, LANES)(None))] * vector_type.n_vectors


def _is_float32_matrix(array_type: Any) -> bool:
    is_array = isinstance(array_type, types.Array)
    return is_array and (array_type.dtype, array_type.ndim, array_type.layout) == (types.float32, 2, "C")


def _define_load(array: Any, row: Any, column_or_width: Any, vector_type: _VectorArray) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_pointer(context, builder, signature, arguments, vector_type), align=4)

    return (vector_type(array, row, column_or_width), codegen) if _is_float32_matrix(array) else None


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Load ``array[row, column : column + LANES]``."""
    return _define_load(array, row, column, _VectorArray(1))


@intrinsic
def load_row(_: Any, array: Any, row: Any, width: Any) -> Any:
    """Load ``array[row]``, where ``width`` is ``get_row_width(array)``. The caller is compiled once for each width."""
    return _define_load(array, row, width, _VectorArray(len(width)))


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, values: Any) -> Any:
    """Store ``values`` in ``array[row]``, starting at ``column``."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _emit_pointer(context, builder, signature, arguments, values), align=4)

    return (types.void(array, row, column, values), codegen) if _is_float32_matrix(array) else None


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Prefetch ``array.flat[index]`` into the cache. ``index`` may be out of bounds."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data_pointer = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data_pointer, [arguments[1]]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])  # Read, highest locality, data cache.

    return types.void(array, index), codegen


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """Return a vector with the scalar ``value`` in every lane."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.pack_array(builder, _emit_vectors(context, builder, arguments[0], value, _VectorArray(1)))

    return _VectorArray(1)(value), codegen


@intrinsic
def horizontal_sum(_: Any, values: Any) -> Any:
    """Sum all lanes: add the vectors elementwise, then reduce the result by repeated halving."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = reduce(builder.fadd, _emit_vectors(context, builder, arguments[0], values, values))
        while (half := vector.type.count // 2) > 0:
            mask_type = ir.VectorType(_INT32, half)
            low = builder.shuffle_vector(vector, vector, mask_type(list(range(half))))
            high = builder.shuffle_vector(vector, vector, mask_type(list(range(half, 2 * half))))
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, _INT32(0))

    return types.float32(values), codegen


def _overload_binary(functions: tuple[Any, ...], emit_operation: Callable[..., Any]) -> None:
    """Overload ``functions`` for two vector arrays of equal length, or for a vector array and a scalar."""

    @intrinsic
    def apply_operation(_: Any, left: Any, right: Any) -> Any:
        vector_type = left if isinstance(left, _VectorArray) else right

        def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            left_vectors = _emit_vectors(context, builder, arguments[0], left, vector_type)
            right_vectors = _emit_vectors(context, builder, arguments[1], right, vector_type)
            operands = zip(left_vectors, right_vectors, strict=True)
            return cgutils.pack_array(builder, [emit_operation(builder, *pair) for pair in operands])

        return vector_type(left, right), codegen

    # numba requires this signature to equal that of the lambda, annotations included.
    def select_implementation(left, right):  # type: ignore[no-untyped-def]
        has_vector = isinstance(left, _VectorArray) or isinstance(right, _VectorArray)
        return (lambda left, right: apply_operation(left, right)) if has_vector else None

    for function in functions:
        overload(function)(select_implementation)


_overload_binary((operator.add, operator.iadd), lambda builder, *pair: builder.fadd(*pair, flags=_FASTMATH_FLAGS))
_overload_binary((operator.sub, operator.isub), lambda builder, *pair: builder.fsub(*pair, flags=_FASTMATH_FLAGS))
_overload_binary((operator.mul, operator.imul), lambda builder, *pair: builder.fmul(*pair, flags=_FASTMATH_FLAGS))
_overload_binary(
    (operator.truediv, operator.itruediv), lambda builder, *pair: builder.fdiv(*pair, flags=_FASTMATH_FLAGS)
)
_overload_binary((max,), lambda builder, *pair: builder.select(builder.fcmp_ordered(">", *pair), *pair))
_overload_binary((operator.ge,), lambda builder, *pair: builder.uitofp(builder.fcmp_ordered(">=", *pair), _VECTOR))
