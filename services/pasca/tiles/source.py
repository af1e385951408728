"""The arrays of a graph that a `GraphReader` asks for, from whoever has the graph."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from pasca.embedding.recipe import Recipe
from pasca.graph.arrays import ADJACENCY, LOCAL, WHOLE, ArraySpec, Outline, Visibility
from pasca.graph.blocks import Block, BlockSize
from pasca.graph.graph import Graph
from pasca.graph.locality import LazyArray, LocalOrder
from pasca.tiles.scratch import scratch_vector

if TYPE_CHECKING:
    from pasca.relations.path import Path

Blocks = Mapping[Block, tuple[np.ndarray, BlockSize]]


class GraphArrays(dict[str, Any]):
    """Any `ArraySpec` is a key, and is worked out when it is first asked for. A value gives
    an array when it is sliced.

    With `structure`, features end in an embedding of the edges that are visible. The columns of
    `paths` are computed at once, into mapped files. `extras` makes further blocks of what is
    visible.
    """

    def __init__(
        self,
        graph: Graph,
        structure: Recipe | None = None,
        local_order: LocalOrder | None = None,
        paths: Sequence["Path"] = (),
        extras: Callable[[Graph], Blocks] | None = None,
    ) -> None:
        self._graph, self._structure, self._paths = graph, structure, paths
        self._extras = extras
        self._ready: dict[Visibility, Blocks] = {}
        self._matrices: dict[tuple[str, Visibility], np.ndarray | sp.csr_array] = {}
        self._local_order = local_order
        self._deriving = threading.RLock()
        outline = Outline.of(replace(graph, features=self._matrix("features", WHOLE)))
        sizes = {block: size for block, (_, size) in self._blocks(WHOLE).items()}
        of_paths = tuple(sizes.pop(place) for place in range(len(paths)))
        self.outline = outline.model_copy(
            update={"features_vary": structure is not None, "paths": of_paths, "extras": sizes}
        )

    @property
    def local_order(self) -> LocalOrder:
        if self._local_order is None:
            with self._deriving:
                self._local_order = self._local_order or LocalOrder(self._graph.adjacency)
        return self._local_order

    def read(self, name: str, rows: slice | None = None) -> np.ndarray:
        """For a `GraphReader` in this process."""
        return np.asarray(self[name][rows or slice(None)])

    def add_start(self, recipe: Recipe) -> None:
        """Add the arrays of an embedding's `Start`."""
        from pasca.embedding.fastrp import degrees_of, start_of

        start = start_of(self._graph, recipe, degrees_of(self._graph.adjacency))
        self.update(hashes=start.hashes, scales=start.scales, projected=start.projected)
        self["noise"] = np.array([start.noise])
        for name in ("hashes", "scales", "projected"):  # Of an earlier start.
            self.pop(LOCAL + name, None)

    def __missing__(self, key: str) -> np.ndarray | LazyArray:
        if key.startswith(LOCAL):
            local = self[key] = self._local(key.removeprefix(LOCAL))
            return local
        if not key.startswith("{"):
            raise KeyError(key)
        spec = ArraySpec.model_validate_json(key)
        if spec.name == "outline":
            return np.frombuffer(self.outline.model_dump_json().encode(), np.uint8)
        if spec.name in ("order", "halos"):
            return self.local_order.order if spec.name == "order" else self.local_order.halos.table
        if spec.name in ("labels", "split"):
            return np.asarray(getattr(self._graph, spec.name))
        if spec.name == "block":
            return self._blocks(spec.visibility)[spec.block][0][:, slice(*spec.columns or [None])]
        matrix = self._matrix(spec.name, spec.visibility)
        return (
            getattr(matrix, spec.part) if spec.part else matrix[:, slice(*spec.columns or [None])]
        )

    def _local(self, key: str) -> np.ndarray | LazyArray:
        stored, local = self[key], self.local_order
        if not key.startswith("{") or not (spec := ArraySpec.model_validate_json(key)).part:
            return local.rows(stored)
        matrix = self._matrix(spec.name, spec.visibility)
        if spec.part == "indptr":
            return local.indptr(matrix)
        places = spec if spec.name == "features" else ADJACENCY
        indptr = self[f"{LOCAL}{places.model_copy(update={'part': 'indptr'})}"]
        entries = local.entries(matrix, indptr, spec.part)
        are_nodes = spec.part == "indices" and spec.name != "features"
        return local.renumbered(entries) if are_nodes else entries

    def _blocks(self, visibility: Visibility) -> Blocks:
        if visibility not in self._ready:
            with self._deriving:
                if visibility not in self._ready:
                    self._ready[visibility] = dict(self._made_blocks(visibility))
        return self._ready[visibility]

    def _made_blocks(
        self, visibility: Visibility
    ) -> Iterator[tuple[Block, tuple[np.ndarray, BlockSize]]]:
        if self._paths:
            from pasca.relations.follow import path_columns

            yield from enumerate(path_columns(self._graph, self._paths, visibility, _scratch_rows))
        if self._extras:
            edges = self._matrix("adjacency", visibility)
            yield from self._extras(replace(self._graph, adjacency=edges)).items()

    def _matrix(self, name: str, visibility: Visibility) -> np.ndarray | sp.csr_array:
        if (name, visibility) not in self._matrices:
            with self._deriving:
                if (name, visibility) not in self._matrices:
                    self._matrices[name, visibility] = self._derive(name, visibility)
        return self._matrices[name, visibility]

    def _derive(self, name: str, visibility: Visibility) -> np.ndarray | sp.csr_array:
        graph = self._graph
        if name == "adjacency":
            return visibility.edges(graph.adjacency, graph.split)
        if name == "features" and not self._structure:
            return graph.features
        # These import torch, which a server that only stores graphs need not wait for.
        from pasca.embedding.structure import with_structure
        from pasca.sgap.operators import edge_triangles

        edges = self._matrix("adjacency", visibility)
        if name == "triangles" or not self._structure:
            return edge_triangles(edges, scratch_vector(graph.adjacency.nnz, "triangle counts"))
        is_sparse = None if visibility == WHOLE else self.outline.stored_features is not None
        seen = replace(graph, adjacency=edges)
        return with_structure(graph.features, seen, self._structure, is_sparse=is_sparse)


def _scratch_rows(rows: int, width: int) -> np.ndarray:
    return scratch_vector(rows * width, "columns of paths").reshape(rows, width)
