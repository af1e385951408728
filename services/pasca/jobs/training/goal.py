"""What a graph asks for: the metric, the class of interest, and where settings start."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from pasca.embedding.recipe import STRUCTURAL_DIMENSION, Recipe
from pasca.errors import InputError
from pasca.extras.codes import TABULAR_COLUMNS
from pasca.extras.fitted import extras_for
from pasca.graph.arrays import Visibility
from pasca.graph.blocks import EXTRAS, Extra
from pasca.graph.graph import TRAIN, VAL, Graph
from pasca.jobs.training.labels import require_neighbours
from pasca.jobs.training.paths import most_paths
from pasca.jobs.training.spec import TrainingSpec
from pasca.sgap.architecture import Settings, usual_settings
from pasca.targets.metrics import Metric

# Labels are scarce when there are more than this many nodes for each one that trains.
_SCARCE_RATIO = 10
# As `TABULAR_COLUMNS`, for all nodes together.
_TABULAR_VALUES = 2**24
# Beyond these, sparse features are too many to train on as dense rows.
_WIDE = 1024
_MANY_VALUES = 2**23
_NEEDS = {
    "blanks": "no column of numbers, dates or flags has a blank",
    "codes": "no column of categories has over 32 values",
    "fastrp": "it needs edges, and takes up to 524,288 nodes and 8 million edges",
}


@dataclass(frozen=True)
class Goal:
    metric: Metric
    positive: int | None
    unbalanced: bool
    scarce: bool
    tabular: bool
    settings: Settings
    structure: Recipe | None
    fixed_settings: Mapping[str, object]
    # How many paths a model may read. Ranking them may leave fewer.
    paths: range
    # False where links are all that the graph has, and no edge joins two of its nodes.
    has_hops: bool
    # Whether sparse features are too wide, and the labels too many, to train on dense rows.
    many_tokens: bool = False
    # Those that would tell something of the graph.
    extras: tuple[Extra, ...] = ()

    @classmethod
    def of(cls, spec: TrainingSpec, graph: Graph) -> Self:
        """Decided on training and validation labels alone."""
        graph.require_trainable()
        require_neighbours(spec, graph)
        target, (train, val) = graph.target, (graph.labels[graph.rows(p)] for p in (TRAIN, VAL))
        fixed = dict(target.fixed_settings)
        scorer = target.scorer(spec.metric, spec.positive, train, val)
        rows = math.ceil(len(train) / target.least_batches) if target.least_batches > 1 else None
        settings = usual_settings(sp.issparse(graph.features), rows)
        paths = most_paths(spec, graph)
        has_hops = graph.linked is None or bool(graph.adjacency.nnz)
        if spec.structural_features and not has_hops:
            raise InputError(
                "`structural_features` are made from edges between the rows that are predicted, "
                "which these tables lack, or cannot use since their labels have times."
            )
        structure = None
        if not paths or (has_hops and spec.structural_features != 0):
            structure = _structure(spec.structural_features, graph)
        seen = np.count_nonzero(~Visibility(held_out=not spec.inductive).hidden(graph.split))
        scarce = bool(seen > _SCARCE_RATIO * len(train)) and "consistency" not in fixed
        unbalanced = target.is_unbalanced(np.concatenate([train, val]))
        nodes, width = len(graph.split), graph.features.shape[1]
        width += structure.dimension if structure else 0
        tabular = width <= TABULAR_COLUMNS and nodes * width <= _TABULAR_VALUES
        return cls(
            scorer.metric,
            scorer.positive,
            unbalanced,
            scarce and has_hops,
            tabular,
            settings,
            structure,
            fixed,
            range(0 if width else 1, paths + 1),
            has_hops and width > 0,
            sp.issparse(graph.features) and width > _WIDE and len(train) * width > _MANY_VALUES,
            tuple(name for name in extras_for(graph) if has_hops or name != "fastrp"),
        )

    def require_allowed(self, choices: Mapping[str, Collection[Any]]) -> None:
        """Raise InputError if a setting may take a value that the task cannot train with."""
        if max(choices.get("paths", [0])) and self.paths.stop == 1:
            raise InputError(
                "There are no paths to read: they need linked tables, or edges that are "
                "`directed` or have a type, attributes or a time, and `max_paths` above 0."
            )
        for extra in EXTRAS:
            if any(choices.get(extra, ())) and extra not in self.extras:
                raise InputError(f"There is nothing for {extra} to read: {_NEEDS[extra]}.")
        for name, off in self.fixed_settings.items():
            if set(choices[name]) != {off}:
                raise InputError(f"The setting {name} does not suit this task: leave it out.")


def _structure(dimension: int | None, graph: Graph) -> Recipe | None:
    has_features = graph.features.shape[1] > 0
    if not has_features and (dimension == 0 or not graph.adjacency.nnz):
        lack = "`structural_features` is 0" if dimension == 0 else "no edges to make some from"
        raise InputError(
            f"The graph has no features, and {lack}: add columns to the nodes table or a file "
            "with `features` (pasca inspect shows any that were left out)."
        )
    dimension = dimension or (0 if has_features else STRUCTURAL_DIMENSION)
    return Recipe.structural(dimension) if dimension else None
