"""CSR times dense on the CPU: rows are shared among threads, and columns cut into panels."""

from typing import Any

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from pasca_kernels.panels import LANES, MAX_PANEL, multiply_panel
from pasca_kernels.threads import parallel_launch, thread_count

Array = NDArray[Any]

# Below this many multiply-adds, waking other threads takes longer than the product.
_PARALLEL_WORK = 500_000


@njit(cache=True, nogil=True)
def _multiply_rows(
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
        valid &= multiply_panel(
            indptr, indices, values, x, restart, out, scale, restart_scale,
            first_row, end_row, column, width,
        )  # fmt: skip
    return valid


@njit(cache=True, nogil=True, parallel=True)
def _multiply_blocks(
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
        valid[block] = _multiply_rows(
            indptr, indices, values, x, restart, out, scale, restart_scale,
            bounds[block], bounds[block + 1],
        )  # fmt: skip


@njit(cache=True, nogil=True)
def _balanced_bounds(indptr: Array, blocks: int) -> Array:
    """Cut the rows into blocks of equal work, counting a row as much as four edges."""
    rows = len(indptr) - 1
    bounds = np.empty(blocks + 1, np.int64)
    row = 0
    for block in range(blocks):
        while row < rows and (indptr[row] + 4 * row) * blocks < (indptr[-1] + 4 * rows) * block:
            row += 1
        bounds[block] = row
    bounds[blocks] = rows
    return bounds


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
    threads = thread_count()
    if threads == 1 or len(indices) * x.shape[1] < _PARALLEL_WORK:
        return bool(_multiply_rows(*operands, 0, len(out)))
    valid = np.empty(threads, np.bool_)
    with parallel_launch():
        _multiply_blocks(*operands, _balanced_bounds(indptr, threads), valid)
    return bool(valid.all())
