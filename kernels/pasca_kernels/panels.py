"""The inner loop of the CPU SpMM, written as LLVM vector code.

A panel is a run of columns narrow enough for one row's sums to stay in registers while its edges
stream past. Numba's own vectoriser keeps sums of unknown width in memory, which costs a load and a
store for every multiply-add.
"""

from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]

LANES = 8
# AVX2 has 16 registers: these hold sums, and the rest hold the edge's value and loads.
MAX_VECTORS = 14
MAX_PANEL = LANES * MAX_VECTORS

_CACHE_LINE = 64
# Lines in flight that hide a trip to memory. Wide panels reach it with fewer edges.
_LINES_AHEAD = 64

_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)


def _layout(width: int) -> tuple[int, int]:
    """The lanes and number of the vectors that cover `width`; the last may overlap the others."""
    lanes = LANES if width >= LANES else 4 if width >= 4 else 1
    return lanes, -(-width // lanes)


@dataclass
class _Operands:
    """LLVM values of one call. `values` is None where every edge weighs one."""

    indptr: Any
    indices: Any
    values: Any
    x: Any
    restart: Any
    out: Any
    edge_count: Any
    source_count: Any
    stride: Any
    restarts: Any
    scale: Any
    restart_scale: Any
    first_row: Any
    end_row: Any
    column: Any
    width: Any
    valid: Any


class _PanelWriter:
    """Emits the loop over rows for one layout of vectors."""

    def __init__(self, builder: Any, operands: _Operands, lanes: int, vectors: int) -> None:
        self.builder = builder
        self.operands = operands
        self.vector = ir.VectorType(operands.scale.type, lanes)
        self.item_bytes = 4 if isinstance(operands.scale.type, ir.FloatType) else 8
        self.panel_bytes = lanes * vectors * self.item_bytes
        # The last vector ends with the panel. Overlapping lanes compute and store equal numbers.
        self.offsets = [_INT64(lanes * position) for position in range(vectors - 1)]
        self.offsets.append(builder.sub(operands.width, _INT64(lanes)))

    def emit(self) -> None:
        builder, operands = self.builder, self.operands
        sums = [cgutils.alloca_once(builder, self.vector) for _ in self.offsets]
        with cgutils.for_range(builder, operands.end_row, operands.first_row) as rows:
            for total in sums:
                builder.store(ir.Constant(self.vector, None), total)
            start = self.index(operands.indptr, rows.index)
            end = self.index(operands.indptr, builder.add(rows.index, _INT64(1)))
            with cgutils.for_range(builder, end, start) as edges:
                self.prefetch_ahead_of(edges.index)
                self.accumulate(edges.index, sums)
            self.store_row(rows.index, [builder.load(total) for total in sums])

    def accumulate(self, edge: Any, sums: list[Any]) -> None:
        builder, operands = self.builder, self.operands
        source = self.index(operands.indices, edge)
        # Checking here is free beside the wait for memory; a separate pass is not.
        inside = builder.icmp_unsigned("<", source, operands.source_count)
        builder.store(builder.and_(builder.load(operands.valid), inside), operands.valid)
        with builder.if_then(inside, likely=True):
            terms = [builder.load(at, align=1) for at in self.vectors_of(operands.x, source)]
            if operands.values is not None:
                value = builder.load(builder.gep(operands.values, [edge]))
                terms = [self.times(term, value) for term in terms]
            for total, term in zip(sums, terms, strict=True):
                builder.store(self.plus(builder.load(total), term), total)

    def prefetch_ahead_of(self, edge: Any) -> None:
        builder, operands = self.builder, self.operands
        lines = range(0, self.panel_bytes, _CACHE_LINE)
        ahead = builder.add(edge, _INT64(max(8, _LINES_AHEAD // (len(lines) + 1))))
        ahead = builder.select(builder.icmp_signed("<", ahead, operands.edge_count), ahead, edge)
        start = self.panel_of(operands.x, self.index(operands.indices, ahead))
        last = builder.sub(operands.width, _INT64(1))
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        prefetch = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for offset in [*(_INT64(line // self.item_bytes) for line in lines), last]:
            address = builder.bitcast(builder.gep(start, [offset]), cgutils.voidptr_t)
            read, keep_in_all_caches, data = _INT32(0), _INT32(3), _INT32(1)
            builder.call(prefetch, [address, read, keep_in_all_caches, data])

    def store_row(self, row: Any, sums: list[Any]) -> None:
        builder, operands = self.builder, self.operands
        targets = self.vectors_of(operands.out, row)
        scaled = [self.times(total, operands.scale) for total in sums]
        with builder.if_else(operands.restarts) as (with_restart, without):
            with with_restart:
                origins = self.vectors_of(operands.restart, row)
                for total, origin, target in zip(scaled, origins, targets, strict=True):
                    restart = self.times(builder.load(origin, align=1), operands.restart_scale)
                    builder.store(self.plus(total, restart), target, align=1)
            with without:
                for total, target in zip(scaled, targets, strict=True):
                    builder.store(total, target, align=1)

    def index(self, array: Any, position: Any) -> Any:
        return self.builder.sext(self.builder.load(self.builder.gep(array, [position])), _INT64)

    def panel_of(self, matrix: Any, row: Any) -> Any:
        offset = self.builder.add(self.builder.mul(row, self.operands.stride), self.operands.column)
        return self.builder.gep(matrix, [offset])

    def vectors_of(self, matrix: Any, row: Any) -> list[Any]:
        start = self.panel_of(matrix, row)
        return [
            self.builder.bitcast(self.builder.gep(start, [offset]), self.vector.as_pointer())
            for offset in self.offsets
        ]

    def times(self, vector: Any, scalar: Any) -> Any:
        blank = ir.Constant(self.vector, ir.Undefined)
        first_lane = ir.Constant(ir.VectorType(_INT32, self.vector.count), None)
        seeded = self.builder.insert_element(blank, scalar, _INT32(0))
        spread = self.builder.shuffle_vector(seeded, blank, first_lane)
        return self.builder.fmul(vector, spread, flags=["contract"])

    def plus(self, left: Any, right: Any) -> Any:
        return self.builder.fadd(left, right, flags=["contract"])


def _emit_panel(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def unpack(kind: Any, array: Any) -> Any:
        return None if kind == types.none else context.make_array(kind)(context, builder, array)

    indptr, indices, values, x, restart, out = map(unpack, signature.args[:6], arguments[:6])
    source_count, stride = cgutils.unpack_tuple(builder, x.shape)
    scale, restart_scale = (
        context.cast(builder, number, types.float64, signature.args[3].dtype)
        for number in arguments[6:8]
    )
    first_row, end_row, column, width = arguments[8:]
    operands = _Operands(
        indptr.data,
        indices.data,
        None if values is None else values.data,
        x.data,
        restart.data,
        out.data,
        indices.nitems,
        source_count,
        stride,
        builder.icmp_signed(">", restart.nitems, _INT64(0)),
        scale,
        restart_scale,
        first_row,
        end_row,
        column,
        width,
        cgutils.alloca_once_value(builder, cgutils.true_bit),
    )
    done = builder.append_basic_block("done")
    switch = builder.switch(width, done)
    blocks: dict[tuple[int, int], Any] = {}
    for case in range(1, MAX_PANEL + 1):
        layout = _layout(case)
        if layout not in blocks:
            blocks[layout] = builder.append_basic_block()
            builder.position_at_end(blocks[layout])
            _PanelWriter(builder, operands, *layout).emit()
            builder.branch(done)
        switch.add_case(_INT64(case), blocks[layout])
    builder.position_at_end(done)
    return builder.load(operands.valid)


@intrinsic
def _multiply_panel(
    typing_context: Any,
    indptr: Any,
    indices: Any,
    values: Any,
    x: Any,
    restart: Any,
    out: Any,
    scale: Any,
    restart_scale: Any,
    first_row: Any,
    end_row: Any,
    column: Any,
    width: Any,
) -> Any:
    """Fill one panel of `out`; False if an index lies outside `x`. An empty `restart` is none."""
    arrays = (indptr, indices, values, x, restart, out)
    return types.boolean(*arrays, *[types.float64] * 2, *[types.int64] * 4), _emit_panel


# Numba's disk cache watches only the file that defines a function, so this one lives here.
@njit(cache=True, nogil=True)
def multiply_rows(
    indptr: Array,
    indices: Array,
    values: Array | None,
    x: Array,
    restart: Array,
    out: Array,
    scale: float,
    restart_scale: float,
    first_row: int,
    end_row: int,
) -> bool:
    """Fill these rows of `out`; False if the sparse matrix points out of bounds."""
    for row in range(first_row, end_row):
        if not 0 <= indptr[row] <= indptr[row + 1] <= len(indices):
            return False
    columns = x.shape[1]
    panels = -(-columns // MAX_PANEL)
    # Even panels of whole cache lines, so that the last is no sliver.
    step = -(-columns // (panels * 2 * LANES)) * 2 * LANES
    valid = True
    for column in range(0, columns, step):
        width = min(step, columns - column)
        valid &= _multiply_panel(
            indptr, indices, values, x, restart, out, scale, restart_scale,
            first_row, end_row, column, width,
        )  # fmt: skip
    return valid
