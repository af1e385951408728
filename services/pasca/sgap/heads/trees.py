"""Boosted trees, as a head."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pasca.sgap.architecture import Settings
from pasca.sgap.heads.base import (
    BINS,
    CALL_EFFORT,
    PASS_EFFORT,
    Driver,
    Fitted,
    Head,
    Lesson,
    Predictor,
)
from pasca.sgap.inputs.base import Input
from pasca.sgap.shape import SPARSE_SLOWDOWN, Shape

if TYPE_CHECKING:
    from torch import device


@dataclass(frozen=True)
class Trees(Head):
    """One tree an epoch, whose leaves hold all outputs."""

    depth: int
    settings: Settings

    def untrained(self, input: Input, shape: Shape, seed: int, device: "device") -> Predictor:
        from pasca.sgap.heads.forest import Forest

        sizes = self.settings.epochs, self.depth, input.width(shape), shape.outputs
        return Forest.blank(*sizes, device)

    def fit(self, predictor: Predictor, lesson: Lesson, drive: Driver) -> Fitted:
        from pasca.sgap.heads.boosting import fit_forest

        return fit_forest(predictor, self.settings, lesson, drive)

    def widths(self, shape: Shape) -> list[int]:
        return [0, shape.outputs]

    def parameters(self, input: Input, shape: Shape) -> int:
        """A threshold for each split, and the leaves."""
        return self.settings.epochs * ((1 << self.depth) * (1 + shape.outputs) - 1)

    def row_work(self, shape: Shape) -> int:
        """A step down a tree waits on memory, as a sparse multiply-add does."""
        return self.settings.epochs * (SPARSE_SLOWDOWN * self.depth + shape.outputs)

    def epoch_effort(self, input: Input, shape: Shape, train_rows: int) -> int:
        """Histograms are filled at each level, and scanned at each split."""
        bins = BINS * min(2**self.depth, train_rows // 8)
        histograms = input.width(shape) * (train_rows * self.depth // 2 + 4 * bins)
        return 80 * CALL_EFFORT + 2 * PASS_EFFORT * (histograms + 20 * train_rows * shape.outputs)

    def training_numbers(self, input: Input, shape: Shape, train_rows: int, val_rows: int) -> int:
        """Binned rows, logits with their gradients, and the histograms of one tree."""
        rows, width = train_rows + val_rows, input.width(shape)
        histograms = 4 * BINS * width * min(2**self.depth, train_rows)
        return rows * (width + 12 * shape.outputs) + histograms + 4 * self.parameters(input, shape)
