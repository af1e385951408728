"""Views of a graph that the server derives with FastRP, and that workers read like a data set.

A view is named `DATASET/KIND/ARGUMENT`, so its keys in the message store go with the data set's.
"""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from weakref import WeakValueDictionary

import numpy as np
import scipy.sparse as sp

from pasca.embedding.recipe import Recipe
from pasca.graph.graph import TEST, VAL, Graph

Arrays = Mapping[str, np.ndarray]


def structure_view(dataset: str, recipe: Recipe, inductive: bool) -> str:
    """The graph with structural features after its own."""
    return f"{dataset}/{'structure-inductive' if inductive else 'structure'}/{recipe.dimension}"


def start_view(dataset: str, recipe: Recipe) -> str:
    """The graph with the arrays of an embedding's `Start`."""
    return f"{dataset}/start/{recipe.model_dump_json()}"


class View(dict[str, np.ndarray]):
    """Its own arrays, and else those of a graph, or with `training_` in front of another's."""

    def __init__(self, own: Arrays, whole: Arrays, training: Arrays | None = None) -> None:
        super().__init__(own)
        self._whole, self._training = whole, training

    def __missing__(self, name: str) -> np.ndarray:
        if self._training is not None and name.startswith("training_"):
            return self._training[name.removeprefix("training_")]
        return self._whole[name]


class Views:
    """A view is derived once for as long as anyone holds it, as the job that needs it does."""

    def __init__(self, graph: Callable[[str], Graph], arrays_of: Callable[[Graph], Arrays]) -> None:
        self._graph, self._arrays_of = graph, arrays_of
        self._held: WeakValueDictionary[str, View] = WeakValueDictionary()
        self._deriving = threading.Lock()

    def open(self, name: str) -> View:
        if (view := self._held.get(name)) is None:
            with self._deriving:
                if (view := self._held.get(name)) is None:
                    dataset, kind, argument = name.split("/", 2)
                    graph = self._graph(dataset)
                    view = self._held[name] = _derive(graph, kind, argument, self._arrays_of)
        return view


def _derive(graph: Graph, kind: str, argument: str, arrays_of: Callable[[Graph], Arrays]) -> View:
    # These import torch, which a server that only stores graphs need not wait for.
    from pasca.embedding.fastrp import start_of, transitions
    from pasca.embedding.structure import with_structure
    from pasca.sgap.operators import without_nodes

    if kind == "start":
        recipe = Recipe.model_validate_json(argument)
        start = start_of(graph, recipe, transitions(graph.adjacency)[1])
        own = {"hashes": start.hashes, "scales": start.scales, "projected": start.projected}
        return View(own | {"noise": np.array([start.noise])}, arrays_of(graph))

    recipe = Recipe.structural(int(argument))
    features = with_structure(graph.features, graph, recipe)
    whole = arrays_of(replace(graph, features=features))
    if kind == "structure":
        return View({}, whole)
    cut = replace(
        graph, adjacency=without_nodes(graph.adjacency, np.isin(graph.split, (VAL, TEST)))
    )
    apart = with_structure(graph.features, cut, recipe, is_sparse=sp.issparse(features))
    sizes = np.append(whole["sizes"], 1)
    return View({"sizes": sizes}, whole, arrays_of(replace(cut, features=apart)))
