"""A network that reads each input's quantile, so that a long tail cannot drown the other values."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pasca.sgap.heads.base import PASS_EFFORT, Driver, Fitted, Head, Lesson, Predictor
from pasca.sgap.heads.mlp import MLP
from pasca.sgap.inputs.base import Input
from pasca.sgap.shape import Shape

if TYPE_CHECKING:
    from torch import device

# A column's quantile function is made of this many straight pieces.
RAMPS = 12


@dataclass(frozen=True)
class OnQuantiles(Head):
    """The encoding is not linear, so unlike its network this head has no first layer."""

    network: MLP
    input: Input

    def untrained(self, input: Input, shape: Shape, seed: int, device: "device") -> Predictor:
        from pasca.sgap.heads.ramps import RampedNetwork

        return RampedNetwork.before(self.network.untrained(input, shape, seed, device), RAMPS)

    def fit(self, predictor: Predictor, lesson: Lesson, drive: Driver) -> Fitted:
        from pasca.sgap.heads.ramps import RampedNetwork

        assert isinstance(predictor, RampedNetwork)
        return self.network.fit(predictor.network, predictor.adapted(lesson), drive)

    def widths(self, shape: Shape) -> list[int]:
        return [0, *self.network.widths(shape)]

    def parameters(self, input: Input, shape: Shape) -> int:
        return self.network.parameters(input, shape) + 2 * (RAMPS + 1) * input.width(shape)

    def row_work(self, shape: Shape) -> int:
        first = self.input.width(shape) * (PASS_EFFORT * RAMPS + self.network.widths(shape)[0])
        return first + self.network.row_work(shape)

    def epoch_effort(self, input: Input, shape: Shape, train_rows: int) -> int:
        return self.network.epoch_effort(input, shape, train_rows)

    def training_numbers(self, input: Input, shape: Shape, train_rows: int, val_rows: int) -> int:
        """The examples once more, encoded."""
        own = self.network.training_numbers(input, shape, train_rows, val_rows)
        return own + 2 * (train_rows + val_rows) * input.width(shape)
