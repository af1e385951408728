"""The relational SpMM on the CPU: tensors to arrays, and queries to threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pasca_kernels.edges import Edges
from pasca_kernels.panels import Array
from pasca_kernels.product import empty_rows
from pasca_kernels.relational_rows import PNA, Graph, Query, aggregate, aggregate_backward

# A row costs about as much as this many edges.
_ROW_COST = 16
# Below this many floats of messages, starting threads takes longer than the work.
_PARALLEL_WORK = 2_000_000


class Plan(NamedTuple):
    """What a product takes beside the tensors that have gradients."""

    edges: Edges
    origins: Tensor
    message: int
    aggregation: int


class Operands(NamedTuple):
    """Contiguous tensors, or their gradients. All but `weights` have a row for each query."""

    states: Tensor
    relations: Tensor
    boundary: Tensor
    weights: Tensor  # In the rows' order, or empty for ones. Its gradient comes in rows to add.


def forward(plan: Plan, operands: Operands) -> Tensor:
    out = empty_states(operands.states, 4 if plan.aggregation == PNA else 1)
    graph, queries, results = graph_of(plan), queries_of(plan, operands), out.numpy()
    rows = np.arange(plan.edges.node_count, dtype=np.int32)

    def run(query: int, part: slice) -> None:
        aggregate(graph, queries[query], rows[part], graph.receivers[part], results[query])

    share_out(run, graph, operands.states, split_rows=True)
    return out


def backward(plan: Plan, operands: Operands, out: Tensor, grad: Tensor) -> Operands:
    grads = zero_gradients(operands, weight_rows=len(out))
    graph, queries, sums = graph_of(plan), queries_of(plan, operands), queries_of(plan, grads)
    rows = np.arange(plan.edges.node_count, dtype=np.int32)
    results, given = out.numpy(force=True), grad.numpy(force=True)

    def run(query: int, _: slice) -> None:
        aggregate_backward(
            graph, queries[query], rows, graph.receivers, results[query], given[query], sums[query]
        )

    share_out(run, graph, operands.states, split_rows=False)
    return grads


def empty_states(like: Tensor, widths: int = 1) -> Tensor:
    queries, nodes, width = like.shape
    columns = widths * width
    return empty_rows(queries * nodes, columns, like).view(queries, nodes, columns).detach()


def zero_gradients(operands: Operands, weight_rows: int) -> Operands:
    states, relations, boundary, weights = operands
    return Operands(
        empty_states(states).zero_(),
        torch.zeros_like(relations),
        torch.zeros_like(boundary),
        weights.new_zeros(weight_rows, len(weights)),
    )


def graph_of(plan: Plan) -> Graph:
    edges = plan.edges
    # Numba tests every signed index for being negative.
    indptr = edges.indptr.numpy().view(np.uint32)
    columns = (edges.senders.numpy(), edges.kinds.numpy())
    return Graph(edges.receivers.numpy(), indptr, *columns, plan.message, plan.aggregation)


def queries_of(plan: Plan, operands: Operands) -> list[Query]:
    states, relations, boundary, weights = (tensor.numpy(force=True) for tensor in operands)
    return [
        Query(
            states[query],
            relations[query],
            boundary[query : query + 1],
            weights if weights.ndim == 1 else weights[query],
            origin,
        )
        for query, origin in enumerate(plan.origins.tolist())
    ]


def share_out(
    run: Callable[[int, slice], None], graph: Graph, states: Tensor, split_rows: bool
) -> None:
    """Call `run(query, rows)` on torch's number of threads. Only a forward pass may split rows."""
    queries, nodes, width = states.shape
    work = queries * (len(graph.senders) + _ROW_COST * nodes) * width
    threads = torch.get_num_threads() if work >= _PARALLEL_WORK else 1
    parts = threads // np.gcd(threads, queries) if split_rows else 1
    bounds = [0, *_cuts(graph.indptr, int(parts)), nodes]
    tasks = [
        (query, slice(*bounds[at : at + 2])) for query in range(queries) for at in range(parts)
    ]
    if threads == 1:
        for task in tasks:
            run(*task)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda task: run(*task), tasks))


def _cuts(indptr: Array, parts: int) -> list[int]:
    if parts == 1:
        return []
    work = indptr + _ROW_COST * np.arange(len(indptr))
    return [int(np.searchsorted(work, work[-1] * part // parts)) for part in range(1, parts)]
