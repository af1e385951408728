"""Searching and training from Python."""

from collections.abc import Mapping
from itertools import starmap
from pathlib import Path
from typing import Any, Unpack

from pydantic import BaseModel, Field

from pasca.deliver.threshold_choice import ThresholdChoice
from pasca.graph.graph import Graph
from pasca.importing.given import given_graph
from pasca.jobs.search.spec import SearchSpec
from pasca.jobs.train.spec import TrainSpec
from pasca.keywords import (
    FILES,
    JOB_TABLES,
    GraphKeywords,
    Options,
    PlacementKeywords,
    SearchKeywords,
    StrPath,
    TrainKeywords,
    lists_keywords,
)
from pasca.local.documents import read_space
from pasca.local.placement import PLACEMENT, take_placement
from pasca.local.results import export_model
from pasca.local.run import finish_job
from pasca.local.training import Training
from pasca.notebooks import as_html
from pasca.sgap.records import ModelRecord, Outcome, SearchOutcome, TrainOutcome
from pasca.targets.metrics import TITLES
from pasca.validation import checked


class _SearchKeywords(SearchKeywords, GraphKeywords, PlacementKeywords):
    pass


class _TrainKeywords(TrainKeywords, GraphKeywords, PlacementKeywords):
    pass


class _Finished(BaseModel):
    run: Path = Field(description="The folder of the run.")
    job_id: str

    def export(
        self,
        path: StrPath,
        *,
        model: str | None = None,
        max_latency_ms: float | None = None,
        threshold: float | None = None,
        min_precision: float | None = None,
        min_recall: float | None = None,
    ) -> Path:
        """Write the best model as a bundle: or the one of this id, or the best within a latency.

        The positive class is predicted from `threshold` up, or from the one that gives
        `min_precision` or `min_recall` on validation.
        """
        asked = {"threshold": threshold, "min_precision": min_precision, "min_recall": min_recall}
        choice = checked(ThresholdChoice, asked)
        export_model(self.run, Path(path), model, max_latency_ms, self.job_id, choice)
        return Path(path)

    def __str__(self) -> str:
        return repr(self)


def _as_html(outcome: Outcome, tables: Mapping[str, Mapping[str, ModelRecord]]) -> str:
    def row(name: str, model: ModelRecord) -> dict[str, Any]:
        scores = {"validation": model.val_score, "test": model.test_score}
        if again := model.retrained:
            scores |= {
                "validation, fresh seeds": again.val_score,
                "test, fresh seeds": again.test_score,
            }
        return {
            "model": name,
            **scores,
            "ms for all nodes": model.latency_ms,
            "architecture": model.description,
        }

    best = f"The best model by {TITLES[outcome.metric]} is {outcome.best.id}."
    rows = {title: starmap(row, models.items()) for title, models in tables.items()}
    return as_html([best, *(outcome.assessment.warnings if outcome.assessment else ())], rows)


class SearchResult(_Finished, SearchOutcome):
    """A finished search. It and its models have the fields of their documents, as attributes."""

    def __repr__(self) -> str:
        return (
            f"SearchResult(trials={self.trials}, front={len(self.front)} models, "
            f"best={self.best.id}, val_score={self.best.val_score:.3f})"
        )

    def _repr_html_(self) -> str:
        front, finalists = ({m.id: m for m in each} for each in (self.front, self.finalists))
        return _as_html(
            self, {"The front": front, "Finalists": finalists, "Baselines": self.baselines}
        )


class TrainResult(_Finished, TrainOutcome):
    """A finished training. Its scores are means over its seeds, and `best` is the best seed's."""

    def __repr__(self) -> str:
        return (
            f"TrainResult(seeds={self.seeds}, best={self.best.id}, val_score={self.val_score:.3f})"
        )

    def _repr_html_(self) -> str:
        return _as_html(self, {"The best seed": {self.best.id: self.best}})


@lists_keywords(Options(SearchSpec, "Search"), FILES, JOB_TABLES, PLACEMENT)
def search(
    graph: Graph | StrPath | None = None, **keywords: Unpack[_SearchKeywords]
) -> SearchResult:
    """Find the best trade-offs between a graph's score and inference time.

    `graph` is a Graph, a folder of tables or a public data set. `space` may also be a dict.
    Raises InputError before anything starts, and JobFailedError if no model comes of it.
    """
    options: dict[str, Any] = dict(keywords)
    placement, tables = take_placement(options), FILES.take(options) | JOB_TABLES.take(options)
    spec = checked(SearchSpec, options | {"space": read_space(options.get("space") or "default")})
    graph = given_graph(graph, tables, {"seed": spec.seed})
    job, run = finish_job("search", spec, graph, placement)
    return SearchResult(run=run, job_id=job.id, **job.result or {})


@lists_keywords(Options(TrainSpec, "Training"), FILES, JOB_TABLES, PLACEMENT)
def train(
    graph: Graph | StrPath | None = None,
    *,
    from_: StrPath | None = None,
    **keywords: Unpack[_TrainKeywords],
) -> TrainResult:
    """Train one architecture, as in `train(graph, arch="pasca-v2")`.

    `graph` is a Graph, a folder of tables or a public data set. `arch` may also be a dict, or a
    model of a search's result. In its place, `from_` names an exported model to refit, whose
    options are then the defaults. Raises InputError before anything starts, and JobFailedError
    if no model comes of it.
    """
    options: dict[str, Any] = dict(keywords)
    placement, tables = take_placement(options), FILES.take(options) | JOB_TABLES.take(options)
    training = Training.given(options, from_)
    loaded = given_graph(graph, tables, training.table_options)
    job, run = finish_job("train", training.spec_for(lambda: loaded), loaded, placement)
    return TrainResult(run=run, job_id=job.id, **job.result or {})
