"""The relational SpMM's inner loops on the CPU, for one query.

A query owns its states, its relations and their gradients, so threads need no locks and each sum
has one order. One query's states also stay in the cache, where a whole batch's would not.
"""

from typing import Any, NamedTuple

import numpy as np

from pasca_kernels.panels import Array
from pasca_kernels.vectors import (
    LANES,
    add_to,
    inlined,
    kernel,
    larger,
    load,
    multiply_add,
    prefetch,
    rotate,
    rotate_back,
    smaller,
    sqrt,
    store,
    total,
    where_above,
    where_equal,
    zero_like,
)

DISTMULT, TRANSE, ROTATE = range(3)
SUM, MEAN, MAX, PNA = range(4)
LEAST_VARIANCE = 1e-6

_EDGES_AHEAD = 16


class Graph(NamedTuple):
    """`message` and `aggregation` are read at run time, so that one compiled kernel serves all."""

    receivers: Array
    indptr: Array
    senders: Array
    kinds: Array
    message: int
    aggregation: int


class Query(NamedTuple):
    """One query's operands, or their gradients."""

    states: Array  # [nodes, width]
    relations: Array  # [kinds, width]
    boundary: Array  # [1, width]
    weights: Array  # [edges], or empty for ones
    origin: int


@inlined
def _span(graph: Graph, row: int) -> tuple[Any, Any]:
    return np.int64(graph.indptr[row]), np.int64(graph.indptr[row + 1])


@inlined
def _unweighted(graph: Graph, query: Query, edge: int, column: int) -> Any:
    state = load(query.states, graph.senders[edge], column)
    relation = load(query.relations, graph.kinds[edge], column)
    if graph.message == DISTMULT:
        return state * relation
    return state + relation if graph.message == TRANSE else rotate(state, relation)


@inlined
def _message(graph: Graph, query: Query, edge: int, column: int) -> Any:
    message = _unweighted(graph, query, edge, column)
    return message * query.weights[edge] if len(query.weights) else message


@inlined
def _boundary(query: Query, node: int, column: int) -> Any:
    if node == query.origin:
        return load(query.boundary, 0, column)
    return zero_like(query.boundary, 0, column)


@inlined
def _prefetch_sender(graph: Graph, states: Array, edge: int, column: int) -> None:
    if edge + _EDGES_AHEAD < len(graph.senders):
        prefetch(states, graph.senders[edge + _EDGES_AHEAD], column)


@inlined
def _send_back(graph: Graph, query: Query, grads: Query, edge: int, column: int, grad: Any) -> None:
    """Pass the gradient of one edge's message on to its operands."""
    _prefetch_sender(graph, grads.states, edge, column)
    sender, kind = graph.senders[edge], graph.kinds[edge]
    if len(query.weights):
        grads.weights[edge] += total(grad * _unweighted(graph, query, edge, column))
        grad = grad * query.weights[edge]
    state, relation = load(query.states, sender, column), load(query.relations, kind, column)
    if graph.message == DISTMULT:
        to_state, to_relation = grad * relation, grad * state
    elif graph.message == TRANSE:
        to_state, to_relation = grad, grad
    else:
        to_state, to_relation = rotate_back(grad, relation), rotate_back(grad, state)
    add_to(grads.states, sender, column, to_state)
    add_to(grads.relations, kind, column, to_relation)


