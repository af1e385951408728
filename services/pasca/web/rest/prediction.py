"""Scoring nodes for requests, off the event loop and within a budget of memory."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary, ref

import anyio
import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from anyio.to_thread import run_sync
from cachetools import LRUCache, cached
from pydantic import BaseModel, Field
from rich.filesize import decimal

import pasca_runtime
from pasca.columns.matrix import bytes_of
from pasca.deliver.budget import bytes_to_score_whole
from pasca.deliver.bundle import Manifest
from pasca.deliver.learned_from import parts_of
from pasca.deliver.model import Model, prediction_parts
from pasca.deliver.snapshot.writing import write_snapshot
from pasca.errors import UnavailableError
from pasca.graph.graph import Graph
from pasca.importing.as_of import as_of
from pasca.model_id import ModelId
from pasca.phrases import some
from pasca.scratch import scratch_folder
from pasca.server.service import Service
from pasca.tables.findings import Findings
from pasca.tiles.inference import least_to_score
from pasca.tiles.scratch import is_mapped
from pasca.web.rest.dependencies import Page, PageRequest
from pasca.web.rest.new_nodes import places_in, with_rows
from pasca_runtime.errors import FieldError
from pasca_runtime.outputs import Outputs
from pasca_runtime.question import Question, page_rows, unknown_ids
from pasca_runtime.scorer import Scorer

_AT_ONCE = 2
# What following paths holds for a row of a linked table: a few legs, and the sorting of one.
_PATH_ROW_BYTES = 128
_CACHE_SHARE = 1 / 8
# Scores from tiles are mapped files, of which the cache has room for this many.
_CACHED_FILES = 4
_CACHED_DOUBTS = 64
_CACHED_SNAPSHOTS = 4
# Tiles take long, and leave the rest of the budget to other requests meanwhile.
_TILES_SHARE = 3 / 4

Answer = TypeVar("Answer")
# Its parts, and any doubts about its rows.
_Table = tuple[Iterator[pa.Table], list[str]]


def _is_none(value: object) -> bool:
    return value is None


class Prediction(BaseModel):
    id: str
    prediction: str | float = Field(description="A class, a number, or classes joined by `|`.")
    confidence: float | None = Field(
        None, description="The probability of a single predicted class.", exclude_if=_is_none
    )
    probabilities: dict[str, float] | None = Field(
        None, description="By class. Regression has none.", exclude_if=_is_none
    )
    positive: str | None = Field(
        None, description="The class that has a `threshold`.", exclude_if=_is_none
    )
    threshold: float | None = Field(
        None, description="It is predicted from this probability up.", exclude_if=_is_none
    )
    thresholds: dict[str, float] | None = Field(
        None, description="The same by class, where a node may have several.", exclude_if=_is_none
    )


class Predictions(Page[Prediction]):
    warnings: list[str] = Field(description="Doubts about the rows, such as an unseen category.")


@dataclass(frozen=True)
class _Scores:
    """outputs: [nodes, the target's outputs]."""

    outputs: np.ndarray
    warnings: list[str]
    manifest: Manifest
    learned_from: np.ndarray | None


class Need(NamedTuple):
    """Upper estimates of the bytes that a question holds at once, beside the stored graph."""

    total: int
    # The model's budget.
    scoring: int


def memory_needed(manifest: Manifest, graph: Graph, question: Question, budget: int) -> Need:
    """Scoring takes tiles where it would not fit in `budget` whole."""
    nodes, width = len(graph.ids) + len(question.nodes), manifest.encoding.width
    edges = graph.adjacency.nnz + 2 * len(question.edges)
    features = bytes_of(graph.features) if sp.issparse(graph.features) else 4 * nodes * width
    # The graph with the question's rows, and in the model's encoding.
    copies = 32 * len(question.nodes) * (len(manifest.encoding.columns) + width)
    copies += 2 * features * bool(question.nodes or graph.encoding != manifest.encoding)
    copies += 32 * (edges + nodes) * bool(question.nodes or question.edges)
    if manifest.paths and graph.linked:
        copies += _PATH_ROW_BYTES * sum(table.size for table in graph.linked.tables.values())
    if (whole := copies + bytes_to_score_whole(manifest, nodes, edges, features)) <= budget:
        return Need(whole, budget)
    in_tiles = max(least_to_score(nodes), int(_TILES_SHARE * (budget - copies)))
    return Need(copies + in_tiles, in_tiles)


class Predictor:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._threads = anyio.CapacityLimiter(_AT_ONCE)
        self._reserved = 0
        # Any node's scores take a pass over the whole graph, which later pages need not repeat.
        self._cache: LRUCache[tuple[str, str, str, str | None], _Scores] = LRUCache(
            service.limits.predict_memory * _CACHE_SHARE, self._charge
        )
        # Each stored graph with times, as of the time that was last asked for.
        self._dated: WeakKeyDictionary[Graph, tuple[str | None, Graph]] = WeakKeyDictionary()
        self._scorers: LRUCache[tuple[str, str, str, str | None], Scorer] = LRUCache(
            _CACHED_SNAPSHOTS
        )
        self._making_scorer = anyio.Lock()

    async def answer(self, model_id: str, question: Question, paging: PageRequest) -> Predictions:
        if question.snapshot:
            scorer = await self._scorer(model_id, question)
            return await run_sync(_page_of_snapshot, scorer, question, paging)
        return await self._use(model_id, question, partial(_page, question=question, paging=paging))

    async def table(
        self, model_id: str, dataset: str | None, at: str | None, with_split: bool
    ) -> _Table:
        """Every stored node's row of `pasca predict`."""
        question = Question(dataset=dataset, at=at)
        return await self._use(model_id, question, partial(_table, with_split=with_split))

    async def work_on(
        self,
        model_id: str,
        question: Question,
        work: Callable[[Model, Graph], Answer],
        has_labels: bool = False,
    ) -> Answer:
        """Any work with a model and a stored graph, which keeps every label if it `has_labels`."""
        manifest, weights, dataset, graph = await run_sync(self._open, model_id, question)
        if has_labels:
            graph = self._service.home.datasets.graph(dataset)
        need = memory_needed(manifest, graph, question, self._service.limits.predict_memory)

        def run() -> Answer:
            return work(
                Model(manifest, weights, memory=need.scoring), _encoded(manifest, graph, Findings())
            )

        with self._reserving(need.total):
            return await run_sync(run, limiter=self._threads)

    async def _scorer(self, model_id: str, question: Question) -> Scorer:
        """The first question makes the snapshot. New rows are dated against the latest time."""
        has_rows = bool(question.nodes or question.edges)
        stored = Question(dataset=question.dataset, at=None if has_rows else question.at)
        manifest, _, dataset, _ = await run_sync(self._open, model_id, stored)
        key = (model_id, manifest.weights_sha256, dataset, stored.at)
        if (scorer := self._scorers.get(key)) is None:
            async with self._making_scorer:
                scorer = self._scorers.get(key) or await self.work_on(model_id, stored, _scorer_of)
                self._scorers[key] = scorer
        return scorer

    async def _use(
        self, model_id: str, question: Question, use: Callable[[Graph, _Scores], Answer]
    ) -> Answer:
        manifest, weights, dataset, graph = await run_sync(self._open, model_id, question)
        key = (model_id, manifest.weights_sha256, dataset, question.at)
        is_stored = not question.nodes and not question.edges
        if is_stored and (scores := self._cache.get(key)):
            return await run_sync(use, graph, scores)
        # A request reserves before it waits for a thread, so the budget bounds the queue too.
        need = memory_needed(manifest, graph, question, self._service.limits.predict_memory)
        with self._reserving(need.total):
            graph, scores = await run_sync(
                _score, manifest, weights, graph, question, need.scoring, limiter=self._threads
            )
            answer = await run_sync(use, graph, scores)
        if is_stored and self._charge(scores) <= self._cache.maxsize:
            self._cache[key] = scores
        return answer

    def _charge(self, scores: _Scores) -> float:
        size = scores.outputs.nbytes
        return min(size, self._cache.maxsize / _CACHED_FILES) if is_mapped(scores.outputs) else size

    def _open(self, model_id: str, question: Question) -> tuple[Manifest, bytes, str, Graph]:
        manifest, weights = self._service.bundle(model_id)
        dataset = question.dataset
        if dataset is None:
            dataset = self._service.job(ModelId.parse(model_id).job).spec["dataset"]
        if (kind := self._service.dataset(dataset).kind) != "graph":
            raise FieldError(["dataset"], f"should be of the kind graph, not {kind}")
        graph = self._as_of(self._service.home.datasets.graph(dataset), question.at)
        return manifest, weights, dataset, graph

    def _as_of(self, stored: Graph, at: str | None) -> Graph:
        if (kept := self._dated.get(stored)) and kept[0] == at:
            return kept[1]
        if (graph := as_of(stored, at)) is not stored:
            self._dated[stored] = at, graph
        return graph

    @contextmanager
    def _reserving(self, needed: int) -> Iterator[None]:
        """Runs on the event loop alone, as the cache does, so neither needs a lock."""
        budget = self._service.limits.predict_memory
        if self._reserved + needed > budget:
            advice = "try again shortly" if needed <= budget else "use the model's bundle instead"
            raise UnavailableError(
                f"This prediction needs about {decimal(needed)} of memory, and the server has "
                f"{decimal(budget - self._reserved)} left for predictions: {advice}."
            )
        self._reserved += needed
        try:
            yield
        finally:
            self._reserved -= needed


def _score(
    manifest: Manifest, weights: bytes, graph: Graph, question: Question, memory: int
) -> tuple[Graph, _Scores]:
    findings, stored = Findings(), graph
    if unapplied := set(manifest.options.keep_edges) - set(graph.options.keep_edges):
        findings.warn(
            f"The model was trained on the edges that meet {some(sorted(unapplied))}, and this "
            "data set was imported without that `keep_edges`."
        )
        graph = replace(
            graph,
            options=graph.options.model_copy(update={"keep_edges": manifest.options.keep_edges}),
        )
    graph, model = _encoded(manifest, graph, findings), Model(manifest, weights, memory=memory)
    for doubt in _doubts(model, graph, stored):
        findings.warn(doubt)
    if question.nodes or question.edges:
        if manifest.paths:
            raise FieldError(
                ["nodes" if question.nodes else "edges"],
                "cannot be added exactly for a model that reads paths: pass `snapshot`, or upload "
                "the tables with the new rows and name them as `dataset`",
            )
        graph = with_rows(graph, question, findings, model)
    return graph, _Scores(model.outputs(graph), findings.sentences(), manifest, model.learned_from)


# They read every cell of the stored graph, which no question changes.
@cached(
    LRUCache(_CACHED_DOUBTS),
    lambda model, graph, stored: (model.manifest.weights_sha256, ref(stored)),
    threading.Lock(),
)
def _doubts(model: Model, graph: Graph, stored: Graph) -> list[str]:
    return model.doubts(graph)


def _encoded(manifest: Manifest, graph: Graph, findings: Findings) -> Graph:
    if graph.encoding == manifest.encoding:
        return graph
    features = manifest.encoding.encode(graph.columns, len(graph.ids), graph.options, findings)
    return replace(graph, features=features, encoding=manifest.encoding)


def _scorer_of(model: Model, graph: Graph) -> Scorer:
    """Its files are gone at once, and their room when the last array is let go."""
    with scratch_folder() as folder:
        write_snapshot(model, graph, folder)
        return pasca_runtime.load(folder, verify=False)


def _rows_of(paging: PageRequest, outputs: Outputs) -> slice:
    return page_rows(paging.number, paging.limit, len(outputs.classes))


def _page(graph: Graph, scores: _Scores, question: Question, paging: PageRequest) -> Predictions:
    wanted = graph.file_order if question.ids is None else _places(question.ids, graph)
    page = _rows_of(paging, outputs := scores.manifest.outputs)
    items = outputs.items(graph.ids.take(wanted[page]).to_pylist(), scores.outputs[wanted[page]])
    following = str(page.stop) if page.stop < len(wanted) else None
    return Predictions(items=items, next=following, warnings=scores.warnings)


def _page_of_snapshot(scorer: Scorer, question: Question, paging: PageRequest) -> Predictions:
    page = _rows_of(paging, outputs := scorer.snapshot.plan.outputs)
    if not (question.nodes or question.edges):
        question = question.model_copy(update={"at": None})  # The snapshot is of that time.
    ids, rows, total, warnings = scorer.answer(question, page)
    following = str(page.stop) if page.stop < total else None
    return Predictions(items=outputs.items(ids, rows), next=following, warnings=warnings)


def _table(graph: Graph, scores: _Scores, with_split: bool) -> _Table:
    more = {"split": parts_of(graph, scores.learned_from)} if with_split else {}
    return prediction_parts(scores.manifest, graph, scores.outputs, more), scores.warnings


def _places(ids: list[str], graph: Graph) -> np.ndarray:
    places = places_in(graph, pa.array(ids, graph.ids.type))
    if unknown := [node for node, place in zip(ids, places, strict=True) if place < 0]:
        raise unknown_ids(some(unknown))
    return places
