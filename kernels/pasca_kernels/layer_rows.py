"""A whole layer on the CPU, for one query, in tiles of rows that never leave the cache.

PNA multiplies a node's statistics by three scalers before its linear map. They depend on the
degree alone, so nodes of one degree share one folded matrix of 5 widths' inputs in place of 13.
The backward pass computes each tile again, which costs less than fetching it from memory.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pasca_kernels.panels import Array
from pasca_kernels.relational_rows import Graph, Query, aggregate, aggregate_backward
from pasca_kernels.vectors import (
    LANES,
    add_to,
    inlined,
    kernel,
    larger,
    load,
    multiply_add,
    prefetch,
    routine,
    store,
    total,
    where_above,
    zero_like,
)

TILE = 32
BIAS, SCALE, SHIFT = range(3)


class Layer(NamedTuple):
    runs: Array  # [runs + 1], the bounds of the rows that share their scalers
    scalers: Array  # [runs, scalers]
    matrices: Array  # [scalers, inputs, width]
    affine: Array  # [3, width]: the linear map's bias, and the norm's scale and shift
    normalises: bool
    epsilon: float
    shortcut: bool


class Tile(NamedTuple):
    """One thread's working memory, or that for the gradients."""

    rows: Array  # [TILE]
    places: Array  # 0 to TILE - 1
    inputs: Array  # [TILE, inputs]
    hidden: Array  # [TILE, width]
    matrix: Array  # [inputs, width]


@routine
def _multiply(left: Array, right: Array, out: Array, rows: int, depth: int, adds: Any) -> None:
    """The first rows of `left[:, :depth] @ right[:depth]`, their number rounded up to fours.

    Callers pass `np.False_`: for a literal, Numba would compile another copy.
    """
    zero = zero_like(out, 0, 0)
    for row in range(0, rows, 4):
        for column in range(0, out.shape[1], LANES):
            first = second = third = fourth = zero
            for step in range(depth):
                factor = load(right, step, column)
                first = multiply_add(factor, left[row, step], first)
                second = multiply_add(factor, left[row + 1, step], second)
                third = multiply_add(factor, left[row + 2, step], third)
                fourth = multiply_add(factor, left[row + 3, step], fourth)
            for offset, sums in enumerate((first, second, third, fourth)):
                before = load(out, row + offset, column) if adds else zero
                store(out, row + offset, column, before + sums)


@routine
def _fold(matrices: Array, scalers: Array, out: Array) -> None:
    """The sum of the matrices, each times its scaler. They are read as one long row."""
    for at in range(0, out.size, LANES):
        sums = zero_like(out, 0, 0)
        for scaler in range(len(scalers)):
            sums = multiply_add(load(matrices[scaler], 0, at), scalers[scaler], sums)
        store(out, 0, at, sums)


@routine
def _map_tile(graph: Graph, query: Query, layer: Layer, tile: Tile, count: int) -> None:
    """Fill the tile's inputs, and its hidden states with their product by its matrix."""
    for place in range(count):
        node = graph.receivers[tile.rows[place]]
        for column in range(0, query.states.shape[1], LANES):
            store(tile.inputs, place, column, load(query.states, node, column))
    aggregate(graph, query, tile.rows[:count], tile.places, tile.inputs)
    _multiply(tile.inputs, tile.matrix, tile.hidden, count, len(tile.matrix), np.False_)


@inlined
def _standardise(layer: Layer, hidden: Array, place: int) -> Any:
    """Add the bias and standardise, in place. Returns the factor that the row was scaled by."""
    width = hidden.shape[1]
    sums = squares = zero_like(hidden, 0, 0)
    for column in range(0, width, LANES):
        add_to(hidden, place, column, load(layer.affine, BIAS, column))
        sums += load(hidden, place, column)
    if not layer.normalises:
        return 1.0
    mean = total(sums) / width
    for column in range(0, width, LANES):
        centred = load(hidden, place, column) - mean
        squares = multiply_add(centred, centred, squares)
    factor = 1 / math.sqrt(total(squares) / width + layer.epsilon)
    for column in range(0, width, LANES):
        store(hidden, place, column, (load(hidden, place, column) - mean) * factor)
    return factor


@inlined
def _before_relu(layer: Layer, hidden: Array, place: int, column: int) -> Any:
    scale, shift = load(layer.affine, SCALE, column), load(layer.affine, SHIFT, column)
    return load(hidden, place, column) * scale + shift