@kernel
def aggregate(graph: Graph, query: Query, rows: Array, places: Array, out: Array) -> None:
    """Write the aggregate of each of `rows` into the last columns of `out`, at its place."""
    width = query.states.shape[1]
    first = out.shape[1] - (4 * width if graph.aggregation == PNA else width)
    for position in range(len(rows)):
        row, place = rows[position], places[position]
        start, end = _span(graph, row)
        share = 1 / (end - start + 1)
        for column in range(0, width, LANES):
            own, at = _boundary(query, graph.receivers[row], column), first + column
            if graph.aggregation <= MEAN:
                for edge in range(start, end):
                    _prefetch_sender(graph, query.states, edge, column)
                    own += _message(graph, query, edge, column)
                store(out, place, at, own * share if graph.aggregation == MEAN else own)
                continue
            # A hub's messages are often nearly equal. Measured from one of them, their variance
            # is not lost in the rounding of two large sums.
            pivot = _message(graph, query, start, column) if end > start else own
            sums, high, low = own - pivot, own, own
            squares = sums * sums
            for edge in range(start, end):
                _prefetch_sender(graph, query.states, edge, column)
                message = _message(graph, query, edge, column)
                high, low = larger(high, message), smaller(low, message)
                message -= pivot
                sums, squares = sums + message, multiply_add(message, message, squares)
            if graph.aggregation == MAX:
                store(out, place, at, high)
                continue
            sums *= share
            variance = larger(LEAST_VARIANCE, squares * share - sums * sums)
            store(out, place, at, pivot + sums)
            store(out, place, at + width, high)
            store(out, place, at + 2 * width, low)
            store(out, place, at + 3 * width, sqrt(variance))


@inlined
def _rows_backward(
    graph: Graph, query: Query, rows: Array, places: Array, out: Array, grad: Array, grads: Query
) -> None:
    width = query.states.shape[1]
    first = out.shape[1] - (4 * width if graph.aggregation == PNA else width)
    zero = zero_like(out, 0, 0)
    least_std = sqrt(zero + LEAST_VARIANCE)
    for position in range(len(rows)):
        row, place = rows[position], places[position]
        node, (start, end) = graph.receivers[row], _span(graph, row)
        share = 1 / (end - start + 1)
        for column in range(0, width, LANES):
            at = first + column
            to_all = load(grad, place, at)
            if graph.aggregation <= MEAN:
                to_all = to_all * share if graph.aggregation == MEAN else to_all
                for edge in range(start, end):
                    _prefetch_sender(graph, query.states, edge, column)
                    _send_back(graph, query, grads, edge, column, to_all)
                if node == query.origin:
                    add_to(grads.boundary, 0, column, to_all)
                continue
            mean = high = low = load(out, place, at)
            if graph.aggregation == MAX:
                to_high, to_all, to_low, slope = to_all, zero, zero, zero
            else:
                high, to_high = load(out, place, at + width), load(grad, place, at + width)
                low, to_low = load(out, place, at + 2 * width), load(grad, place, at + 2 * width)
                std, to_std = load(out, place, at + 3 * width), load(grad, place, at + 3 * width)
                to_all, slope = to_all * share, where_above(std, least_std, to_std * share / std)
            # Tied messages share the gradient. Given whole to each, it would grow with the degree.
            own = _boundary(query, node, column)
            highs, lows = where_equal(own, high, 1), where_equal(own, low, 1)
            for edge in range(start, end):
                _prefetch_sender(graph, query.states, edge, column)
                message = _message(graph, query, edge, column)
                highs += where_equal(message, high, 1)
                lows += where_equal(message, low, 1)
            to_high, to_low = to_high / highs, to_low / lows
            for edge in range(start, end):
                message = _message(graph, query, edge, column)
                extremes = where_equal(message, high, to_high) + where_equal(message, low, to_low)
                to_message = multiply_add(message - mean, slope, to_all) + extremes
                _send_back(graph, query, grads, edge, column, to_message)
            if node == query.origin:
                extremes = where_equal(own, high, to_high) + where_equal(own, low, to_low)
                add_to(grads.boundary, 0, column, (own - mean) * slope + to_all + extremes)


@kernel
def aggregate_backward(
    graph: Graph, query: Query, rows: Array, places: Array, out: Array, grad: Array, grads: Query
) -> None:
    """Add to `grads`, given what `aggregate` wrote into `out` and its gradient."""
    # The branch gives the usual case a copy of the loops with no tests in them.
    if graph.message == DISTMULT and not len(query.weights):
        _rows_backward(graph, query, rows, places, out, grad, grads)
    else:
        _rows_backward(graph, query, rows, places, out, grad, grads)
