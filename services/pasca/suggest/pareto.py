"""Pareto fronts and their hypervolume. Every objective is minimised."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_BLOCK_ROWS = 256


def pareto_mask(values: ArrayLike) -> NDArray[np.bool_]:
    """Mark the rows that no other row dominates. values: [rows, objectives].

    Of equal rows only the first is marked, and a row that holds NaN never is.
    """
    table = np.asarray(values, dtype=np.float64)
    mask = np.zeros(len(table), dtype=np.bool_)
    if table.size == 0:
        return mask
    rows = np.flatnonzero(~np.isnan(table).any(axis=1))
    # In this order, which is stable, only an earlier row can dominate or repeat a row.
    rows = rows[np.lexsort(table[rows].T[::-1])]
    if table.shape[1] <= 2:
        last = table[rows, -1]
        mask[rows[:1]] = True
        mask[rows[1:]] = last[1:] < np.minimum.accumulate(last)[:-1]
        return mask
    while len(rows):
        block, rows = rows[:_BLOCK_ROWS], rows[_BLOCK_ROWS:]
        block = block[~np.triu(_covers(table[block], table[block]), k=1).any(axis=0)]
        mask[block] = True
        rows = rows[~_covers(table[block], table[rows]).any(axis=0)]
    return mask


def _covers(earlier: Floats, later: Floats) -> NDArray[np.bool_]:
    """[earlier, later]: no worse in any column. Sorting has settled the first one."""
    covers: NDArray[np.bool_] = earlier[:, None, 1] <= later[None, :, 1]
    for column in range(2, earlier.shape[1]):
        covers &= earlier[:, None, column] <= later[None, :, column]
    return covers


def hypervolume(values: ArrayLike, reference: ArrayLike) -> float:
    """The volume that the rows dominate, up to `reference`. values: [rows, objectives]."""
    corner = np.asarray(reference, dtype=np.float64)
    table = np.asarray(values, dtype=np.float64).reshape(-1, len(corner))
    table = table[(table < corner).all(axis=1)]
    if len(table) == 0:
        return 0.0
    if len(corner) == 1:
        return float(corner[0] - table.min())
    front = table[pareto_mask(table)]
    front = front[np.argsort(front[:, -1])]
    # Slice along the last objective: each slab is covered by the rows at or below it.
    depths = np.diff(front[:, -1], append=corner[-1])
    if len(corner) == 2:
        return float(depths @ (corner[0] - front[:, 0]))
    areas = [hypervolume(front[: row + 1, :-1], corner[:-1]) for row in range(len(front))]
    return float(depths @ areas)
