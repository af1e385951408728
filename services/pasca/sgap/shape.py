"""The sizes of a graph that inference depends on, and the work that follows from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from pasca.graph.arrays import Outline
from pasca.graph.blocks import Block, BlockSize
from pasca.sgap.aggregators import HOPS, OperatorName
from pasca.sgap.architecture import GraphAggregator

# A sparse multiply-add waits on memory, and takes about as long as this many dense ones.
SPARSE_SLOWDOWN = 8
# The most columns in a slice of the features.
SLICE_COLUMNS = 112
# Rows that pass through a head together on a GPU.
GPU_BLOCK_ROWS = 262_144


class Work(NamedTuple):
    """Multiply-adds."""

    dense: int
    sparse: int

    @property
    def effort(self) -> int:
        return self.dense + SPARSE_SLOWDOWN * self.sparse


@dataclass(frozen=True)
class Shape:
    nodes: int
    features: int
    stored_features: int | None  # Non-zeros, where features are kept sparse.
    outputs: int
    soft_width: int  # The columns that smoothing propagates.
    entries: Mapping[OperatorName, int]
    blocks: Mapping[Block, BlockSize] = field(default_factory=dict)

    @classmethod
    def of(cls, graph: Outline, entries: Mapping[OperatorName, int]) -> Self:
        widths = graph.target.outputs, graph.target.soft_width
        return cls(
            graph.nodes, graph.features, graph.stored_features, *widths, entries, graph.blocks
        )

    @property
    def sliced_features(self) -> int:
        return min(self.features, SLICE_COLUMNS)

    def projection(self, width: int) -> Work:
        """The features times a weight of this many columns."""
        if self.stored_features is None:
            return Work(self.nodes * self.features * width, 0)
        return Work(0, self.stored_features * width)

    def hop_entries(self, aggregator: GraphAggregator, steps: int) -> int:
        """The sparse multiply-adds that take one column through these hops."""
        hop = HOPS[aggregator]
        return steps and steps * (self.entries[hop.operator] + self.nodes * bool(hop.restart))
