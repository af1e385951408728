"""CSR times dense on the CPU, with the rows shared among threads."""

from typing import Any

import numpy as np
from numba import njit, prange, typeof, types

from pasca_kernels.panels import Array, multiply_rows
from pasca_kernels.threads import parallel_launch, thread_count

# Below this many multiply-adds, waking other threads takes longer than the product.
_PARALLEL_WORK = 1_500_000

_kernel_pointers: dict[tuple[str, ...], Any] = {}


@njit(cache=True, nogil=True, parallel=True)
def _multiply_blocks(
    kernel: Any,
    indptr: Array,
    indices: Array,
    values: Array | None,
    x: Array,
    restart: Array,
    out: Array,
    scale: float,
    restart_scale: float,
    bounds: Array,
    valid: Array,
) -> None:
    for block in prange(len(valid)):
        valid[block] = kernel(
            indptr, indices, values, x, restart, out, scale, restart_scale,
            bounds[block], bounds[block + 1],
        )  # fmt: skip


@njit(cache=True, nogil=True)
def _balanced_bounds(indptr: Array, blocks: int) -> Array:
    """Cut the rows into blocks of equal work, counting a row as much as four edges."""
    rows = len(indptr) - 1
    bounds = np.zeros(blocks + 1, np.int64)
    row = 0
    for block in range(1, blocks):
        while row < rows and (indptr[row] + 4 * row) * blocks < (indptr[-1] + 4 * rows) * block:
            row += 1
        bounds[block] = row
    bounds[blocks] = rows
    return bounds


def _kernel_pointer(operands: tuple[Any, ...]) -> Any:
    """Called by name, the kernel would be compiled again inside its caller, and go stale there."""
    dtypes = tuple(operand.dtype.char for operand in operands if isinstance(operand, np.ndarray))
    if dtypes not in _kernel_pointers:
        signature = (*map(typeof, operands), types.int64, types.int64)
        multiply_rows.compile(signature)
        pointer = types.CompileResultWAP(multiply_rows.overloads[signature])
        pointer._numba_type_ = typeof(pointer)  # Spares each call the work of finding it.
        _kernel_pointers[dtypes] = pointer
    return _kernel_pointers[dtypes]


def multiply(
    indptr: Array,
    indices: Array,
    values: Array | None,
    x: Array,
    restart: Array,
    out: Array,
    scale: float,
    restart_scale: float,
) -> bool:
    """Fill `out`, all arrays being contiguous. False if the sparse matrix points out of bounds."""
    operands = (indptr, indices, values, x, restart, out, scale, restart_scale)
    threads = 1 if len(indices) * x.shape[1] < _PARALLEL_WORK else thread_count()
    if threads == 1:
        return bool(multiply_rows(*operands, 0, len(out)))
    valid = np.empty(threads, np.bool_)
    kernel = _kernel_pointer(operands)
    with parallel_launch():
        _multiply_blocks(kernel, *operands, _balanced_bounds(indptr, threads), valid)
    return all(valid)
