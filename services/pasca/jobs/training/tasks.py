"""The specs and results of training tasks. They are stored in the ledger."""

from pydantic import BaseModel, Field

from pasca.graph.arrays import Visibility
from pasca.parallel.staleness import Staleness
from pasca.sgap.aggregators import OperatorName
from pasca.sgap.architecture import Design, GraphAggregator, Post
from pasca.sgap.records import Member, Traffic
from pasca.targets.metrics import Metric


class Tiling(BaseModel):
    """What a job cuts its tiles for. It never changes within a job."""

    memory: int
    workers: int


class GraphTask(BaseModel):
    dataset: str
    # None where a worker holds the whole graph.
    sharding: Tiling | None = None


class MeasureTask(GraphTask):
    """Count the entries of these aggregators' operators."""

    aggregators: list[GraphAggregator]


class MeasureResult(BaseModel):
    entries: dict[OperatorName, int]
    traffic: Traffic | None = None


class PropagateTask(GraphTask):
    """Help to propagate the features that `design` trains on."""

    design: Design
    inductive: bool

    @property
    def visibility(self) -> Visibility:
        return Visibility(held_out=not self.inductive)


class TrainTask(PropagateTask):
    """Train `design` once, and score it under each post-processing of `posts`."""

    posts: list[Post]
    seed: int
    metric: Metric
    positive: int | None
    # Hops are computed to the job's greatest depth at once, since only some rows of each are kept.
    depth: int
    keep_weights: bool
    # Tasks that were stored without it have checkpoints of uncentred weights.
    may_centre: bool = False
    # Whether a network without hops learns from sparse rows, which draws other dropout masks.
    keeps_sparse: bool = Field(False, exclude_if=lambda given: not given)
    rival_score: float | None = Field(None, exclude_if=lambda given: given is None)


class PostScore(BaseModel):
    val_score: float
    test_score: float | None
    latency_ms: float
    cost: int
    threshold: float | None
    thresholds: tuple[float, ...] | None = Field(None, exclude_if=lambda given: given is None)


class TrainResult(BaseModel):
    scores: list[PostScore]  # In the order of `posts`.
    parameters: int
    train_time: float
    curve: list[dict[str, float]]
    staleness: Staleness | None = None
    settled: dict[str, int] = Field({}, exclude_if=lambda given: not given)
    traffic: Traffic | None = None


class TimeTask(GraphTask):
    """Time each design's whole inference. The result maps the same names to milliseconds."""

    designs: dict[str, Design]
    blends: dict[str, list[Design]] = Field({}, exclude_if=lambda given: not given)


class CompareTask(GraphTask):
    """Look closer at trained models, and propose a blend of them. The result is a `Comparison`."""

    # By id, which names the task that left the weights.
    candidates: dict[str, Design]
    metric: Metric
    most_members: int


class BlendTask(GraphTask):
    """Score a blend, whose members have the weights that their ids name."""

    members: list[Member]
    metric: Metric
    positive: int | None
    keep_weights: bool


class BlendResult(BaseModel):
    members: tuple[Member, ...]  # With their sharpness.
    val_score: float
    test_score: float | None
    threshold: float | None
    thresholds: tuple[float, ...] | None
    traffic: Traffic | None = None
