"""What inference costs in multiply-adds, and so which exact order is the cheapest.

The count covers every matrix product, the pooling of hops and the rows' norms. It leaves out the
single passes that scale, add a bias or activate.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from pasca.sgap.aggregators import HOPS, OperatorName
from pasca.sgap.architecture import Architecture, Design, GraphAggregator

# A sparse multiply-add waits on memory, and takes about as long as this many dense ones.
_SPARSE_SLOWDOWN = 8


@dataclass(frozen=True)
class Shape:
    """The sizes of a graph that inference depends on."""

    nodes: int
    features: int
    classes: int
    stored_features: int | None  # Non-zeros, where features are kept sparse.
    entries: Mapping[OperatorName, int]


class _Work(NamedTuple):
    dense: int
    sparse: int

    @property
    def effort(self) -> int:
        return self.dense + _SPARSE_SLOWDOWN * self.sparse


def layer_widths(design: Design, features: int, classes: int) -> list[int]:
    architecture = design.architecture
    blocks = architecture.pre_steps + 1 if architecture.message_aggregator == "concat" else 1
    hidden = [design.settings.hidden_size] * (architecture.transform_steps - 1)
    return [blocks * features, *hidden, classes]


def parameter_count(design: Design, features: int, classes: int) -> int:
    gate = features if design.architecture.message_aggregator == "adaptive" else 0
    widths = layer_widths(design, features, classes)
    return gate + sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))


def projects_first(architecture: Architecture, width: int, shape: Shape) -> bool:
    """Whether P (X W) is less work than (P X) W, for a first layer of `width` outputs."""
    if architecture.message_aggregator == "max":  # The one aggregator that is not linear.
        return False
    projecting, propagating = (_first_layer(architecture, width, shape, p) for p in (True, False))
    return projecting.effort <= propagating.effort or not architecture.pre_steps


def forward_cost(design: Design, shape: Shape) -> int:
    """Multiply-adds from raw features to every node's logits, in the order that inference uses."""
    architecture = design.architecture
    _, *widths = layer_widths(design, shape.features, shape.classes)
    first = _first_layer(
        architecture, widths[0], shape, projects_first(architecture, widths[0], shape)
    )
    row_norms = _projection(1, shape) if design.settings.feature_scaling == "row" else ()
    return sum(first) + sum(row_norms) + _later_layers(widths, shape)


def noisy_pass_effort(design: Design, shape: Shape) -> int:
    """What a step of consistency training passes forward, as so many dense multiply-adds."""
    _, *widths = layer_widths(design, shape.features, shape.classes)
    first = _first_layer(design.architecture, widths[0], shape, projecting=True)
    return first.effort + _later_layers(widths, shape)


def post_cost(aggregator: GraphAggregator, steps: int, shape: Shape) -> int:
    return _hop_entries(aggregator, steps, shape) * shape.classes


def _later_layers(widths: list[int], shape: Shape) -> int:
    return shape.nodes * sum(inputs * outputs for inputs, outputs in pairwise(widths))


def _hop_entries(aggregator: GraphAggregator, steps: int, shape: Shape) -> int:
    hop = HOPS[aggregator]
    return steps and steps * (shape.entries[hop.operator] + shape.nodes * bool(hop.restart))


def _projection(width: int, shape: Shape) -> _Work:
    if shape.stored_features is None:
        return _Work(shape.nodes * shape.features * width, 0)
    return _Work(0, shape.stored_features * width)


def _first_layer(architecture: Architecture, width: int, shape: Shape, projecting: bool) -> _Work:
    steps, message = architecture.pre_steps, architecture.message_aggregator
    hop = HOPS[architecture.pre_aggregator]
    blocks = steps + 1 if message == "concat" else 1
    gates = int(message == "adaptive")
    dense, sparse = _projection(gates + (blocks * width if projecting else 0), shape)

    column = _hop_entries(architecture.pre_aggregator, steps, shape)
    sparse += gates * column
    if message in ("mean", "weighted") or (message == "concat" and projecting):
        # Horner's rule adds one term a step, and any restart is folded into that term.
        column = steps * (shape.entries[hop.operator] + shape.nodes)
    elif message in ("max", "adaptive"):
        column += (steps + gates) * shape.nodes
    sparse += column * (width if projecting else shape.features)

    if not projecting:
        dense += shape.nodes * blocks * shape.features * width
    elif message == "concat" and hop.restart:  # Folding it in mixes the weight's blocks.
        dense += blocks * blocks * shape.features * width
    return _Work(dense, sparse)
