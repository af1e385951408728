"""The bytes that a trial holds at its peak, estimated before it starts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pasca.graph.graph import TRAIN, VAL, Graph
from pasca.sgap.architecture import Architecture, Design, Settings
from pasca.sgap.cost import Shape, layer_widths, parameter_count, projects_first

# Vectors over all nodes: row offsets, labels, degrees, norms and predicted classes.
NODE_BYTES = 48
# An operator's column and value.
ENTRY_BYTES = 8

_BUILDING_BYTES = 32
_SLICE_COLUMNS = 112
_VALIDATION_ROWS = 8192
# Predictions as they come and padded, two hops, two powers' rows, three restarts, and a timed hop.
_SWEEP_COPIES = 10
# Weights, gradients, Adam's two moments, the best weights and a checkpoint.
_PARAMETER_COPIES = 6
# Scaled features, their mask, and their noisy values with the transpose and its places.
_NOISY_COPIES = 4
_USUAL_WIDEST = Settings(hidden_size=256)


@dataclass(frozen=True)
class Footprint:
    nodes: int
    features: int
    classes: int
    stored_features: int | None  # Non-zeros, where features are kept sparse.
    edges: int  # Each counted in both directions.
    train_rows: int
    val_rows: int

    @classmethod
    def of(cls, graph: Graph) -> Self:
        nodes, width = graph.features.shape
        stored = None if isinstance(graph.features, np.ndarray) else graph.features.nnz
        rows = len(graph.rows(TRAIN)), len(graph.rows(VAL))
        return cls(nodes, width, max(graph.trained_classes, 1), stored, graph.adjacency.nnz, *rows)

    @property
    def operator(self) -> int:
        return ENTRY_BYTES * (self.edges + self.nodes)

    def usual_trial(self, depth: int) -> int:
        """The most that the default space's designs need, with the whole graph in memory."""
        return max(
            self.trial(Design(architecture=architecture, settings=_USUAL_WIDEST), depth)
            for architecture in (
                Architecture(pre_steps=depth, message_aggregator="adaptive"),
                Architecture(pre_steps=depth, message_aggregator="concat"),
            )
        )

    def trial(self, design: Design, depth: int) -> int:
        """With the whole graph in memory, and one operator at a time."""
        stored = self.stored_features
        features = 4 * self.nodes * self.features if stored is None else ENTRY_BYTES * stored
        depth = depth if design.architecture.pre_steps else 0
        hop_rows = 4 * (self.train_rows + self.val_rows) * self.features
        stages = (
            _BUILDING_BYTES * (self.edges + self.nodes),
            # Hops are kept as they are made, and again in the store or for the training graph.
            4 * self.nodes * 4 * self._slice + 2 * (depth + 1) * hop_rows,
            self.examples(design) + self.training(design) + self._consistency(design, features),
            self.inference(design),
            4 * self.nodes * _SWEEP_COPIES * self.classes,
        )
        return features + self.operator + NODE_BYTES * self.nodes + max(stages)

    def examples(self, design: Design) -> int:
        return 4 * (self.train_rows + self.val_rows) * self._inputs(design)

    def training(self, design: Design) -> int:
        """Beside the examples: a batch's activations with their gradients, and validation."""
        inputs, widths = self._inputs(design), layer_widths(design, self.features, self.classes)[1:]
        batch = min(design.settings.batch_size, self.train_rows) * (3 * inputs + 4 * sum(widths))
        block = min(_VALIDATION_ROWS, self.val_rows) * (self.features + 3 * max(widths))
        parameters = _PARAMETER_COPIES * parameter_count(design, self.features, self.classes)
        return 4 * (parameters + max(batch, block + 3 * self.val_rows * self.classes))

    def inference(self, design: Design) -> int:
        architecture = design.architecture
        width = layer_widths(design, self.features, self.classes)[1]
        entries = dict.fromkeys(("aug_na", "symmetric", "triangle"), self.edges + self.nodes)
        shape = Shape(self.nodes, self.features, self.classes, self.stored_features, entries)  # type: ignore[arg-type]
        columns = width + self.classes
        if steps := architecture.pre_steps:
            # What is propagated, two hops, and their sum.
            propagating = 4 * width
            if not projects_first(architecture, width, shape):
                propagating = width + 4 * self._slice
            columns = max(columns, propagating + steps + 1)
        return 4 * self.nodes * columns

    def _consistency(self, design: Design, feature_bytes: int) -> int:
        """Noisy features, the transposed operator, and every node's activations with gradients."""
        if not design.settings.consistency:
            return 0
        widths = layer_widths(design, self.features, self.classes)[1:]
        columns = (2 * design.architecture.pre_steps + 4) * widths[0] + 6 * sum(widths)
        return _NOISY_COPIES * feature_bytes + 3 * self.operator + 4 * self.nodes * columns

    @property
    def _slice(self) -> int:
        return min(self.features, _SLICE_COLUMNS)

    def _inputs(self, design: Design) -> int:
        architecture = design.architecture
        keeps_hops = architecture.message_aggregator in ("concat", "adaptive")
        return self.features * (architecture.pre_steps + 1 if keeps_hops else 1)
