"""Learning from the nodes without labels too, by consistency regularisation.

After GRAND (Feng et al., NeurIPS 2020): every step drops features at random, propagates what is
left, and draws each node's prediction towards a sharpened consensus of such noisy predictions.
GRAND gets its consensus from several passes a step. Here it is a running mean over steps (Laine and
Aila, ICLR 2017), which needs one pass, and it is smoothed over the graph.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from pasca.parallel.checkpoint import Groups
from pasca.sgap.architecture import FeatureScaling, Post, Settings
from pasca.sgap.features import ScaledFeatures
from pasca.sgap.heads.base import NOISY_PASSES, Examples, Lesson, VisibleGraph
from pasca.sgap.heads.learner import Learner
from pasca.sgap.heads.network import Network
from pasca.sgap.heads.noise import NoisyFeatures, dropout
from pasca.sgap.heads.trainable import TrainableMatrix
from pasca.sgap.memory import MemoryEngine
from pasca.sgap.smoothing import smoothed

_MEMORY = 0.9
_SHARPNESS = 2
_SMOOTHING: Post = ("ppr_0.2", 4)


@dataclass(frozen=True)
class _NoisyEngine(MemoryEngine):
    """An engine that gradients pass through, over features under noise."""

    noisy: NoisyFeatures

    def features(self, scaling: FeatureScaling) -> NoisyFeatures:
        return self.noisy


class ConsistentLearner(Learner):
    """Every step passes over the whole graph, so `batch_size` has no effect."""

    passes = NOISY_PASSES

    def __init__(
        self, network: Network, settings: Settings, lesson: Lesson, graph: VisibleGraph
    ) -> None:
        settings = settings.model_copy(update={"batch_size": len(lesson.train.labels)})
        super().__init__(network, settings, lesson)
        self._graph, raw, statistics = graph, graph.engine.raw, graph.engine.statistics
        scaled = ScaledFeatures(raw, settings.feature_scaling, statistics)
        operators = cache(lambda name: TrainableMatrix.of(graph.engine.operator(name)))
        noisy = NoisyFeatures(scaled, settings, self.generator)
        self._engine = _NoisyEngine(raw, operators, statistics, noisy)
        nodes, like = len(graph.is_visible), network.weights[0]
        self._drop_hidden = dropout(
            settings.dropout, nodes * settings.hidden_size, self.generator, like
        )
        self._shares = graph.is_visible.to(like) / graph.is_visible.sum()
        classes = self.target.outputs
        self._consensus = like.new_full((classes, nodes), 1 / classes)
        self._targets: Tensor = self._consensus.clone()
        self._steps = torch.tensor(0)

    def loss(self, batch: Examples) -> Tensor:
        logits = self.noisy_logits()
        loss = self._train_loss(logits[self._graph.train_rows], batch.labels)
        soft = logits.T.contiguous().softmax(dim=0)  # Across nodes, softmax vectorises.
        self._remember(soft)
        distances = (soft - self._targets).square().sum(dim=0)
        return loss + self.settings.consistency * (distances @ self._shares)

    def state(self) -> tuple[Groups, dict[str, Any]]:
        groups, facts = super().state()
        return groups | {"consistency": self._running()}, facts

    def restore(self, groups: Groups, facts: dict[str, Any]) -> None:
        super().restore(groups, facts)
        for name, tensor in self._running().items():
            tensor.copy_(groups["consistency"].get(name, tensor))  # Older ones have the consensus.

    def noisy_logits(self) -> Tensor:
        """[nodes, classes], under fresh noise."""
        self._engine.noisy.redraw()
        product = self._graph.input.times(self._engine, self.network.first_layer, projecting=True)
        return self.network.logits(product, self._drop_hidden)

    def _running(self) -> dict[str, Tensor]:
        return {"consensus": self._consensus, "targets": self._targets, "steps": self._steps}

    @torch.no_grad()
    def _remember(self, soft: Tensor) -> None:
        """soft: [classes, nodes]. The consensus moves slowly, so it is smoothed once an epoch."""
        steps = int(self._steps)
        self._steps += 1
        self._consensus.lerp_(soft, 1 - _MEMORY)
        if steps % self.passes == 0:
            consensus = self._consensus.T.contiguous()
            smooth = smoothed(self._graph.engine, self.target, consensus, _SMOOTHING)
            sharp = smooth.T.contiguous() ** _SHARPNESS
            self._targets = sharp / sharp.sum(dim=0)
