"""A Numba type for sixteen floats in registers, with arithmetic, loads and stores.

It lets a kernel keep its sums out of memory and still read as plain Python. Nothing is reordered
or fused unasked, so an expression gives the same bits wherever it stands. A number may stand for
any vector operand but one.
"""

import operator
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

LANES = 16

_INT32 = ir.IntType(32)

# Kernels allocate nothing, and without Numba's runtime no array counts its references.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
routine = njit(no_cpython_wrapper=True, **_OPTIONS)
inlined = njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)

_SHARED_SOURCES = (Path(__file__), Path(__file__).with_name("relational_rows.py"))


def kernel(function: Callable[..., None]) -> Any:
    """Compile on first use, and cache on disk."""
    # The cache watches only the function's own file, so its name stands for the others.
    sources = b"".join(path.read_bytes() for path in _SHARED_SOURCES)
    function.__qualname__ += f"_{zlib.crc32(sources):x}"
    return njit(cache=True, nogil=True, **_OPTIONS)(function)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, LANES))


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, LANES)(lanes))


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    bits = 32 if isinstance(vectors[0].type.element, ir.FloatType) else 64
    kind = ir.FunctionType(vectors[0].type, [vector.type for vector in vectors])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f{bits}")
    return builder.call(function, vectors)


def _define(
    emit: Callable[..., Any],
    returns: Callable[[Any], Any] = Vector,
    function: Any = None,
) -> Any:
    """Make `emit(builder, *operands)` callable in kernels, as `function` if that is given.

    Numbers reach it as vectors, and a leading `matrix, row, column` as the address of that entry.
    """
    key = function or (lambda *operands: None)
    leads = (Vector,) if function else (Vector, types.Array)

    def dtype_of(kinds: Any) -> Any:
        return next((kind.dtype for kind in kinds if isinstance(kind, leads)), None)

    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, kinds: Any, keywords: Any) -> Any:
            dtype = dtype_of(kinds)
            return dtype and returns(dtype)(*map(types.unliteral, kinds))

    Typing.key = key
    infer_global(key, types.Function(Typing))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = dtype_of(signature.args)
        vector = context.get_value_type(Vector(dtype))
        given, operands = list(zip(values, signature.args, strict=True)), []
        if isinstance(signature.args[0], types.Array):
            assert signature.args[0] == types.Array(dtype, 2, "C")
            matrix = context.make_array(signature.args[0])(context, builder, values[0])
            row, column = (context.cast(builder, *index, types.int64) for index in given[1:3])
            offset = builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), column)
            operands = [builder.bitcast(builder.gep(matrix.data, [offset]), vector.as_pointer())]
            given = given[3:]
        for value, kind in given:
            if not isinstance(kind, Vector):
                number = context.cast(builder, value, kind, dtype)
                value = builder.insert_element(vector(ir.Undefined), number, _INT32(0))
                value = _shuffle(builder, value, value, [0] * LANES)
            operands.append(value)
        result = emit(builder, *operands)
        return context.get_dummy_value() if returns is _nothing else result

    if function:
        for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(key, *pair)(lower)
    else:
        lower_builtin(key, types.VarArg(types.Any))(lower)
    return key


def _nothing(dtype: Any) -> Any:
    return types.none


def _prefetch(builder: Any, address: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    read, keep_in_all_caches, data = _INT32(0), _INT32(3), _INT32(1)
    address = builder.bitcast(address, cgutils.voidptr_t)
    builder.call(function, [address, read, keep_in_all_caches, data])


def _total(builder: Any, vector: Any) -> Any:
    for step in (8, 4, 2, 1):
        partners = _shuffle(builder, vector, vector, [lane ^ step for lane in range(LANES)])
        vector = builder.fadd(vector, partners)
    return builder.extract_element(vector, _INT32(0))


def _rotate(builder: Any, x: Any, by: Any, conjugate: bool) -> Any:
    """The complex product, with neighbouring lanes as the real and imaginary parts."""
    lanes = range(LANES)
    straight = builder.fmul(x, _shuffle(builder, by, by, [lane & ~1 for lane in lanes]))
    swapped = _shuffle(builder, x, x, [lane ^ 1 for lane in lanes])
    crossed = builder.fmul(swapped, _shuffle(builder, by, by, [lane | 1 for lane in lanes]))
    less, more = builder.fsub(straight, crossed), builder.fadd(straight, crossed)
    real, imaginary = (more, less) if conjugate else (less, more)
    return _shuffle(builder, real, imaginary, [lane + lane % 2 * LANES for lane in lanes])


def _where(comparison: str) -> Any:
    """`(left, right, value)` gives `value` in the lanes that compare so, and zero in the others."""
    return _define(
        lambda b, left, right, value: b.select(
            b.fcmp_ordered(comparison, left, right), value, value.type(None)
        )
    )


for _name in ("add", "sub", "mul", "truediv"):
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(getattr(ir.IRBuilder, f"f{_name[-3:]}"), function=_operator)

load = _define(lambda b, at: b.load(at, align=1))
store = _define(lambda b, at, value: b.store(value, at, align=1), _nothing)
add_to = _define(
    lambda b, at, value: b.store(b.fadd(b.load(at, align=1), value), at, align=1), _nothing
)
prefetch = _define(_prefetch, _nothing)
# Takes `matrix, row, column` only for its dtype, and reads nothing.
zero_like = _define(lambda b, at: at.type.pointee(None))
multiply_add = _define(lambda b, *terms: _call(b, "fmuladd", *terms))
sqrt = _define(lambda b, x: _call(b, "sqrt", x))
# Where either is NaN, these give the second.
larger = _define(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
smaller = _define(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
where_equal = _where("==")
where_above = _where(">")
total = _define(_total, lambda dtype: dtype)
rotate = _define(lambda b, x, by: _rotate(b, x, by, conjugate=False))
rotate_back = _define(lambda b, x, by: _rotate(b, x, by, conjugate=True))
