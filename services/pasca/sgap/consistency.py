"""Learning from the nodes without labels too, by consistency regularisation.

After GRAND (Feng et al., NeurIPS 2020): every step drops features at random, propagates what is
left, and draws each node's prediction towards a sharpened consensus of such noisy predictions.
GRAND gets its consensus from several passes a step. Here it is a running mean over steps (Laine and
Aila, ICLR 2017), which needs one pass, and it is smoothed over the graph.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

from torch import Tensor
from torch.nn.functional import cross_entropy

from pasca.parallel.checkpoint import Groups
from pasca.sgap.architecture import Design, Post
from pasca.sgap.features import ScaledFeatures
from pasca.sgap.inference import FirstLayer, post_process
from pasca.sgap.metrics import Scorer
from pasca.sgap.network import Network
from pasca.sgap.noise import NoisyFeatures, dropout
from pasca.sgap.operators import Operators
from pasca.sgap.trainable import TrainableMatrix
from pasca.sgap.training import Examples, Learner

_MEMORY = 0.9
_SHARPNESS = 2
_SMOOTHING: Post = ("ppr_0.2", 4)


@dataclass(frozen=True)
class VisibleGraph:
    """What a training may see. It holds no label."""

    features: ScaledFeatures
    operators: Operators
    train_rows: Tensor
    is_visible: Tensor  # [nodes]


class ConsistentLearner(Learner):
    """Every step passes over the whole graph, so `batch_size` has no effect."""

    # Under this much noise, learning takes about three times the steps.
    passes = 3

    def __init__(
        self,
        network: Network,
        train: Examples,
        validation: Examples,
        design: Design,
        scorer: Scorer,
        seed: int,
        graph: VisibleGraph,
    ) -> None:
        settings = design.settings.model_copy(update={"batch_size": len(train.labels)})
        super().__init__(network, train, validation, settings, scorer, seed)
        self._architecture, self._graph = design.architecture, graph
        self._features = NoisyFeatures(graph.features, settings, self.generator)
        self._operators = cache(lambda name: TrainableMatrix.of(graph.operators(name)))
        nodes, like = len(graph.is_visible), network.weights[0]
        self._drop_hidden = dropout(
            settings.dropout, nodes * settings.hidden_size, self.generator, like
        )
        self._shares = graph.is_visible.to(like) / graph.is_visible.sum()
        classes = len(network.biases[-1])
        self._consensus = like.new_full((classes, nodes), 1 / classes)

    def loss(self, batch: Examples) -> Tensor:
        logits = self.noisy_logits()
        labels = self.train.examples.labels
        loss = cross_entropy(logits[self._graph.train_rows], labels, self._class_weights)
        soft = logits.T.contiguous().softmax(dim=0)  # Across nodes, softmax vectorises.
        distances = (soft - self._targets(soft.detach())).square().sum(dim=0)
        return loss + self.settings.consistency * (distances @ self._shares)

    def state(self) -> tuple[Groups, dict[str, Any]]:
        groups, facts = super().state()
        return groups | {"consistency": {"consensus": self._consensus}}, facts

    def restore(self, groups: Groups, facts: dict[str, Any]) -> None:
        super().restore(groups, facts)
        self._consensus.copy_(groups["consistency"]["consensus"])

    def noisy_logits(self) -> Tensor:
        """[nodes, classes], under fresh noise."""
        self._features.redraw()
        layer = FirstLayer(self._architecture, self.network, self._features, self._operators)
        return self.network.after_first_product(layer.projected_first(), self._drop_hidden)

    def _targets(self, soft: Tensor) -> Tensor:
        """soft and the result: [classes, nodes]."""
        self._consensus.lerp_(soft, 1 - _MEMORY)
        smooth = post_process(self._consensus.T.contiguous(), *_SMOOTHING, self._graph.operators)
        sharp = smooth.T.contiguous() ** _SHARPNESS
        return sharp / sharp.sum(dim=0)
