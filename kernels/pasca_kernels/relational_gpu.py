"""The relational SpMM in Triton. It mirrors `relational_rows`, which explains the arithmetic.

A program takes one row, for a block of the lanes that all queries' columns form side by side.
Rows come longest first, so hubs start early. The backward pass adds atomically, so the last bits
of its sums vary between runs.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from pasca_kernels import relational_rows
from pasca_kernels.relational_cpu import Operands, Plan, empty_states, zero_gradients

DISTMULT = tl.constexpr(relational_rows.DISTMULT)
TRANSE = tl.constexpr(relational_rows.TRANSE)
MEAN = tl.constexpr(relational_rows.MEAN)
MAX = tl.constexpr(relational_rows.MAX)
PNA = tl.constexpr(relational_rows.PNA)
LEAST_STD = tl.constexpr(relational_rows.LEAST_VARIANCE**0.5)

_MOST_LANES = 128
_EDGES_AT_ONCE = 8


def forward(plan: Plan, operands: Operands) -> Tensor:
    out = empty_states(operands.states, 4 if plan.aggregation == relational_rows.PNA else 1)
    _launch(aggregate, plan, operands, out)
    return out


def backward(plan: Plan, operands: Operands, out: Tensor, grad: Tensor) -> Operands:
    grads = zero_gradients(operands, weight_rows=1)
    _launch(aggregate_backward, plan, operands, out, grad, *grads)
    return grads


def _launch(kernel: Any, plan: Plan, operands: Operands, *results: Tensor) -> None:
    edges, (queries, nodes, width) = plan.edges, operands.states.shape
    if not queries * nodes:
        return
    lanes = min(triton.next_power_of_2(queries * width), _MOST_LANES)
    with torch.cuda.device_of(operands.states):
        kernel[nodes, triton.cdiv(queries * width, lanes)](
            edges.receivers, edges.indptr, edges.senders, edges.kinds, plan.origins,
            *operands[:3], operands.weights if len(operands.weights) else None, *results,
            queries, nodes, edges.kind_count,
            width, plan.message, plan.aggregation, lanes, _EDGES_AT_ONCE,
            # Ties are found by equality, so a message must round alike in both passes.
            num_warps=2, enable_fp_fusion=False,
        )  # fmt: skip


@triton.jit
def _lanes(queries: tl.tensor, width: tl.constexpr, lanes: tl.constexpr) -> tl.tensor:
    lane = tl.program_id(1) * lanes + tl.arange(0, lanes)[None, :]
    return (lane // width).to(tl.int64), lane % width, lane < queries * width


@triton.jit
def _swap_pairs(x: tl.tensor) -> tl.tensor:
    real, imaginary = tl.split(tl.reshape(x, (x.shape[0], x.shape[1] // 2, 2)))
    return tl.reshape(tl.join(imaginary, real), x.shape)


@triton.jit
def _rotate(x: tl.tensor, by: tl.tensor, column: tl.tensor, sign: tl.constexpr) -> tl.tensor:
    """The complex product with `by`, or with its conjugate if `sign` is -1."""
    is_real, swapped = column % 2 == 0, _swap_pairs(by)
    crossed = _swap_pairs(x) * tl.where(is_real, -swapped, by)
    return x * tl.where(is_real, by, swapped) + sign * crossed


@triton.jit
def _read(
    senders: tl.tensor, kinds: tl.tensor, states: tl.tensor, relations: tl.tensor,
    weights: tl.tensor, edge: tl.tensor, end: tl.tensor, column: tl.tensor, is_lane: tl.tensor,
    width: tl.constexpr, message: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Messages [edges, lanes], zero past `end`, then what the backward pass needs of them."""
    sender = tl.load(senders + edge, edge < end, other=0).to(tl.int64) * width
    kind = tl.load(kinds + edge, edge < end, other=0).to(tl.int64) * width
    inside = (edge < end) & is_lane
    state = tl.load(states + sender, inside, other=0)
    relation = tl.load(relations + kind, inside, other=0)
    if message == DISTMULT:
        plain = state * relation
    elif message == TRANSE:
        plain = state + relation
    else:
        plain = _rotate(state, relation, column, 1)
    weighted = plain
    if weights is not None:
        weighted *= tl.load(weights + edge, edge < end, other=0)
    return weighted, plain, state, relation, sender, kind


