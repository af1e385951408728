"""Pre-processing for training: the hops of the few rows that training reads."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pasca.sgap.aggregators import HOPS, hop_weights, hops_from_powers
from pasca.sgap.architecture import Architecture
from pasca.sgap.features import ScaledFeatures
from pasca.sgap.operators import SparseMatrix


def power_rows(
    features: ScaledFeatures, operator: SparseMatrix | None, steps: int, rows: Tensor
) -> list[Tensor]:
    """(P^k X)[rows] for k from 0 to `steps`, each [rows, features] on the CPU."""
    powers = [torch.empty(len(rows), features.raw.shape[1]) for _ in range(steps + 1)]
    for columns, block in features.column_slices():
        hops = operator.hops(block, steps) if operator else [block]
        for power, hop in zip(powers, hops, strict=True):
            power[:, columns] = hop[rows]
    return powers


def combine_powers(architecture: Architecture, powers: Sequence[Tensor]) -> Tensor:
    """The network's input, by PaSca Eq. 9: [rows, inputs], or [rows, hops, features] for a gate."""
    steps, message = architecture.pre_steps, architecture.message_aggregator
    restart = HOPS[architecture.pre_aggregator].restart
    if message in ("none", "mean", "weighted"):
        combined = torch.zeros_like(powers[0])
        weights = hop_weights(message, steps) @ hops_from_powers(restart, steps)
        for weight, power in zip(weights, powers, strict=True):
            if weight:
                combined.add_(power, alpha=weight)
        return combined

    hops = torch.stack(list(powers), dim=1)
    if restart:
        for step in range(1, steps + 1):
            hops[:, step] = restarted_hop(hops[:, step - 1], *powers[step - 1 : step + 1], step, restart)
    if message == "max":
        return hops.amax(dim=1)
    return hops.flatten(1) if message == "concat" else hops


def restarted_hop(
    last_hop: Tensor, last_power: Tensor, power: Tensor, step: int, restart: float
) -> Tensor:
    """Hop t of Eq. 7 without propagating: m_t = m_(t-1) + (1 - restart)^t (P^t x - P^(t-1) x)."""
    return torch.add(last_hop, power - last_power, alpha=(1 - restart) ** step)
