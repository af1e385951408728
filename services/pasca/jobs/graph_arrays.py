"""The views of a graph that workers read: the graph itself, and those with more columns.

A view is named `DATASET/KIND/ARGUMENT`, so its keys in the message store go with the data set's.
Any extras come before the kind, as `/with/NAME.NAME`.
"""

import threading
from collections.abc import Callable, Collection, Sequence
from weakref import WeakValueDictionary

from pasca.embedding.recipe import Recipe
from pasca.extras.codes import narrowed
from pasca.extras.fitted import Extras
from pasca.graph.blocks import EXTRAS, Extra
from pasca.graph.graph import Graph
from pasca.importing.as_of import with_merged_edges
from pasca.tiles.source import GraphArrays


def extras_view(dataset: str, extras: Collection[Extra]) -> str:
    """It can stand for the data set in the other views' names."""
    return f"{dataset}/with/{'.'.join(sorted(extras))}" if extras else dataset


def extras_in(view: str) -> tuple[Extra, ...]:
    names = view.partition("/with/")[2].partition("/")[0].split(".")
    return tuple(name for name in EXTRAS if name in names)


def as_read(graph: Graph, extras: Collection[Extra]) -> Graph:
    """The graph with the features that a job with these extras reads."""
    return narrowed(graph) if "codes" in extras else graph


def structure_view(dataset: str, recipe: Recipe) -> str:
    """The graph with structural features after its own."""
    return f"{dataset}/structure/{recipe.dimension}"


def paths_view(dataset: str, structure: Recipe | None, routes: Sequence[int]) -> str:
    """The graph with these of its routes as paths, and any structural features."""
    numbers = [structure.dimension if structure else 0, *routes]
    return f"{dataset}/paths/{'.'.join(map(str, numbers))}"


def routes_in(view: str) -> list[int]:
    _, is_paths, numbers = view.partition("/paths/")
    return [int(number) for number in numbers.split(".")[1:]] if is_paths else []


def start_view(dataset: str, recipe: Recipe) -> str:
    """The graph with the arrays of an embedding's `Start`."""
    return f"{dataset}/start/{recipe.model_dump_json()}"


class Views:
    """A view is derived once for as long as anyone holds it, as the job that needs it does."""

    def __init__(self, graph: Callable[[str], Graph]) -> None:
        self._graph = graph
        self._held: WeakValueDictionary[str, GraphArrays] = WeakValueDictionary()
        self._deriving = threading.Lock()

    def open(self, name: str) -> GraphArrays:
        if (view := self._held.get(name)) is None:
            with self._deriving:
                if (view := self._held.get(name)) is None:
                    view = self._held[name] = self._derive(name)
        return view

    def _derive(self, name: str) -> GraphArrays:
        dataset, kind, argument = [*name.split("/", 2), "", ""][:3]
        graph, extras = self._graph(dataset), None
        if kind == "with":
            _, kind, argument = [*argument.split("/", 2), "", ""][:3]
            graph = as_read(graph, extras_in(name))
            extras = Extras.fitted(graph, extras_in(name)).for_training
        graph = with_merged_edges(graph) if kind == "start" else graph
        if kind == "paths":
            from pasca.relations.fitting import PathFitter

            dimension, *routes = map(int, argument.split("."))
            fitter = PathFitter(graph)
            paths = fitter.paths(list(fitter.routes)[route] for route in routes)
            structure = Recipe.structural(dimension) if dimension else None
            return GraphArrays(graph, structure, None, paths, extras)
        # Older ledgers also have the kind `structure-inductive`.
        structure = Recipe.structural(int(argument)) if kind.startswith("structure") else None
        view = GraphArrays(graph, structure, extras=extras)
        if kind == "start":
            view.add_start(Recipe.model_validate_json(argument))
        return view
