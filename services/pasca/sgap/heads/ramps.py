"""A network behind a fitted map of each column to a bell curve, as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from pasca.sgap.heads.base import Examples, Lesson, Predictor
from pasca.sgap.heads.network import Network
from pasca_runtime.heads import along_ramps

# The knots lie at equal steps of a standard normal variable, up to this far from 0.
_REACH = 2.7
# Knots that are nearer than this share of their size differ only by rounding.
_ROUNDING = 1e-4
_SAMPLED_ROWS, _BLOCK_ROWS = 20_000, 1024


@dataclass
class RampedNetwork:
    """A `Predictor`. `along_ramps` describes the arrays of `ramps`, and names them."""

    network: Network
    ramps: dict[str, Tensor]

    first_layer = None

    @classmethod
    def before(cls, network: Predictor, count: int) -> Self:
        assert isinstance(network, Network)
        first = network.weights[0].detach()
        sizes = {"knots": [count + 1], "slopes": [count], "start": []}
        return cls(network, {name: first.new_zeros(*sizes[name], len(first)) for name in sizes})

    def adapted(self, lesson: Lesson) -> Lesson:
        """Fit the ramps to the training rows, and give the lesson as the network reads it."""
        inputs = lesson.train.inputs
        ramps = _fitted(inputs[:: 1 + len(inputs) // _SAMPLED_ROWS], len(self.ramps["slopes"]))
        for name, array in ramps.items():
            self.ramps[name].copy_(array)
        train, validation = (
            Examples(torch.cat([along_ramps(x, **ramps) for x in rows.split(_BLOCK_ROWS)]), labels)
            for rows, labels in (lesson.train, lesson.validation)
        )
        return replace(lesson, train=train, validation=validation, centred_width=None)

    def logits(self, product: Tensor) -> Tensor:
        return self.network.forward(along_ramps(product, **self.ramps))

    def arrays(self) -> dict[str, Tensor]:
        return self.network.arrays() | self.ramps

    def load(self, arrays: Mapping[str, Tensor]) -> None:
        self.network.load({name: arrays[name] for name in arrays if name not in self.ramps})
        for name, own in self.ramps.items():
            if arrays[name].shape != own.shape:
                raise RuntimeError(f"expected {name} as {list(own.shape)}")
            own.copy_(arrays[name])


def _fitted(rows: Tensor, count: int) -> dict[str, Tensor]:
    """Tied knots share their mean height, so the map has no jump that rounding could cross."""
    shares = torch.special.ndtr(torch.linspace(-_REACH, _REACH, count + 1))
    shares[0], shares[-1] = 0, 1
    knots = rows.sort(dim=0).values[(shares * (len(rows) - 1)).round().long()]
    gaps, spread = (
        knots.diff(dim=0),
        (knots[-3] - knots[2]).clamp_min(1e-3 * rows.std(0, correction=0)),
    )
    is_gap = gaps > _ROUNDING * (knots[1:].abs() / 10 + spread)
    ties = torch.cat([is_gap.new_zeros(1, rows.shape[1]), is_gap]).cumsum(dim=0)
    is_tied = (ties[:, None] == ties).float()  # [knots, knots, columns]
    heights = (is_tied * torch.arange(count + 1.0)[:, None]).sum(dim=1) / is_tied.sum(dim=1)
    slopes = torch.where(is_gap, heights.diff(dim=0) / gaps, 0)
    deviation, mean = torch.std_mean(along_ramps(rows, knots, slopes, 0), dim=0, correction=0)
    deviation = deviation.clamp_min(1)  # A rare flag would become huge.
    return {"knots": knots, "slopes": slopes / deviation, "start": -mean / deviation}
