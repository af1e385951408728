"""Scoring a model on labelled tables, alone or against another."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pasca.deliver.judging import documents as result
from pasca.deliver.judging.calibration import claims, reliability
from pasca.deliver.judging.scored import Scored, bootstrap
from pasca.deliver.learned_from import has_label_times, node_keys, split_of
from pasca.deliver.model import Model
from pasca.deliver.reference import column_values, degrees_of
from pasca.errors import InputError
from pasca.graph.graph import NO_SPLIT, TEST, TRAIN, Graph
from pasca.importing.load import read_graph
from pasca.phrases import counted, score_text, shown, some
from pasca.tables.options import GraphFiles
from pasca.targets.classes import Classes
from pasca.targets.metrics import TITLES, Metric, higher_is_better

_RESAMPLES = 400
# The usual bounds of the population stability index.
_MODERATE, _LARGE = 0.1, 0.25
_DEGREE_GROUPS = 5
_FEW_NODES = 30


class Contestant(NamedTuple):
    """A model, and the tables as it reads them."""

    model: Model
    graph: Graph
    doubts: Sequence[str] = ()


def read_contestant(model: Model, files: GraphFiles, overrides: Mapping[str, Any]) -> Contestant:
    """Tables as the model reads them, but with labels that have times, which predicting skips."""
    graph = model.read(files, {"task": model.manifest.predicts.task, **overrides})
    doubts = graph.report.warnings
    if graph.linked and graph.linked.clock and not graph.target.known(graph.labels).any():
        graph = read_graph(files, graph.options)
    return Contestant(model, graph, doubts)


def evaluate(
    contestant: Contestant, against: Contestant | None = None, include_training: bool = False
) -> result.Evaluation:
    """On the labelled nodes that neither model learned from, unless `include_training`."""
    model, graph, manifest = contestant.model, contestant.graph, contestant.model.manifest
    (nodes, is_unseen), warnings = _labelled(contestant), [*contestant.doubts, *model.doubts(graph)]
    if against:
        others, also_unseen = _labelled(against)
        keys = node_keys(graph, nodes), node_keys(against.graph, others)
        _, own, theirs = np.intersect1d(*keys, return_indices=True)
        if not len(own) or against.model.manifest.predicts.task != manifest.predicts.task:
            raise InputError("The two models do not predict the same labels of the same nodes.")
        nodes, others, is_unseen = nodes[own], others[theirs], is_unseen[own] & also_unseen[theirs]
    kept = is_unseen | include_training
    if not kept.any():
        raise InputError(
            f"{'A' if against else 'The'} model learned from every labelled node here, so none can "
            "test it: give tables with new labels, or pass `include_training`."
        )
    scored = Scored.of(manifest, graph, model.outputs(graph), nodes[kept])
    comparison = None
    if against:
        outputs = against.model.outputs(against.graph)
        rival = Scored.of(against.model.manifest, against.graph, outputs, others[kept])
        comparison = _compared(scored, rival, manifest.metric)
    drift = sorted(_drift(contestant), key=lambda each: -each.index)
    for each in filter(None, (contestant, against)):
        warnings += _doubts_of_labels(each)
    warnings += _doubts(int((kept & ~is_unseen).sum()), len(scored), drift)
    by_class = list(_by_class(scored)) if manifest.classes else []
    if absent := [each.name for each in by_class if not each.nodes]:
        warnings.append(f"No scored node has the class {some(absent)}, so it is not tested.")
    return result.Evaluation(
        model=manifest.record.id,
        metric=manifest.metric,
        nodes=len(scored),
        left_out=int((~kept).sum()),
        is_test=bool(is_unseen[kept].all()),
        metrics={
            name: result.Estimate(
                value=scored.score(name), interval=scored.interval(name, _RESAMPLES)
            )
            for name in dict.fromkeys([manifest.metric, *manifest.predicts.metrics])
        },
        by_class=by_class,
        by_degree=list(_by_degree(scored, graph, nodes[kept])),
        calibration=reliability(*claims(manifest, scored.outputs, scored.truth))
        if by_class
        else None,
        drift=drift,
        against=comparison,
        warnings=list(dict.fromkeys(warnings)),
    )


def _labelled(contestant: Contestant) -> tuple[np.ndarray, np.ndarray]:
    """The labelled nodes, and whether each is new to the model."""
    model, graph, task = contestant.model, contestant.graph, contestant.model.manifest.predicts.task
    if not len(nodes := np.flatnonzero(graph.target.known(graph.labels))):
        raise InputError(
            f"No {task} labels could be read from column {shown(graph.options.label)}: give them "
            "as for training, with `label` or `labels`."
        )
    if graph.target.task != task:
        raise InputError(f"The labels were read for {graph.target.task}: pass `task={task!r}`.")
    if model.classes and len(_unknown_classes(contestant)) == len(graph.classes):
        raise InputError(
            f"No label is one of the model's classes ({some(model.classes)}): they are like "
            f"{some(graph.classes)}."
        )
    is_unseen = np.isin(split_of(graph, nodes, model.learned_from), (TEST, NO_SPLIT))
    if model.manifest.record.reads_labels:  # Those are its inputs.
        is_unseen &= graph.split[nodes] != TRAIN
    return nodes, is_unseen


def _unknown_classes(contestant: Contestant) -> list[str]:
    names = contestant.graph.classes
    places = Classes.places_in(names, contestant.model.classes)
    return [name for name, place in zip(names, places, strict=True) if place < 0]


def _compared(scored: Scored, rival: Scored, metric: Metric) -> result.Comparison:
    def difference(rows: np.ndarray | slice) -> float | None:
        own, other = scored.score(metric, rows), rival.score(metric, rows)
        return None if own is None or other is None else own - other

    if (gap := difference(slice(None))) is None:
        raise InputError(f"These labels define no {TITLES[metric]}, so nothing can be compared.")
    interval = bootstrap(difference, scored.outputs.shape, _RESAMPLES)
    is_clear = interval is not None and not interval[0] <= 0 <= interval[1]
    is_gain = (gap > 0) == higher_is_better(metric)
    verdict = ("better" if is_gain else "worse") if is_clear else "unclear"
    sentence = f"The model is {verdict}" if is_clear else "The model is not clearly better or worse"
    if gap:
        side, why = "higher" if gap > 0 else "lower", "which luck can explain"
        sentence += f": its {TITLES[metric]} is {score_text(abs(gap))} {side} than the other's, "
        sentence += "by more than luck." if is_clear else f"{why}."
    else:
        sentence += f": both have the same {TITLES[metric]}."
    return result.Comparison(
        model=rival.manifest.record.id,
        score=rival.score(metric),
        difference=gap,
        interval=interval,
        verdict=verdict,
        sentence=sentence,
    )


def _by_class(scored: Scored) -> Iterator[result.ClassScores]:
    target = scored.manifest.predicts
    assert isinstance(target, Classes)
    flagged = target.as_outputs(target.chosen(scored.outputs, scored.manifest.decision)) > 0
    members = scored.truth > 0
    counts = (each.sum(axis=0).tolist() for each in (members, flagged, members & flagged))
    for name, size, chosen, hits in zip(target.classes, *counts, strict=True):
        yield result.ClassScores(
            name=name,
            nodes=size,
            precision=hits / chosen if chosen else None,
            recall=hits / size if size else None,
            f1=2 * hits / (size + chosen) if size + chosen else None,
        )


def _by_degree(scored: Scored, graph: Graph, nodes: np.ndarray) -> Iterator[result.DegreeScore]:
    """By neighbours, or where no edge joins two nodes, by the rows that name each."""
    if not (found := degrees_of(graph)):
        return
    degrees = np.asarray(found.get("neighbours", sum(found.values())))[nodes]
    shares = np.arange(_DEGREE_GROUPS) / _DEGREE_GROUPS
    # Nodes without neighbours are a group of their own, however few.
    starts = np.unique([*np.quantile(degrees, shares, method="higher"), 1, degrees.max() + 1])
    for start, stop in pairwise(starts):
        if len(rows := np.flatnonzero((start <= degrees) & (degrees < stop))):
            yield result.DegreeScore(
                least=degrees[rows].min(),
                most=degrees[rows].max(),
                nodes=len(rows),
                score=scored.score(scored.manifest.metric, rows),
            )


def _drift(contestant: Contestant) -> Iterator[result.Drift]:
    graph, manifest = contestant.graph, contestant.model.manifest
    if not (reference := manifest.reference):
        return
    for kind, profiles, measured in (
        ("column", reference.columns, column_values(graph, manifest.encoding, manifest.paths)),
        ("degree", reference.degrees, degrees_of(graph).items()),
    ):
        for name, values in measured:
            if profile := profiles.get(name):
                index = profile.stability_index(values)
                # Few rows differ by chance: the index then has a chi-squared share of 1 / rows.
                beyond_luck = index - 2 * len(profile.cuts) / len(values)
                levels = {"large": _LARGE, "moderate": _MODERATE, "stable": -np.inf}
                level = next(word for word, least in levels.items() if beyond_luck >= least)
                yield result.Drift(name=name, kind=kind, index=index, level=level)


def _doubts_of_labels(contestant: Contestant) -> Iterator[str]:
    model, graph, _ = contestant
    if model.learned_from is None and not has_label_times(graph):
        yield (
            f"Model {model.manifest.record.id} does not record the nodes that it learned from, nor "
            "its tables' values. The split of these tables stands in, which is right only if it "
            "is that of training."
        )
    if unknown := _unknown_classes(contestant):
        fate = "count as mistakes" if graph.target.task == "classification" else "are left out"
        yield f"The model lacks the class {some(unknown)}, whose labels {fate}."


def _doubts(seen: int, nodes: int, drift: list[result.Drift]) -> Iterator[str]:
    if seen:
        yield f"This is no test: {counted(seen, 'node')} of these served to train or to choose."
    if nodes < _FEW_NODES:
        yield f"With only {counted(nodes, 'node')}, even the intervals are rough."
    if drifted := [each.name for each in drift if each.level == "large"]:
        yield f"These have drifted far since training: {some(drifted, 8)}."
