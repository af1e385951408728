"""How well and how fast a snapshot answers, found by taking nodes out and sending them back."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from pasca.columns.encoding import take_cells
from pasca.deliver.model import Model
from pasca.deliver.reference import degrees_of
from pasca.deliver.scene import around
from pasca.deliver.snapshot.making import make_snapshot
from pasca.deliver.snapshot.requests import Requests
from pasca.errors import InputError
from pasca.graph.graph import TRAIN, Graph
from pasca.importing.as_of import as_of
from pasca.relations.follow import moments_of
from pasca.scratch import scratch_folder
from pasca_runtime.plan import Agreement
from pasca_runtime.question import Question
from pasca_runtime.scorer import Scorer

_NODES, _MOST_ROUNDS, _MOST_SECONDS = 1000, 25, 20
# Nodes that are out together miss each other's distant influence, so few go at a time.
_SHARE = 0.02
_MOST_EDGES = 20_000
_TIMED_NODES, _TIMED_EDGES = 9, 10
# A new node's time does not grow with the graph, so a job takes it on this much of one.
_SAMPLE_NODES, _SAMPLE_ENTRIES, _MOST_LINKED_ROWS = 400, 100_000, 300_000


def check(
    model: Model, graph: Graph, whole: np.ndarray, scratch: Path | None = None
) -> tuple[Agreement | None, float | None]:
    """The agreement with `whole`, every node's outputs, and a new node's milliseconds."""
    left, started = _candidates(model, graph), time.monotonic()
    degrees = np.sum([np.zeros(len(graph.ids)), *degrees_of(graph).values()], axis=0)
    left = left[degrees[left] <= _MOST_EDGES]
    size = min(_NODES, max(1, int(_SHARE * len(graph.ids))))
    nodes, answers, milliseconds = np.zeros(0, int), [], None
    for _ in range(_MOST_ROUNDS):
        count = int((degrees[left[:size]].cumsum() <= _MOST_EDGES).sum())
        if not count or len(nodes) >= _NODES or time.monotonic() - started > _MOST_SECONDS:
            break
        taken, left = left[:count], left[count:]
        with _taken_out(model, graph, taken, scratch) as (scorer, requests):
            edges = [row for row, _ in requests.edges]
            question = Question(nodes=requests.nodes, edges=edges, unknown_nodes="drop")
            answers.append(scorer.answer(question).outputs)
            milliseconds = milliseconds or _timed(scorer, requests)
        nodes = np.concatenate([nodes, taken])
    if not answers:
        return None, None
    return _agreement(model, np.concatenate(answers), whole[nodes]), milliseconds


def time_new_node(model: Model, graph: Graph) -> float | None:
    """In milliseconds. None for linked tables that are too large to follow for this alone."""
    if linked := graph.linked:
        if sum(table.size for table in linked.tables.values()) > _MOST_LINKED_ROWS:
            return None
    else:
        graph = _sample(graph)
    if graph.has_text and graph.options.text_encoder:  # Its encoder would take far longer.
        return None
    with suppress(InputError):
        graph = as_of(graph)
        model.require_whole(graph, "Timing")
        if len(nodes := _candidates(model, graph)[:_TIMED_NODES]):
            with _taken_out(model, graph, nodes) as taken:
                return _timed(*taken)
    return None


def _candidates(model: Model, graph: Graph) -> np.ndarray:
    """The nodes that could have come new, shuffled: none has a known label, or a node's link."""
    can_be_new = np.ones(len(graph.ids), bool)
    if model.manifest.record.reads_labels:
        can_be_new[graph.rows(TRAIN)] = False
    if linked := graph.linked:
        rows, times = moments_of(graph)
        can_be_new &= times == times.max()
        for link in linked.tables[linked.target].links.values():
            if link.table == linked.target:
                can_be_new &= ~np.isin(rows, link.rows)
    return np.random.default_rng(0).permutation(np.flatnonzero(can_be_new))


@contextmanager
def _taken_out(
    model: Model, graph: Graph, nodes: np.ndarray, scratch: Path | None = None
) -> Iterator[tuple[Scorer, Requests]]:
    with scratch_folder(scratch) as folder:
        snapshot = make_snapshot(model, graph, folder, np.isin(np.arange(len(graph.ids)), nodes))
        yield Scorer(snapshot), Requests(model.manifest, graph, snapshot.plan, nodes)


def _timed(scorer: Scorer, requests: Requests) -> float:
    """The median over a few nodes, each at its fastest of a few times."""
    seconds = np.empty((min(_TIMED_NODES, len(requests.nodes)), 3))
    for place, turn in np.ndindex(seconds.shape):
        rows, started = requests.alone(place, _TIMED_EDGES), time.perf_counter()
        answer = scorer.answer(Question(**rows, unknown_nodes="drop"))
        scorer.snapshot.plan.outputs.items(answer.ids, answer.outputs)
        seconds[place, turn] = time.perf_counter() - started
    return float(f"{1e3 * np.median(seconds.min(axis=1)):.3g}")


def _agreement(model: Model, found: np.ndarray, whole: np.ndarray) -> Agreement:
    target, decision = model.manifest.predicts, model.manifest.decision
    differences = np.abs(found - whole)
    if model.classes:
        new, old = (target.predicted(each, decision).prediction for each in (found, whole))
        is_same = np.array(new) == np.array(old)
    else:
        is_same = differences[:, 0] <= 0.1
    return Agreement(nodes=len(found), same=is_same.mean(), mean_difference=differences.mean())


def _sample(graph: Graph) -> Graph:
    """A part of a plain graph, around a few of its training nodes."""
    seeds = graph.rows(TRAIN)[:: max(1, len(graph.rows(TRAIN)) // _TIMED_NODES)]
    nodes = around(graph.adjacency, seeds, 3, _SAMPLE_NODES, _SAMPLE_ENTRIES)
    return replace(
        graph,
        ids=graph.ids.take(nodes),
        file_order=np.arange(len(nodes), dtype=np.int32),
        adjacency=graph.adjacency[nodes][:, nodes],
        features=graph.features[nodes],
        labels=graph.labels[nodes],
        split=graph.split[nodes],
        columns={name: take_cells(cells, nodes) for name, cells in graph.columns.items()},
    )
