"""A graph as workers read it: its outline, and runs of rows of its arrays."""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np
import scipy.sparse as sp
from pydantic import BaseModel, ConfigDict

from pasca.graph.blocks import Block, BlockSize, Extra
from pasca.graph.graph import TEST, TRAIN, VAL, Graph
from pasca.targets.kinds import AnyTarget

ALL = slice(None)
# Before the name of an array over the nodes, this asks for it in the local order.
LOCAL = "local/"


class Visibility(BaseModel):
    """What an input may see of a graph. Every edge and feature that it reads has passed this."""

    model_config = ConfigDict(frozen=True)

    # Whether the validation and test nodes are there, with their edges.
    held_out: bool = True

    @property
    def key(self) -> str:
        return "whole" if self.held_out else "training"

    def hidden(self, split: np.ndarray) -> np.ndarray:
        return np.isin(split, () if self.held_out else (VAL, TEST))

    def edges(self, edges: sp.csr_array, split: np.ndarray) -> sp.csr_array:
        """The adjacency, in which a hidden edge keeps its place and has the weight 0."""
        hidden = self.hidden(split)
        if not hidden.any():
            return edges
        is_hidden = hidden[edges.indices] | np.repeat(hidden, np.diff(edges.indptr))
        weights = np.where(is_hidden, 0, edges.data)
        return sp.csr_array((weights, edges.indices, edges.indptr), edges.shape)


WHOLE = Visibility()


class Outline(BaseModel):
    """The sizes of a graph, and what is predicted on it."""

    model_config = ConfigDict(frozen=True)

    nodes: int
    edges: int  # Each counted in both directions.
    features: int
    stored_features: int | None  # Non-zeros, where features are kept sparse.
    target: AnyTarget
    train_rows: int
    val_rows: int
    # Whether some features are made from the edges, and so depend on which are visible.
    features_vary: bool = False
    paths: tuple[BlockSize, ...] = ()
    extras: dict[Extra | Literal["held_out_codes"], BlockSize] = {}

    @property
    def blocks(self) -> dict[Block, BlockSize]:
        return dict([*enumerate(self.paths), *self.extras.items()])

    @classmethod
    def of(cls, graph: Graph) -> Self:
        return cls(
            nodes=len(graph.ids),
            edges=graph.adjacency.nnz,
            features=graph.features.shape[1],
            stored_features=None if isinstance(graph.features, np.ndarray) else graph.features.nnz,
            target=graph.target,
            train_rows=len(graph.rows(TRAIN)),
            val_rows=len(graph.rows(VAL)),
        )


class ArraySpec(BaseModel):
    """Which of a graph's arrays is asked for. It travels as JSON."""

    model_config = ConfigDict(frozen=True)

    # `triangles` is the adjacency with each edge's count of triangles as its value.
    # `order` and `halos` are those of `LocalOrder`.
    name: Literal[
        "outline",
        "labels",
        "split",
        "features",
        "adjacency",
        "triangles",
        "order",
        "halos",
        "block",
    ]
    visibility: Visibility = WHOLE
    block: Block = 0
    # Of a sparse matrix.
    part: Literal["data", "indices", "indptr"] | None = None
    # Of a dense one: the first column, and the one after the last.
    columns: tuple[int, int] | None = None

    def __str__(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


ADJACENCY, ORDER = ArraySpec(name="adjacency"), ArraySpec(name="order")


class GraphReader:
    """A graph that stays with the server. `read(name, rows)` gives an array, or some rows.

    If it `is_local`, nodes are numbered in the local order, and a row's edges are not sorted.
    """

    def __init__(
        self, read: Callable[[str, slice | None], np.ndarray], is_local: bool = False
    ) -> None:
        self._read, self._numbering, self.served = read, LOCAL * is_local, 0
        self.outline = Outline.model_validate_json(self.fact(ArraySpec(name="outline")).tobytes())
        self._offsets: dict[ArraySpec, np.ndarray] = {}

    def array(self, spec: ArraySpec | str, rows: slice | None = None) -> np.ndarray:
        """An array over the nodes. Text names one that a view adds to the graph's own."""
        return self._counted(self._read(f"{self._numbering}{spec}", rows))

    def fact(self, spec: ArraySpec | str, rows: slice | None = None) -> np.ndarray:
        """An array that is the same however nodes are numbered."""
        return self._counted(self._read(str(spec), rows))

    def neighbours(self, rows: slice) -> np.ndarray:
        """The far end of each edge of these rows, whether it is visible or not."""
        entries = slice(*self.indptr(ADJACENCY)[[rows.start, rows.stop]].tolist())
        return self.array(_with(ADJACENCY, part="indices"), entries)

    def edges(
        self,
        rows: slice = ALL,
        visibility: Visibility = WHOLE,
        values: Literal["adjacency", "triangles"] = "adjacency",
    ) -> sp.csr_array:
        """[rows, nodes]."""
        spec = ArraySpec(name=values, visibility=visibility)
        return self._sparse(ADJACENCY, spec, rows, self.outline.nodes)

    def features(
        self, rows: slice = ALL, visibility: Visibility = WHOLE, columns: slice = ALL
    ) -> np.ndarray | sp.csr_array:
        spec, width = self.features_spec(visibility), self.outline.features
        bounds = columns.indices(width)[:2]
        is_whole = bounds == (0, width)
        if self.outline.stored_features is None:
            return self.array(spec if is_whole else _with(spec, columns=bounds), rows)
        block = self._sparse(spec, spec, rows, width)
        return block if is_whole else block[:, columns]

    def block(
        self, block: Block, rows: slice = ALL, visibility: Visibility = WHOLE, columns: slice = ALL
    ) -> np.ndarray:
        bounds = columns.indices(self.outline.blocks[block].width)[:2]
        spec = ArraySpec(name="block", block=block, visibility=visibility, columns=bounds)
        return self.array(spec, rows)

    def features_spec(self, visibility: Visibility) -> ArraySpec:
        varies = self.outline.features_vary
        return ArraySpec(name="features", visibility=visibility if varies else WHOLE)

    def indptr(self, matrix: ArraySpec) -> np.ndarray:
        if matrix not in self._offsets:
            self._offsets[matrix] = self.array(_with(matrix, part="indptr"))
        return self._offsets[matrix]

    def _counted(self, array: np.ndarray) -> np.ndarray:
        self.served += array.nbytes
        return array

    def _sparse(
        self, places: ArraySpec, values: ArraySpec, rows: slice, width: int
    ) -> sp.csr_array:
        start, stop, _ = rows.indices(self.outline.nodes)
        indptr = self.indptr(places)[start : stop + 1]
        entries = slice(int(indptr[0]), int(indptr[-1]))
        data = self.array(_with(values, part="data"), entries).astype(np.float32, copy=False)
        indices = self.array(_with(places, part="indices"), entries)
        return sp.csr_array((data, indices, indptr - indptr[0]), shape=(stop - start, width))


def _with(spec: ArraySpec, **fields: object) -> ArraySpec:
    return spec.model_copy(update=fields)
