"""A design with its weights: from a graph's raw features to every node's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import safetensors.torch
import torch
from torch import Tensor

from pasca.graph.blocks import Block, BlockSize
from pasca.sgap.architecture import Design
from pasca.sgap.correction import corrected, without_echo
from pasca.sgap.engine import Engine, Matrix
from pasca.sgap.heads.base import Predictor
from pasca.sgap.shape import Shape
from pasca.sgap.smoothing import smoothed
from pasca.sgap.stages import head_of, input_of
from pasca.targets.target import Target


@dataclass(frozen=True)
class Pipeline:
    """It runs on an engine that scales features by its `statistics` [2, features]."""

    design: Design
    target: Target
    predictor: Predictor
    statistics: Tensor

    @classmethod
    def untrained(
        cls,
        design: Design,
        target: Target,
        statistics: Tensor,
        seed: int = 0,
        blocks: Mapping[Block, BlockSize] = {},
    ) -> Self:
        """On the device of `statistics`."""
        shape = Shape(0, statistics.shape[1], None, target.outputs, target.soft_width, {}, blocks)
        predictor = head_of(design).untrained(input_of(design), shape, seed, statistics.device)
        return cls(design, target, predictor, statistics)

    @property
    def members(self) -> tuple[Self]:
        """As a `Blend` has them."""
        return (self,)

    def weights(self) -> bytes:
        return safetensors.torch.save(self.predictor.arrays() | {"statistics": self.statistics})

    def load(self, weights: bytes) -> None:
        """Raises SafetensorError, KeyError or RuntimeError unless they are this design's."""
        arrays = safetensors.torch.load(weights)
        self.statistics.copy_(arrays.pop("statistics"))
        self.predictor.load(arrays)

    def soft(self, engine: Engine[Matrix]) -> Matrix:
        """[nodes, the target's soft width]: predictions before smoothing."""
        return corrected(engine, self.target, self.of_head(engine), self._correction)

    def outputs(self, engine: Engine[Matrix]) -> Matrix:
        """[nodes, the target's outputs]."""
        own, target, chosen = self.of_head(engine), self.target, self.design.architecture
        soft = corrected(engine, target, own, self._correction)
        outputs = smoothed(engine, target, soft, chosen.post)
        if chosen.reads_labels and (chosen.correction or chosen.post_steps):
            return without_echo(engine, outputs, smoothed(engine, target, own, ("aug_na", 0)))
        return outputs

    @property
    def _correction(self) -> float:
        return self.design.architecture.correction

    @torch.no_grad()
    def of_head(self, engine: Engine[Matrix]) -> Matrix:
        """[nodes, the target's soft width]: the head's own predictions."""
        input, layer, target = input_of(self.design), self.predictor.first_layer, self.target
        shape = engine.shape(target, input.operators)
        product = input.through(engine, shape, layer) if layer else input.whole(engine, shape)
        return engine.map_rows(self._linked, product, target.soft_width)

    @torch.no_grad()
    def _linked(self, product: Tensor) -> Tensor:
        return self.target.link(self.predictor.logits(product))
