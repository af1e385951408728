"""The bytes that a trial holds at its peak, estimated before it starts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, get_args

from pasca.graph.arrays import Outline
from pasca.graph.graph import Graph
from pasca.sgap.aggregators import OperatorName
from pasca.sgap.architecture import MAX_LABEL_STEPS, Architecture, Design, Settings
from pasca.sgap.correction import CORRECTION_COPIES
from pasca.sgap.inputs.base import Input
from pasca.sgap.inputs.labels import NeighbourLabels
from pasca.sgap.inputs.reduced import as_trained
from pasca.sgap.shape import GPU_BLOCK_ROWS, Shape
from pasca.sgap.stages import head_of, input_of, parameter_count

# Vectors over all nodes: row offsets, labels, degrees, norms and predicted classes.
NODE_BYTES = 48
# An operator's column and value.
ENTRY_BYTES = 8
_BUILDING_BYTES = 32
# Predictions as they come and padded, two hops, three powers' rows, and three restarts.
_SWEEP_COPIES = 10
# Scaled features, their mask, and their noisy values with the transpose and its places.
_NOISY_COPIES = 4
_USUAL_WIDEST = Settings(hidden_size=256)
# cuBLAS's workspaces, one for the forward passes and one for the backward.
_GPU_LIBRARY_BYTES = 80 * 10**6


def _usual_largest(depth: int, paths: int, components: int) -> list[Design]:
    settings = _USUAL_WIDEST.model_copy(update={"components": components})
    return [
        Design(architecture=architecture, settings=settings)
        for architecture in (
            Architecture(pre_steps=depth, message_aggregator="adaptive"),
            Architecture(pre_steps=depth, message_aggregator="concat", paths=paths),
        )
    ]


def _trained(design: Design) -> Input:
    return as_trained(input_of(design), design.settings)


@dataclass(frozen=True)
class Footprint:
    graph: Outline

    @classmethod
    def of(cls, graph: Graph) -> Self:
        return cls(Outline.of(graph))

    @cached_property
    def shape(self) -> Shape:
        """With every operator as large as it can be."""
        entries = dict.fromkeys(get_args(OperatorName), self.graph.edges + self.graph.nodes)
        return Shape.of(self.graph, entries)

    @property
    def operator(self) -> int:
        return ENTRY_BYTES * (self.graph.edges + self.graph.nodes)

    def usual_trial(self, depth: int, components: int = 0) -> int:
        """The most that the default space's designs need, with the whole graph in memory."""
        return max(
            self.trial(design, depth)
            for design in _usual_largest(depth, len(self.graph.paths), components)
        )

    def usual_on_gpu(self, depth: int, components: int = 0) -> int:
        return max(
            self.on_gpu(design, depth)
            for design in _usual_largest(depth, len(self.graph.paths), components)
        )

    def trial(self, design: Design, depth: int) -> int:
        """With the whole graph in memory, and one operator at a time."""
        graph, parts = self.graph, [part.deepened(depth) for part in _trained(design).parts]
        width = sum(len(part.keys()) * part.source_width(self.shape) for part in parts)
        source_rows = 4 * (graph.train_rows + graph.val_rows) * width
        stages = (
            _BUILDING_BYTES * (graph.edges + graph.nodes),
            # Sources are kept as they are made, and again in the store or for the training graph.
            self._propagation(design) + 2 * source_rows,
            self.examples(design) + self.training(design) + self._consistency(design),
            self.inference(design),
            self._sweep,
        )
        return self._held + self.blocks(design) + max(stages)

    def sparse_trial(self, design: Design) -> int:
        """In place of `trial`, where a network learns from a node's own sparse rows."""
        graph, head = self.graph, head_of(design)
        rows = min(design.settings.batch_size, graph.train_rows) + graph.val_rows
        numbers = head.training_numbers(input_of(design), self.shape, 0, 0)
        numbers += 4 * rows * sum(head.widths(self.shape))
        training = _NOISY_COPIES * self._features + 4 * numbers
        building = _BUILDING_BYTES * (graph.edges + graph.nodes)
        return self._held + max(building, training, self.inference(design), self._sweep)

    def on_gpu(self, design: Design, depth: int) -> int:
        """The part of `trial` that must lie on a GPU. Examples can stay on the host."""
        widest = max(head_of(design).widths(self.shape))
        block = 4 * min(self.graph.nodes, GPU_BLOCK_ROWS) * 3 * widest
        stages = (
            self._propagation(design),
            self.training(design) + self._consistency(design),
            self.inference(design) + block,
            self._sweep,
        )
        return _GPU_LIBRARY_BYTES + self._held + self.blocks(design) + max(stages)

    def blocks(self, design: Design) -> int:
        widths = (self.shape.blocks[block].width for block in design.architecture.blocks)
        return 4 * self.graph.nodes * sum(widths)

    def examples(self, design: Design) -> int:
        rows = self.graph.train_rows + self.graph.val_rows
        return 4 * rows * _trained(design).row_width(self.shape)

    def training(self, design: Design) -> int:
        """Beside the examples."""
        rows = self.graph.train_rows, self.graph.val_rows
        numbers = head_of(design).training_numbers(_trained(design), self.shape, *rows)
        return 4 * (numbers + self._widening(design))

    def inference(self, design: Design) -> int:
        shape = self.shape
        input, width = input_of(design), head_of(design).widths(shape)[0]
        if width:
            columns = max(width + shape.soft_width, input.held_columns(shape, width))
        else:  # The whole input, and the sources of the slice that is being made.
            sources = max(len(part.keys()) for part in input.parts) + 8
            columns = input.width(shape) + max(shape.soft_width, sources * shape.sliced_features)
        if design.architecture.reads_labels:
            columns += CORRECTION_COPIES * (shape.outputs + 1)
        return 4 * shape.nodes * columns

    @property
    def _features(self) -> int:
        graph, stored = self.graph, self.graph.stored_features
        return 4 * graph.nodes * graph.features if stored is None else ENTRY_BYTES * stored

    @property
    def _held(self) -> int:
        """Through every stage."""
        return self._features + self.operator + NODE_BYTES * self.graph.nodes

    @property
    def _sweep(self) -> int:
        return 4 * self.graph.nodes * _SWEEP_COPIES * self.shape.soft_width

    def _propagation(self, design: Design) -> int:
        slices = 4 if len(input_of(design).parts) == 1 else 8
        columns = slices * max(self.shape.sliced_features, design.settings.components)
        if design.architecture.label_steps:
            columns = max(columns, NeighbourLabels(MAX_LABEL_STEPS).held_columns(self.shape, 0))
        return 4 * self.graph.nodes * columns

    def _widening(self, design: Design) -> int:
        """The numbers of a basis as it is found, and of the weights that it then gives."""
        if not (components := design.settings.components):
            return 0
        return 5 * self.graph.features * components + 3 * parameter_count(design, self.shape)

    def _consistency(self, design: Design) -> int:
        """Noisy features, the transposed operator, and every node's activations with gradients."""
        if not design.settings.consistency:
            return 0
        widths = head_of(design).widths(self.shape)
        columns = (2 * design.architecture.pre_steps + 4) * widths[0] + 6 * sum(widths)
        return _NOISY_COPIES * self._features + 3 * self.operator + 4 * self.graph.nodes * columns