@triton.jit(do_not_specialize=["queries", "nodes", "kind_count"])
def aggregate(
    receivers: tl.tensor, indptr: tl.tensor, senders: tl.tensor, kinds: tl.tensor,
    origins: tl.tensor, states: tl.tensor, relations: tl.tensor, boundary: tl.tensor,
    weights: tl.tensor, out: tl.tensor,
    queries: tl.tensor, nodes: tl.tensor, kind_count: tl.tensor,
    width: tl.constexpr, message: tl.constexpr, aggregation: tl.constexpr,
    lanes: tl.constexpr, edges: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0)
    node, start, end = tl.load(receivers + row), tl.load(indptr + row), tl.load(indptr + row + 1)
    query, column, is_lane = _lanes(queries, width, lanes)
    states += query * nodes * width + column
    relations += query * kind_count * width + column
    is_origin = tl.load(origins + query, is_lane, other=-1) == node
    own = tl.load(boundary + query * width + column, is_origin, other=0)

    pivot = tl.zeros_like(own)
    if aggregation == PNA:
        pivot = _read(
            senders, kinds, states, relations, weights,
            start + tl.zeros((1, 1), tl.int32), end, column, is_lane, width, message,
        )[0]  # fmt: skip
    # Each of a block's edges has sums of its own, so threads meet only once, after the loop.
    sums = tl.zeros((edges, lanes), own.dtype)
    squares, high, low = sums, sums + own, sums + own
    for first in range(start, end, edges):
        edge = first + tl.arange(0, edges)[:, None]
        term = _read(
            senders, kinds, states, relations, weights, edge, end, column, is_lane, width, message
        )[0]
        if aggregation >= MAX:
            high = tl.maximum(high, tl.where(edge < end, term, own))
            low = tl.minimum(low, tl.where(edge < end, term, own))
            term = tl.where(edge < end, term - pivot, 0)
            squares += term * term
        sums += term

    own -= pivot
    result = tl.sum(sums, 0, keep_dims=True) + own
    count = (end - start + 1).to(own.dtype)
    if aggregation == PNA:
        out += (query * nodes + node) * (4 * width) + column
        result /= count
        variance = (tl.sum(squares, 0, keep_dims=True) + own * own) / count - result * result
        least = tl.full((1, lanes), LEAST_STD, own.dtype)
        std = tl.sqrt(tl.where(variance < 0, 0, variance))
        tl.store(out, pivot + result, is_lane)
        tl.store(out + width, tl.max(high, 0, keep_dims=True), is_lane)
        tl.store(out + 2 * width, tl.min(low, 0, keep_dims=True), is_lane)
        tl.store(out + 3 * width, tl.where(std < least, least, std), is_lane)
    else:
        if aggregation == MEAN:
            result /= count
        if aggregation == MAX:
            result = tl.max(high, 0, keep_dims=True)
        tl.store(out + (query * nodes + node) * width + column, result, is_lane)


