"""The relational SpMM of NBFNet (Zhu et al. 2021, arXiv:2106.06935), with no message stored."""

from importlib import import_module
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from pasca_kernels import relational_cpu
from pasca_kernels.edges import Edges, check_indices
from pasca_kernels.relational_cpu import Operands, Plan
from pasca_kernels.vectors import LANES

# In the order of the kernels' numbers for them.
Message = Literal["distmult", "transe", "rotate"]
Aggregation = Literal["sum", "mean", "max", "pna"]


def relational_spmm(
    edges: Edges,
    states: Tensor,
    relations: Tensor,
    origins: Tensor,
    boundary: Tensor,
    *,
    message: Message = "distmult",
    aggregation: Aggregation = "sum",
    weights: Tensor | None = None,
) -> Tensor:
    """Aggregate, at each node, `weight * message(states[sender], relations[kind])` over its edges.

    states: [queries, nodes, width]. relations: [queries or 1, kinds, width]. weights: one for each
    edge given to `Edges.index`. Every node has one more message: its query's row of `boundary`
    [queries, width] at `origins` [queries], and zero elsewhere. The result is shaped like `states`,
    but for PNA, whose mean, max, min and standard deviation lie side by side.
    """
    plan, operands = prepare(
        edges, states, relations, origins, boundary, message, aggregation, weights
    )
    width = states.shape[2]
    if _kernels(states) is not relational_cpu or width % LANES == 0:
        out: Tensor = _Aggregate.apply(plan, *operands)
        return out
    padded = [pad(tensor, (0, -width % LANES)) for tensor in operands[:3]]
    out = _Aggregate.apply(plan, *padded, operands.weights)
    return torch.unflatten(out, 2, (-1, padded[0].shape[2]))[..., :width].flatten(2)


def prepare(
    edges: Edges,
    states: Tensor,
    relations: Tensor,
    origins: Tensor,
    boundary: Tensor,
    message: Message,
    aggregation: Aggregation,
    weights: Tensor | None,
) -> tuple[Plan, Operands]:
    """Check the arguments, since the kernels check nothing, and lay them out."""
    for name, choices in ((message, get_args(Message)), (aggregation, get_args(Aggregation))):
        if name not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}, got {name!r}")
    if states.ndim != 3 or states.dtype not in (torch.float32, torch.float64):
        raise ValueError(
            "expected states as float32 or float64 [queries, nodes, width], "
            f"got {states.dtype} {list(states.shape)}"
        )
    queries, _, width = states.shape
    if not width or (message == "rotate" and width % 2):
        raise ValueError(f"expected a positive width, and an even one for rotate, got {width}")
    if len(relations) == 1:
        relations = relations.expand(queries, *relations.shape[1:])
    for label, given, shape in (
        ("states", states, (queries, edges.node_count, width)),
        ("relations", relations, (queries, edges.kind_count, width)),
        ("boundary", boundary, (queries, width)),
        ("weights", weights, (edges.id_count,)),
    ):
        expected = (shape, states.dtype, edges.device)
        if given is not None and (given.shape, given.dtype, given.device) != expected:
            raise ValueError(
                f"expected {label} as {states.dtype} {list(shape)} on {edges.device}, "
                f"got {given.dtype} {list(given.shape)} on {given.device}"
            )
    # Reading from a GPU would stall every layer, and kernels only compare with the origins.
    check_indices("origins", origins, queries, edges.node_count if origins.is_cpu else None)
    plan = Plan(
        edges,
        origins.to(edges.device).contiguous(),
        get_args(Message).index(message),
        get_args(Aggregation).index(aggregation),
    )
    weights = states.new_empty(0) if weights is None else weights.index_select(0, edges.ids)
    return plan, Operands(
        states.contiguous(), relations.contiguous(), boundary.contiguous(), weights
    )


def _kernels(states: Tensor) -> Any:
    # CPU builds of torch come without Triton.
    return relational_cpu if states.is_cpu else import_module("pasca_kernels.relational_gpu")


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, plan: Plan, *operands: Tensor) -> Tensor:
        out: Tensor = _kernels(operands[0]).forward(plan, Operands(*operands))
        context.plan = plan
        context.save_for_backward(out, *operands)
        return out

    @staticmethod
    @once_differentiable
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        out, *operands = context.saved_tensors
        grads = _kernels(out).backward(context.plan, Operands(*operands), out, grad.contiguous())
        return None, *grads[:3], grads.weights.sum(0)
