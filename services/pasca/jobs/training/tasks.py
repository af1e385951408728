"""The specs and results of training tasks. They are stored in the ledger."""

from pydantic import BaseModel

from pasca.sgap.architecture import Design, GraphAggregator, Post
from pasca.sgap.metrics import Metric


class MeasureTask(BaseModel):
    """Find the graph's `Shape` under these aggregators."""

    dataset: str
    aggregators: list[GraphAggregator]


class TrainTask(BaseModel):
    """Train `design` once, and score it under each post-processing of `posts`."""

    dataset: str
    design: Design
    posts: list[Post]
    seed: int
    metric: Metric
    positive: int | None
    inductive: bool
    # Hops are computed to the job's greatest depth at once, since only some rows of each are kept.
    depth: int
    keep_weights: bool


class PostScore(BaseModel):
    val_score: float
    test_score: float | None
    latency_ms: float
    cost: int
    threshold: float | None


class TrainResult(BaseModel):
    scores: list[PostScore]  # In the order of `posts`.
    parameters: int
    train_time: float
    curve: list[dict[str, float]]


class TimeTask(BaseModel):
    """Time each design's whole inference. The result maps the same names to milliseconds."""

    dataset: str
    designs: dict[str, Design]
