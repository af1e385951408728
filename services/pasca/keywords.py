"""The keywords of the public functions.

An option is defined once, as a field of a pydantic model. `lists_keywords` shows those fields to
`help()` and to notebooks. An editor runs no code, so the typed dictionaries repeat their names for
it, and a test keeps the two alike.
"""

import inspect
import os
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, TypedDict, TypeVar, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from pasca.tables.options import GraphFiles, ImportOptions, Task
from pasca.triples.options import TriplesOptions

Function = TypeVar("Function", bound=Callable[..., Any])
StrPath = str | os.PathLike[str]
# A name, or a position from 1.
Column = str | int
# Seconds or bytes, or text with a unit, such as "10m" or "4GB".
Duration = float | str
Size = int | str
# A date, or a number in the unit of a graph's times.
Time = str | float | date
# A file like graph.yaml, or its fields. In a dict, a table's `data` may be a frame.
SchemaOrPath = StrPath | Mapping[str, Any]


@dataclass(frozen=True)
class Options:
    """Some of a model's fields, under the heading that help gives them."""

    model: type[BaseModel]
    heading: str
    without: Collection[str] = ()

    def fields(self) -> dict[str, FieldInfo]:
        fields = self.model.model_fields
        return {name: fields[name] for name in fields if name not in self.without}

    def take(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """Remove these options from a function's keywords, and return them."""
        return {name: keywords.pop(name) for name in self.fields() if name in keywords}


FILES = Options(GraphFiles, "Files", without=["graph"])
TABLES = Options(ImportOptions, "Tables")
# A job's own `seed` draws its split.
JOB_TABLES = Options(ImportOptions, "Tables", without=["seed"])
TRIPLES = Options(TriplesOptions, "Tables")


def explained(name: str, field: FieldInfo, with_default: bool = True) -> str:
    """A field's description, with its choices and its default unless it names them itself."""
    text = field.description or ""
    kinds = [field.annotation, *get_args(field.annotation)]
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    if any(f" {choice}" not in f" {text}" or len(choice) == 1 for choice in choices):
        text += f" One of: {', '.join(c if len(c) > 1 else repr(c) for c in choices)}."
    if with_default and type(field.default) in (int, str) and field.default not in (name, ""):
        text += f" Default: {field.default}."
    return text.strip()


def lists_keywords(*groups: Options, defaults: bool = True) -> Callable[[Function], Function]:
    """Put the options that a function takes as `**keywords` in its signature and its docstring.

    Without `defaults` none is shown, for a function that takes them from elsewhere.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        listed = {n: p for n, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
        lines = [inspect.getdoc(function) or ""]
        for group in groups:
            lines += ["", f"{group.heading}:"]
            for name, field in group.fields().items():
                default = field.default if defaults and not field.is_required() else ...
                keyword = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
                listed.setdefault(name, keyword)
                text = explained(name, field, defaults).replace("Repeatable", "One or a list")
                lines += textwrap.wrap(f"    {name}: {text}", 88, subsequent_indent=" " * 8)
        function.__signature__ = signature.replace(parameters=[*listed.values()])  # type: ignore[attr-defined]
        function.__doc__ = "\n".join(lines)
        return function

    return decorate


class FileKeywords(TypedDict, total=False):
    nodes: StrPath | Iterable[StrPath]
    edges: StrPath | Iterable[StrPath]
    labels: StrPath | None
    features: StrPath | None
    schema: SchemaOrPath | None


class TableKeywords(TypedDict, total=False):
    id: Column
    label: Column
    task: Task | None
    split: Column
    ignore: Column | Sequence[Column]
    source: Column
    target: Column
    weight: Column | Sequence[Column]
    directed: bool
    edge_type: Column | None
    edge_columns: Column | Sequence[Column]
    edge_time: Column | None
    column: str | Sequence[str] | Mapping[str, str]
    text_encoder: str | None
    keep_nodes: str | Sequence[str] | Mapping[str, Any]
    keep_edges: str | Sequence[str] | Mapping[str, Any]
    unknown_nodes: str
    split_by: Column | None
    unlabelled_as: str | int | None
    encoding: str
    decimal: str | None
    date_order: str | None
    skip_rows: int
    no_header: str | Sequence[str]
    seed: int


class GraphKeywords(FileKeywords, TableKeywords):
    pass


class TriplesKeywords(TypedDict, total=False):
    columns: str | Sequence[Column] | None
    hold_out: str | Sequence[float] | None
    encoding: str
    skip_rows: int


class PlacementKeywords(TypedDict, total=False):
    out: StrPath | None
    workers: int | None
    worker_memory: Size | None
    store: StrPath | None
    cache_limit: Size
    ray: str | None
    node_address: str | None
    grpc_port: int
    checkpoint_every: Duration
    lease_timeout: Duration
    idle_timeout: Duration


class JobKeywords(TypedDict, total=False):
    seed: int
    device: str
    workers_per_trial: int
    trial_timeout: Duration | None


class LearningKeywords(JobKeywords, total=False):
    metric: str | None
    positive: str | int | None
    inductive: bool
    neighbour_labels: bool
    structural_features: int | None
    max_paths: int
    path: str | Sequence[str]
    seeds: int


class SearchKeywords(LearningKeywords, total=False):
    trials: int | None
    time_limit: Duration | None
    space: StrPath | Mapping[str, Any]
    objectives: str | Sequence[str]
    max_latency_ms: float | None
    strategy: str
    finalists: int
    retrain: str
    blend: int


class TrainKeywords(LearningKeywords, total=False):
    arch: StrPath | Mapping[str, Any] | BaseModel
    settings: Mapping[str, Any]
    members: Sequence[Mapping[str, Any] | BaseModel]
    tune: int


class FastRPKeywords(JobKeywords, total=False):
    dimension: int
    iteration_weights: str | Sequence[float]
    normalization_strength: float
    self_influence: float
    sparsity: float | None
    properties: str | Sequence[str]
    property_dimension: int | None
    raw_powers: bool
    standardize: bool
    csv: bool


class LinkEvaluateKeywords(JobKeywords, total=False):
    checkpoint: StrPath
    inference_graph: StrPath | None
    splits: str | Sequence[str] | None
    relations: str | Sequence[str]
    sample_entities: int | str | Sequence[int] | None


class LinkFittingKeywords(JobKeywords, total=False):
    inference_graph: StrPath | None
    splits: str | Sequence[str] | None
    relations: str | Sequence[str]
    model: str | None
    # A search takes several of each of these five.
    sample_entities: int | str | Sequence[int] | None
    layers: int | str | Sequence[int] | None
    width: int | str | Sequence[int] | None
    message: str | Sequence[str] | None
    aggregation: str | Sequence[str] | None
    dependent: bool | None
    layer_norm: bool | None
    short_cut: bool | None
    epochs: int
    batch_size: int | None
    batches_per_epoch: int | None
    optimizer: str
    learning_rate: float | None
    weight_decay: float | None
    warmup_steps: int
    schedule: str
    validation_sample: int
    negatives: int
    temperature: float
    remove_one_hop: bool


class LinkTrainKeywords(LinkFittingKeywords, total=False):
    checkpoint: StrPath
    more_graphs: Sequence[StrPath]


class LinkSearchKeywords(LinkFittingKeywords, total=False):
    trials: int | None
    time_limit: Duration | None
    strategy: str
    finalists: int
    retrain: str
    seeds: int


class LinkPredictKeywords(JobKeywords, total=False):
    checkpoint: StrPath
    head: str | int | None
    tail: str | int | None
    relation: str | int | None
    candidates: StrPath | None
    top: int
    new_only: bool
    explain: bool
    sample_entities: int | str | Sequence[int] | None


class AnyJobKeywords(
    SearchKeywords,
    TrainKeywords,
    FastRPKeywords,
    LinkEvaluateKeywords,
    LinkTrainKeywords,
    LinkSearchKeywords,
    LinkPredictKeywords,
):
    queries: StrPath | None
