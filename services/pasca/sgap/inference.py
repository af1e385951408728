"""From raw features to every node's probabilities, in the cheapest exact order.

Linear maps commute with propagation, (P^k X) W = P^k (X W), so a wide graph is projected first
and only the narrow result is propagated.
"""

from collections import deque
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from pasca.sgap.aggregators import HOPS, hop_weights, hops_from_powers
from pasca.sgap.architecture import Architecture, Design, GraphAggregator
from pasca.sgap.cost import Shape, projects_first
from pasca.sgap.features import Features, ScaledFeatures
from pasca.sgap.network import Network
from pasca.sgap.noise import NoisyFeatures
from pasca.sgap.operators import Operators, SparseMatrix
from pasca_kernels.product import empty_rows

# Rows that pass through the MLP together, so that activations stay in cache.
_BLOCK_ROWS = 1024
_GPU_BLOCK_ROWS = 262_144


def graph_shape(
    features: Features, classes: int, operators: Operators, aggregators: Iterable[GraphAggregator]
) -> Shape:
    names = {HOPS[aggregator].operator for aggregator in aggregators}
    return Shape(
        nodes=features.shape[0],
        features=features.shape[1],
        classes=classes,
        stored_features=len(features.values) if isinstance(features, SparseMatrix) else None,
        entries={name: len(operators(name).values) for name in sorted(names)},
    )


def predict(design: Design, network: Network, features: Features, operators: Operators) -> Tensor:
    """Final probabilities [nodes, classes]."""
    architecture = design.architecture
    soft = soft_predictions(design, network, features, operators)
    return post_process(soft, architecture.post_aggregator, architecture.post_steps, operators)


@torch.no_grad()
def soft_predictions(
    design: Design, network: Network, features: Features, operators: Operators
) -> Tensor:
    """Probabilities [nodes, classes] before post-processing."""
    architecture, weight = design.architecture, network.weights[0]
    scaled = ScaledFeatures(features, design.settings.feature_scaling, network.statistics)
    classes = len(network.biases[-1])
    if architecture.pre_steps:
        layer = FirstLayer(architecture, network, scaled, operators)
        shape = graph_shape(features, classes, operators, [architecture.pre_aggregator])
        if projects_first(architecture, weight.shape[1], shape):
            product = layer.projected_first()
        else:
            product = layer.propagated_first(scaled.column_slices())
    else:
        product = scaled.project(weight)
    return probabilities(network, product)


@torch.no_grad()
def probabilities(network: Network, product: Tensor) -> Tensor:
    """[rows, classes], from the combined messages times the first weight."""
    soft = empty_rows(len(product), len(network.biases[-1]), like=product)
    rows = _BLOCK_ROWS if product.is_cpu else _GPU_BLOCK_ROWS
    for block, out in zip(product.split(rows), soft.split(rows), strict=True):
        # Across rows, softmax vectorises however few the classes are.
        out.copy_(network.after_first_product(block).T.contiguous().softmax(dim=0).T)
    return soft


def post_process(
    soft: Tensor, aggregator: GraphAggregator, steps: int, operators: Operators
) -> Tensor:
    """PaSca Eq. 5. soft: [nodes, classes]."""
    if not steps:
        return soft
    hop = HOPS[aggregator]
    return renormalised(_last(operators(hop.operator).hops(soft, steps, hop.restart)))


def renormalised(scores: Tensor) -> Tensor:
    return scores / scores.sum(dim=1, keepdim=True)


def blocks_for_powers(blocks: Tensor, restart: float) -> Tensor:
    """The weights [hops, features, width] of concatenated hops, as weights of plain powers."""
    if not restart:
        return blocks
    mixing = blocks.new_tensor(hops_from_powers(restart, len(blocks) - 1))
    mixed: Tensor = torch.tensordot(mixing.T, blocks, dims=1)
    return mixed


def _last(hops: Iterator[Tensor]) -> Tensor:
    return deque(hops, maxlen=1)[0]


class FirstLayer:
    """The combined messages times the first weight, [nodes, width], in either order."""

    def __init__(
        self,
        architecture: Architecture,
        network: Network,
        features: ScaledFeatures | NoisyFeatures,
        operators: Operators,
    ) -> None:
        hop = HOPS[architecture.pre_aggregator]
        self.operator, self.restart = operators(hop.operator), hop.restart
        self.steps, self.message = architecture.pre_steps, architecture.message_aggregator
        self.features = features
        # [blocks, features, width]: a block for each hop under concat, and otherwise one.
        self.blocks: Tensor = network.weights[0].unflatten(0, (-1, features.raw.shape[1]))
        # The gate's scores are linear too, so they propagate as a single column.
        scores = [] if network.gate is None else self._hops(features.project(network.gate[:, None]))
        self.gates = [torch.sigmoid(score) for score in scores]

    def projected_first(self) -> Tensor:
        if self.message != "concat":
            return self._combined(self.features.project(self.blocks[0]))
        blocks = blocks_for_powers(self.blocks, self.restart)
        # Horner's rule: X W_0 + P (X W_1 + P (X W_2 + ...)).
        total = self.features.project(blocks[-1])
        for block in reversed(blocks[:-1].unbind()):
            total = self.operator.times(total, restart=self.features.project(block))
        return total

    def propagated_first(self, slices: Iterable[tuple[slice, Tensor]]) -> Tensor:
        total = self.blocks.new_zeros(self.features.raw.shape[0], self.blocks.shape[2])
        for columns, x in slices:
            messages = self._hops(x) if self.message == "concat" else [self._combined(x)]
            for message, block in zip(messages, self.blocks, strict=True):
                total.addmm_(message, block[columns])
        return total

    def _hops(self, x: Tensor) -> Iterator[Tensor]:
        return self.operator.hops(x, self.steps, self.restart)

    def _combined(self, x: Tensor) -> Tensor:
        """The hops of x [nodes, columns], pooled by PaSca Eq. 9 or 10."""
        if self.message == "none":
            return _last(self._hops(x))
        if self.message in ("mean", "weighted"):
            return self._polynomial(x)
        hops = self._hops(x)
        if self.message == "max":
            total = next(hops).clone()
            for hop in hops:
                torch.maximum(total, hop, out=total)
            return total
        total = next(hops) * self.gates[0]
        for hop, gate in zip(hops, self.gates[1:], strict=True):
            total.addcmul_(hop, gate)
        return total

    def _polynomial(self, x: Tensor) -> Tensor:
        """A fixed sum of hops by Horner's rule, where the kernel's restart does the adding."""
        weights = hop_weights(self.message, self.steps) @ hops_from_powers(self.restart, self.steps)
        buffers = [empty_rows(x.shape[0], x.shape[1], like=x) for _ in range(min(self.steps, 2))]
        total, scale = x, weights[-1]
        for step, weight in enumerate(weights[-2::-1]):
            total, scale = self.operator.times(total, scale, x, weight, buffers[step % 2]), 1.0
        return total
