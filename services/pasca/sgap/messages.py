"""Pre-processing for training: the hops of the few rows that training reads."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from pasca.sgap.aggregators import HOPS, hop_weights, hops_from_powers, restart_weight
from pasca.sgap.architecture import Architecture
from pasca.sgap.features import ScaledFeatures
from pasca.sgap.operators import SparseMatrix
from pasca_kernels.product import empty_rows


def power_rows(
    features: ScaledFeatures, operator: SparseMatrix | None, steps: int, rows: Tensor
) -> list[Tensor]:
    """(P^k X)[rows] for k from 0 to `steps`, each [rows, features] on the CPU."""
    powers = [torch.empty(len(rows), features.raw.shape[1]) for _ in range(steps + 1)]
    rows = rows.to(features.statistics.device)
    for columns, block in features.column_slices():
        hops = operator.hops(block, steps) if operator else [block]
        for power, hop in zip(powers, hops, strict=True):
            power[:, columns] = hop.index_select(0, rows)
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

    hops = _hops(powers, restart)
    if message == "max":
        combined = next(hops).clone()
        for hop in hops:
            torch.maximum(combined, hop, out=combined)
        return combined

    rows, features = powers[0].shape
    side_by_side = empty_rows(rows, (steps + 1) * features, like=powers[0])
    for place, hop in zip(side_by_side.split(features, dim=1), hops, strict=True):
        place.copy_(hop)
    return side_by_side if message == "concat" else side_by_side.view(rows, steps + 1, features)


def _hops(powers: Sequence[Tensor], restart: float) -> Iterator[Tensor]:
    hop = powers[0]
    yield hop
    for step, (last_power, power) in enumerate(pairwise(powers), start=1):
        if restart:
            change = power - last_power
            power = torch.add(hop, change, alpha=restart_weight(restart, step), out=change)
        hop = power
        yield hop
