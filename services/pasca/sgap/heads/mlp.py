"""The head of the PaSca paper, a linear layer or an MLP, and the MLP with residuals."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from pasca.sgap.architecture import Settings
from pasca.sgap.heads.base import (
    CALL_EFFORT,
    PASS_EFFORT,
    VALIDATION_ROWS,
    Driver,
    Fitted,
    Head,
    Lesson,
    Predictor,
)
from pasca.sgap.inputs.base import Input
from pasca.sgap.shape import Shape

if TYPE_CHECKING:
    from torch import device

# Weights, gradients, Adam's two moments, the best weights and a checkpoint.
_PARAMETER_COPIES = 6


@dataclass(frozen=True)
class MLP(Head):
    """If it `is_residual`, its layers read normalised rows, and add to what they read."""

    layers: int
    settings: Settings
    is_residual: bool = False

    def untrained(self, input: Input, shape: Shape, seed: int, device: "device") -> Predictor:
        from pasca.sgap.heads.network import Network

        widths = [input.width(shape), *self.widths(shape)]
        return Network(widths, bool(input.gated_hops), seed, self.is_residual).to(device)

    def fit(self, predictor: Predictor, lesson: Lesson, drive: Driver) -> Fitted:
        from pasca.sgap.heads.training import fit_network

        return fit_network(predictor, self.settings, lesson, drive)

    def widths(self, shape: Shape) -> list[int]:
        return [*[self.settings.hidden_size] * (self.layers - 1), shape.outputs]

    def parameters(self, input: Input, shape: Shape) -> int:
        widths = [input.width(shape), *self.widths(shape)]
        gate = widths[0] * bool(input.gated_hops)
        return gate + sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))

    def row_work(self, shape: Shape) -> int:
        return sum(inputs * outputs for inputs, outputs in pairwise(self.widths(shape)))

    def epoch_effort(self, input: Input, shape: Shape, train_rows: int) -> int:
        """Three products for each layer, passes over its rows, and each step's calls and update."""
        parameters, hidden = self.parameters(input, shape), sum(self.widths(shape))
        passes = 2 * input.row_width(shape) + (5 + 3 * self.is_residual) * hidden
        step = CALL_EFFORT * (8 + 6 * self.layers) + 4 * PASS_EFFORT * parameters
        steps = math.ceil(train_rows / self.settings.batch_size)
        return train_rows * (3 * parameters + PASS_EFFORT * passes) + steps * step

    def training_numbers(self, input: Input, shape: Shape, train_rows: int, val_rows: int) -> int:
        """The parameters, and either a batch's activations with gradients, or validation."""
        widths, inputs = self.widths(shape), input.row_width(shape)
        batch = min(self.settings.batch_size, train_rows) * (
            3 * inputs + (4 + 2 * self.is_residual) * sum(widths)
        )
        block = min(VALIDATION_ROWS, val_rows) * (shape.features + 3 * max(widths))
        validation = block + 3 * val_rows * shape.outputs
        return _PARAMETER_COPIES * self.parameters(input, shape) + max(batch, validation)
