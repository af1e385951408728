"""A model's confusion matrix, cut to a size that can be read."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pasca.deliver.model import Model, predicted_classes
from pasca.graph.graph import TEST, VAL, Graph

MOST_CLASSES = 12
_MOST_MISTAKES = 8


class Row(NamedTuple):
    name: str
    counts: list[int]
    nodes: int
    right: int
    predicted: int


class Mistake(NamedTuple):
    actual: str
    predicted: str
    nodes: int


@dataclass(frozen=True)
class Confusion:
    """A row for each of the largest classes, and then one for the `others`, if there are any."""

    part: str
    rows: list[Row]
    others: int
    mistakes: list[Mistake]  # The commonest, among all classes.


def confusion(model: Model, graph: Graph) -> Confusion:
    """On the test nodes, or on the validation nodes where there are none."""
    part, nodes = "test", graph.rows(TEST)
    if not len(nodes):
        part, nodes = "validation", graph.rows(VAL)
    # A model's classes are the first of its graph's, so the numbers agree.
    actual = graph.labels[nodes]
    predicted = predicted_classes(model.manifest, model.probabilities(graph)[nodes])

    sizes = np.bincount(actual, minlength=len(graph.classes))
    present = np.union1d(actual, predicted)
    kept = np.sort(present[np.argsort(-sizes[present], kind="stable")[:MOST_CLASSES]])
    others = len(present) - len(kept)
    names = [graph.classes[label] for label in kept] + [f"{others:,} more"] * bool(others)
    places = np.full(len(graph.classes), len(kept))
    places[kept] = np.arange(len(kept))
    counts = np.zeros((len(names), len(names)), np.int64)
    np.add.at(counts, (places[actual], places[predicted]), 1)
    is_right = actual == predicted
    right = np.bincount(places[actual[is_right]], minlength=len(names))

    wrong = np.stack([actual, predicted], axis=1)[~is_right]
    pairs, repeats = np.unique(wrong, axis=0, return_counts=True)
    commonest = np.argsort(-repeats, kind="stable")[:_MOST_MISTAKES]
    return Confusion(
        part=part,
        rows=[
            Row(name, row, sum(row), int(right[place]), int(counts[:, place].sum()))
            for place, (name, row) in enumerate(zip(names, counts.tolist(), strict=True))
        ],
        others=others,
        mistakes=[
            Mistake(graph.classes[one], graph.classes[other], int(count))
            for (one, other), count in zip(pairs[commonest], repeats[commonest], strict=True)
        ],
    )
