"""Inference and the sweep of post-processing on tiles, as `sgap` does them on whole matrices."""

from collections.abc import Collection, Iterator
from functools import partial

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from pasca.sgap.aggregators import HOPS, hop_weights, hops_from_powers, restart_weight
from pasca.sgap.architecture import Design, Post
from pasca.sgap.cost import Shape, projects_first
from pasca.sgap.features import ScaledFeatures, features_on
from pasca.sgap.inference import blocks_for_powers, probabilities
from pasca.sgap.network import Network
from pasca.sgap.sweep import Blocks, by_operator
from pasca.sgap.training import DivergedError
from pasca.shards.inputs import Inputs
from pasca.shards.tiles import Matrix

# A score as it is read, joined and renormalised, while the next batch arrives.
_BYTES_PER_SCORE = 20


class Prediction:
    """One trained network's matrices, under a `key` that stands for it."""

    def __init__(
        self, inputs: Inputs, key: str, design: Design, network: Network, inductive: bool
    ) -> None:
        self._inputs, self._shards, self._key = inputs, inputs.shards, key
        self._network, self._scaling = network, design.settings.feature_scaling
        self._architecture = architecture = design.architecture
        self._steps, self._message = architecture.pre_steps, architecture.message_aggregator
        name, self._restart = HOPS[architecture.pre_aggregator]
        self._operator = inputs.operator(name)
        self._features = inputs.features(self._scaling, inductive)

    def sweep(
        self, shape: Shape, choices: Collection[Post], scored: np.ndarray
    ) -> Iterator[tuple[Post, Blocks]]:
        """Each choice with the rows of the rising nodes `scored`, until the next is asked for."""
        shards, soft = self._shards, self._soft(shape)
        start = shards.selected(soft, "scored", scored)
        with shards.completed([soft, start]):
            yield from ((choice, self._blocks(start)) for choice in choices if not choice[1])
            for name, served in by_operator(choices).items():
                restarted = {each: start for each in dict(served) if HOPS[each].restart}
                powers = self._inputs.operator(name).hops(soft, max(steps for _, steps in served))
                last = start
                for step, whole in enumerate(powers[1:], start=1):
                    power = shards.selected(whole, "scored", scored)
                    for aggregator, hop in restarted.items():
                        update = partial(_restarted, restart_weight(HOPS[aggregator].restart, step))
                        key = f"{power.key}/{aggregator}"
                        restarted[aggregator] = shards.updated(key, update, hop, power, last)
                    with shards.completed([last, whole, power, *restarted.values()]):
                        for choice in served:
                            if choice[1] == step:
                                yield choice, self._blocks(restarted.get(choice[0], power))
                    shards.demote(last)
                    last = power

    def _blocks(self, hop: Matrix) -> Blocks:
        batches = partial(self._shards.layout.batches, _BYTES_PER_SCORE * hop.width)
        return lambda: (torch.from_numpy(hop.read(rows)) for rows in batches())

    def _soft(self, shape: Shape) -> Matrix:
        network, weight = self._network, self._network.weights[0].detach()
        combined, is_projected = None, True
        if self._message == "concat":
            # Always projected first, since the other order keeps every whole hop in the store.
            combined = self._concatenated(weight.unflatten(0, (self._steps + 1, -1)))
        elif self._steps:
            is_projected = projects_first(self._architecture, weight.shape[1], shape)
            x = self._projected("projected", weight) if is_projected else self._features
            combined = self._combined(x)

        def make(rows: slice, columns: slice) -> np.ndarray:
            if combined is None:
                product = self._scaled(rows).project(weight)
            else:
                product = torch.from_numpy(combined.read(rows))
                product = product if is_projected else product @ weight
            soft = probabilities(network, product)
            if not soft.isfinite().all():
                raise DivergedError("Some predictions are not finite numbers.")
            return soft[:, columns].numpy()

        scratch = weight.shape[1] + shape.classes + (0 if combined else self._inputs.numbers_in_row)
        read = [combined] if combined else []
        return self._shards.matrix(f"{self._key}/soft", shape.classes, make, read, scratch)

    def _scaled(self, rows: slice) -> ScaledFeatures:
        block = features_on(self._inputs.graph.features(rows), "cpu")
        return ScaledFeatures(block, self._scaling, self._network.statistics)

    def _projected(self, name: str, weight: Tensor) -> Matrix:
        return self._shards.matrix(
            f"{self._key}/{name}",
            weight.shape[1],
            lambda rows, columns: self._scaled(rows).project(weight[:, columns]).numpy(),
            scratch=self._inputs.numbers_in_row,
        )

    def _concatenated(self, blocks: Tensor) -> Matrix:
        """Horner's rule: X W_0 + P (X W_1 + P (X W_2 + ...))."""
        blocks = blocks_for_powers(blocks, self._restart)
        *terms, total = (self._projected(f"term{k}", block) for k, block in enumerate(blocks))
        for term in reversed(terms):
            total = self._operator.times(total, f"{term.key}/sum", plus=term)
        return total

    def _combined(self, x: Matrix) -> Matrix:
        """The hops of x, pooled by PaSca Eq. 9 or 10."""
        shards, key = self._shards, f"{self._key}/sum"
        hops = self._operator.hops(x, self._steps, self._restart)
        if self._message == "none":
            return hops[-1]
        total = x
        if self._message == "max":
            for step in range(1, len(hops)):
                total = shards.updated(f"{key}{step}", np.maximum, total, hops[step])
        elif (gate := self._network.gate) is not None:
            score = self._projected("score", gate.detach()[:, None])
            scores = self._operator.hops(score, self._steps, self._restart)
            gates = [shards.updated(f"{each.key}/gate", expit, each) for each in scores]
            with shards.completed(gates):  # First, so that they never displace a held hop.
                total = shards.updated(f"{key}0", np.multiply, x, gates[0])
            for step in range(1, len(hops)):
                total = shards.updated(f"{key}{step}", _gated, total, hops[step], gates[step])
        else:
            mixing = hops_from_powers(self._restart, self._steps)
            *weights, scale = hop_weights(self._message, self._steps) @ mixing
            for step, weight in enumerate(reversed(weights)):
                total, scale = self._operator.times(total, f"{key}{step}", scale, x, weight), 1.0
        return total


def _restarted(weight: float, hop: np.ndarray, power: np.ndarray, last: np.ndarray) -> np.ndarray:
    return np.asarray(hop + weight * (power - last))


def _gated(total: np.ndarray, hop: np.ndarray, gate: np.ndarray) -> np.ndarray:
    return np.asarray(total + hop * gate)
