"""A design as its stages, an input and a head, and what they cost together.

A cost counts the multiply-adds of every matrix product, the pooling of hops and the rows' norms. It
leaves out the single passes that scale, add a bias or activate.
"""

from collections.abc import Iterable

from pasca.sgap.aggregators import HOPS, OperatorName
from pasca.sgap.architecture import Design, GraphAggregator, Post
from pasca.sgap.correction import correction_cost
from pasca.sgap.heads.base import CALL_EFFORT, NOISY_PASSES, Head
from pasca.sgap.heads.mlp import MLP
from pasca.sgap.heads.quantiles import OnQuantiles
from pasca.sgap.heads.trees import Trees
from pasca.sgap.inputs.base import Input
from pasca.sgap.inputs.blocks import Ready
from pasca.sgap.inputs.columns import OwnColumns
from pasca.sgap.inputs.hops import PooledHops
from pasca.sgap.inputs.joined import SideBySide
from pasca.sgap.inputs.labels import NeighbourLabels
from pasca.sgap.inputs.neighbourhood import Degree, NeighbourStatistics
from pasca.sgap.inputs.pooling import POOLINGS
from pasca.sgap.inputs.reduced import as_trained
from pasca.sgap.shape import SPARSE_SLOWDOWN, Shape

# Of the sparse products with which a trial scores all its smoothings.
_SMOOTHING_EFFORT = 30 * SPARSE_SLOWDOWN
# Of suggesting a trial, handing it out and reporting it.
_LEAST_EFFORT = 6 * 10**9


def input_of(design: Design) -> Input:
    chosen, scaling = design.architecture, design.settings.feature_scaling
    parts: list[Input] = [OwnColumns(scaling)]
    if chosen.pre_steps:
        pooling = POOLINGS[chosen.message_aggregator]
        parts = [PooledHops(scaling, chosen.pre_aggregator, chosen.pre_steps, pooling)]
    if chosen.statistics != "none":
        parts.append(Degree())
    if chosen.statistics in ("extremes", "moments"):
        parts.append(NeighbourStatistics(scaling, chosen.statistics == "moments"))
    if chosen.label_steps:
        parts.append(NeighbourLabels(chosen.label_steps))
    parts += map(Ready, chosen.blocks)
    return SideBySide(tuple(parts)) if len(parts) > 1 else parts[0]


def head_of(design: Design) -> Head:
    chosen = design.architecture
    if chosen.head == "trees":
        return Trees(chosen.transform_steps, design.settings)
    network = MLP(chosen.transform_steps, design.settings, chosen.head == "residual")
    is_encoded = chosen.input_encoding == "quantile"
    return OnQuantiles(network, input_of(design)) if is_encoded else network


def operators_used(design: Design, posts: Iterable[Post]) -> list[OperatorName]:
    smoothing = [HOPS[aggregator].operator for aggregator, steps in posts if steps]
    if design.architecture.correction:
        smoothing.append("neighbours")
    return sorted({*input_of(design).operators, *smoothing})


def operators_of(designs: Iterable[Design]) -> set[OperatorName]:
    """Those that the designs' inference uses, each with its own smoothing."""
    return {name for each in designs for name in operators_used(each, [each.architecture.post])}


def parameter_count(design: Design, shape: Shape) -> int:
    return head_of(design).parameters(input_of(design), shape)


def forward_cost(design: Design, shape: Shape) -> int:
    """From raw features to every node's logits, in the order that inference uses."""
    input, head = input_of(design), head_of(design)
    width = head.widths(shape)[0]
    first = input.work(shape, width, bool(width) and input.projects_first(shape, width))
    row_norms = shape.projection(design.settings.feature_scaling == "row")
    correction = correction_cost(design.architecture.correction, shape)
    return sum(first) + sum(row_norms) + correction + shape.nodes * head.row_work(shape)


def noisy_pass_effort(design: Design, shape: Shape) -> int:
    """What a step of consistency training passes forward, as so many dense multiply-adds."""
    head = head_of(design)
    first = input_of(design).work(shape, head.widths(shape)[0], projecting=True)
    return first.effort + shape.nodes * head.row_work(shape)


def trial_effort(design: Design, shape: Shape, train_rows: int) -> float:
    """Roughly how long a trial takes, as so many dense multiply-adds. Only ratios matter."""
    settings, head = design.settings, head_of(design)
    epoch = head.epoch_effort(as_trained(input_of(design), settings), shape, train_rows)
    if settings.consistency:
        calls = 60 + 5 * design.architecture.pre_steps + 10 * len(head.widths(shape))
        epoch = NOISY_PASSES * (CALL_EFFORT * calls + 4 * noisy_pass_effort(design, shape))
    # Most trainings stop early, and the sooner the faster they learn.
    epochs = min(settings.epochs, settings.patience * (1 + (0.03 / settings.learning_rate) ** 0.5))
    epochs *= 3 if design.architecture.head == "trees" else 1
    scoring = _SMOOTHING_EFFORT * max(shape.entries.values(), default=0) * shape.soft_width
    return (
        min(epochs, settings.epochs) * epoch
        + 8 * forward_cost(design, shape)
        + scoring
        + _LEAST_EFFORT
    )


def post_cost(aggregator: GraphAggregator, steps: int, shape: Shape) -> int:
    return shape.hop_entries(aggregator, steps) * shape.soft_width
