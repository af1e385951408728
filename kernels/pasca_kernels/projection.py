"""The passes of a sparse random projection that are no SpMM.

Each row is worked out by one thread in one order, so no result depends on the number of threads.
A matrix in slabs is [slabs, rows, width]: runs of its columns, with zeros past the last column.
"""

import math

import numpy as np
from numba import njit, prange, uint32, uint64

from pasca_kernels.panels import Array

# Stored models hold weights for the vectors that these hashes give: they must never change.
_GOLDEN_64, _GOLDEN_32 = 0x9E3779B97F4A7C15, 0x9E3779B9


@njit(inline="always")
def _mix_64(state: uint64) -> uint64:
    """SplitMix64's step."""
    state += uint64(_GOLDEN_64)
    state = (state ^ (state >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> uint64(27))) * uint64(0x94D049BB133111EB)
    return state ^ (state >> uint64(31))


@njit(inline="always")
def _mix_32(state: uint32) -> uint32:
    """MurmurHash3's finaliser. Unlike 64-bit products, these fit vector registers."""
    state = uint32(uint32(state ^ (state >> uint32(16))) * uint32(0x85EBCA6B))
    state = uint32(uint32(state ^ (state >> uint32(13))) * uint32(0xC2B2AE35))
    return uint32(state ^ (state >> uint32(16)))


@njit(cache=True, nogil=True)
def hash_strings(offsets: Array, text: Array) -> Array:
    """A uint64 for each run of the bytes `text` between two offsets."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        state = _mix_64(uint64(offsets[row + 1] - offsets[row]))
        for place in range(offsets[row], offsets[row + 1]):
            state = _mix_64(state ^ uint64(text[place]))
        hashes[row] = state
    return hashes


@njit(cache=True, nogil=True, parallel=True)
def fill_signs(hashes: Array, seed: int, sparsity: float, first_column: int, out: Array) -> None:
    """Fill int8 [rows, columns] with 1 and -1, each with probability 1 / (2 sparsity), or 0."""
    highest = uint32(2.0**32 / sparsity - 1)
    salt = _mix_64(uint64(seed))
    for row in prange(len(out)):
        key = _mix_64(hashes[row] ^ salt)
        low, high, signs = uint32(key), uint32(key >> uint64(32)), out[row]
        for column in range(len(signs)):
            counter = uint32(low + uint32(first_column + column) * uint32(_GOLDEN_32))
            draw = _mix_32(uint32(_mix_32(counter) ^ high))
            signs[column] = (1 - 2 * np.int8(draw & uint32(1))) if draw <= highest else 0


@njit(cache=True, nogil=True, parallel=True)
def normalise_rows(indptr: Array, values: Array, shares: Array, sums: Array) -> None:
    """Fill in each CSR row's sum, and each value's share of it."""
    for row in prange(len(sums)):
        total = 0.0
        for edge in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            total += values[edge]
        sums[row] = total
        for edge in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            shares[edge] = values[edge] / total if total else 0


@njit(cache=True, nogil=True, parallel=True)
def multiply_sparse(
    indptr: Array,
    indices: Array,
    values: Array,
    x_indptr: Array,
    x_offsets: Array,
    x_values: Array,
    out: Array,
) -> None:
    """Fill the slabs `out` with the product of two CSR matrices. No index is checked.

    In place of column numbers, the second has each column's offset from a row's start in `out`.
    """
    slabs, rows, width = out.shape
    flat = out.reshape(out.size)
    for row in prange(rows):
        for slab in range(slabs):
            for column in range(width):
                out[slab, row, column] = 0
        sums = flat[row * width :]
        for edge in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            source, value = uint64(indices[edge]), values[edge]
            for entry in range(uint64(x_indptr[source]), uint64(x_indptr[source + uint64(1)])):
                sums[uint64(x_offsets[entry])] += value * x_values[entry]


@njit(cache=True, nogil=True, parallel=True, fastmath={"reassoc"})
def add_rows(x: Array, weight: float, to_unit: bool, noise: float, out: Array) -> None:
    """out += weight * x, for slabs x. With `to_unit`, rows get length 1, or 0 up to `noise`."""
    slabs, rows, width = x.shape
    for row in prange(rows):
        factor = weight
        if to_unit:
            squares = 0.0
            for slab in range(slabs):
                terms = x[slab, row]
                for column in range(len(terms)):
                    squares += np.float64(terms[column]) * np.float64(terms[column])
            factor = weight / math.sqrt(squares) if squares > noise * noise else 0.0
        for slab in range(slabs):
            terms, sums = x[slab, row], out[row][slab * width : (slab + 1) * width]
            for column in range(len(sums)):
                sums[column] += factor * terms[column]