@kernel
def update(
    graph: Graph, query: Query, layer: Layer, tile: Tile, first: int, end: int, out: Array
) -> None:
    """Write the new states of the nodes of rows `first` to `end`."""
    for run in range(len(layer.scalers)):
        run_start, run_end = max(first, layer.runs[run]), min(end, layer.runs[run + 1])
        if run_start < run_end:
            _fold(layer.matrices, layer.scalers[run], tile.matrix)
        for start in range(run_start, run_end, TILE):
            count = min(TILE, run_end - start)
            for place in range(count):
                tile.rows[place] = start + place
                for column in range(0, out.shape[1], LANES):
                    prefetch(out, graph.receivers[start + place], column)
            _map_tile(graph, query, layer, tile, count)
            for place in range(count):
                _standardise(layer, tile.hidden, place)
                for column in range(0, out.shape[1], LANES):
                    state = larger(0, _before_relu(layer, tile.hidden, place, column))
                    state = state + load(tile.inputs, place, column) if layer.shortcut else state
                    store(out, graph.receivers[start + place], column, state)


@inlined
def _is_zero(grad: Array, node: int) -> bool:
    sums = zero_like(grad, 0, 0)
    for column in range(0, grad.shape[1], LANES):
        part = load(grad, node, column)
        sums += larger(part, 0 - part)
    return total(sums) == 0  # type: ignore[no-any-return]


@inlined
def _activation_backward(
    layer: Layer, hidden: Array, place: int, grad: Array, node: int, back: Array, to_affine: Array
) -> None:
    """From the gradient of a node's new state to that of its hidden state, into `back`."""
    width = hidden.shape[1]
    factor = _standardise(layer, hidden, place)
    sums = products = zero_like(hidden, 0, 0)
    for column in range(0, width, LANES):
        standard = load(hidden, place, column)
        passed = where_above(
            _before_relu(layer, hidden, place, column), 0, load(grad, node, column)
        )
        add_to(to_affine, SCALE, column, passed * standard)
        add_to(to_affine, SHIFT, column, passed)
        passed *= load(layer.affine, SCALE, column)
        store(back, place, column, passed)
        sums, products = sums + passed, multiply_add(passed, standard, products)
    mean, slope = total(sums) / width, total(products) / width
    for column in range(0, width, LANES):
        passed = load(back, place, column)
        if layer.normalises:
            passed = (passed - mean - load(hidden, place, column) * slope) * factor
            store(back, place, column, passed)
        add_to(to_affine, BIAS, column, passed)


@kernel
def update_backward(
    graph: Graph,
    query: Query,
    layer: Layer,
    transposed: Array,
    tile: Tile,
    back: Tile,
    folded: Array,
    grad: Array,
    grads: Query,
    to_matrices: Array,
    to_affine: Array,
) -> None:
    """Add to `grads`, `to_matrices` and `to_affine`, given the gradient of the new states.

    `transposed` holds the layer's matrices as [width, inputs], and `folded` has room for one.
    """
    inputs, width = tile.matrix.shape
    for run in range(len(layer.scalers)):
        row, end, scalers, begun = layer.runs[run], layer.runs[run + 1], layer.scalers[run], False
        while row < end:
            # A loss reads few nodes, so in the last layers most rows have no gradient.
            count = 0
            while row < end and count < TILE:
                tile.rows[count] = row
                count += not _is_zero(grad, graph.receivers[row])
                row += 1
            if not count:
                break
            if not begun:
                _fold(layer.matrices, scalers, tile.matrix)
                _fold(transposed, scalers, folded)
            _map_tile(graph, query, layer, tile, count)
            for place in range(count):
                node = graph.receivers[tile.rows[place]]
                _activation_backward(layer, tile.hidden, place, grad, node, back.hidden, to_affine)
            _multiply(tile.inputs.T, back.hidden, back.matrix, inputs, count, begun)
            _multiply(back.hidden, folded, back.inputs, count, width, np.False_)
            begun = True
            for place in range(count):
                node = graph.receivers[tile.rows[place]]
                for column in range(0, width, LANES):
                    to_state = load(back.inputs, place, column)
                    to_state = to_state + load(grad, node, column) if layer.shortcut else to_state
                    add_to(grads.states, node, column, to_state)
            rows = tile.rows[:count]
            aggregate_backward(graph, query, rows, tile.places, tile.inputs, back.inputs, grads)
        for scaler in range(len(scalers) if begun else 0):
            for at in range(0, inputs * width, LANES):
                add_to(to_matrices[scaler], 0, at, load(back.matrix, 0, at) * scalers[scaler])