@triton.jit(do_not_specialize=["queries", "nodes", "kind_count"])
def aggregate_backward(
    receivers: tl.tensor, indptr: tl.tensor, senders: tl.tensor, kinds: tl.tensor,
    origins: tl.tensor, states: tl.tensor, relations: tl.tensor, boundary: tl.tensor,
    weights: tl.tensor, out: tl.tensor, grad: tl.tensor,
    to_states: tl.tensor, to_relations: tl.tensor, to_boundary: tl.tensor, to_weights: tl.tensor,
    queries: tl.tensor, nodes: tl.tensor, kind_count: tl.tensor,
    width: tl.constexpr, message: tl.constexpr, aggregation: tl.constexpr,
    lanes: tl.constexpr, edges: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0)
    node, start, end = tl.load(receivers + row), tl.load(indptr + row), tl.load(indptr + row + 1)
    query, column, is_lane = _lanes(queries, width, lanes)
    state_lane, relation_lane = query * nodes * width + column, query * kind_count * width + column
    states, relations = states + state_lane, relations + relation_lane
    is_origin = tl.load(origins + query, is_lane, other=-1) == node
    own = tl.load(boundary + query * width + column, is_origin, other=0)

    place = (query * nodes + node) * (4 * width if aggregation == PNA else width) + column
    to_all, mean = tl.load(grad + place, is_lane, other=0), tl.load(out + place, is_lane, other=0)
    zero, count = tl.zeros_like(own), (end - start + 1).to(own.dtype)
    high, low, to_high, to_low, slope = mean, mean, zero, zero, zero
    if aggregation == MEAN or aggregation == PNA:  # noqa: SIM109
        to_all /= count
    if aggregation == MAX:
        to_high, to_all = to_all, zero
    if aggregation == PNA:
        high = tl.load(out + place + width, is_lane, other=0)
        low = tl.load(out + place + 2 * width, is_lane, other=0)
        std = tl.load(out + place + 3 * width, is_lane, other=1)
        to_high = tl.load(grad + place + width, is_lane, other=0)
        to_low = tl.load(grad + place + 2 * width, is_lane, other=0)
        slope = tl.load(grad + place + 3 * width, is_lane, other=0) / (count * std)
        slope = tl.where(std > tl.full((1, lanes), LEAST_STD, own.dtype), slope, 0)
    if aggregation >= MAX:
        highs = tl.zeros((edges, lanes), tl.int32)
        lows = highs
        for first in range(start, end, edges):
            edge = first + tl.arange(0, edges)[:, None]
            term = _read(
                senders, kinds, states, relations, weights,
                edge, end, column, is_lane, width, message,
            )[0]  # fmt: skip
            highs += ((edge < end) & (term == high)).to(tl.int32)
            lows += ((edge < end) & (term == low)).to(tl.int32)
        to_high /= (tl.sum(highs, 0, keep_dims=True) + (own == high).to(tl.int32)).to(own.dtype)
        to_low /= (tl.sum(lows, 0, keep_dims=True) + (own == low).to(tl.int32)).to(own.dtype)

    to_own = to_all + slope * (own - mean)
    to_own += tl.where(own == high, to_high, 0) + tl.where(own == low, to_low, 0)
    tl.store(to_boundary + query * width + column, to_own, is_origin)
    for first in range(start, end, edges):
        edge = first + tl.arange(0, edges)[:, None]
        term, plain, state, relation, sender, kind = _read(
            senders, kinds, states, relations, weights, edge, end, column, is_lane, width, message
        )
        to_term = tl.broadcast_to(to_all, (edges, lanes))
        if aggregation >= MAX:
            to_term += slope * (term - mean)
            to_term += tl.where(term == high, to_high, 0) + tl.where(term == low, to_low, 0)
        if weights is not None:
            to_weight = tl.sum(tl.where(is_lane, to_term * plain, 0), 1, keep_dims=True)
            tl.atomic_add(to_weights + edge, to_weight, edge < end, sem="relaxed")
            to_term *= tl.load(weights + edge, edge < end, other=0)
        if message == DISTMULT:
            to_state, to_relation = to_term * relation, to_term * state
        elif message == TRANSE:
            to_state, to_relation = to_term, to_term
        else:
            to_state = _rotate(to_term, relation, column, -1)
            to_relation = _rotate(to_term, state, column, -1)
        inside = (edge < end) & is_lane
        tl.atomic_add(to_states + state_lane + sender, to_state, inside, sem="relaxed")
        tl.atomic_add(to_relations + relation_lane + kind, to_relation, inside, sem="relaxed")
