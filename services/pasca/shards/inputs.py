"""SGAP's operators and scaled features, built from runs of a graph's rows."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pasca.graph.graph import TEST, VAL
from pasca.sgap import operators
from pasca.sgap.aggregators import OperatorName
from pasca.sgap.architecture import FeatureScaling
from pasca.sgap.features import ScaledFeatures, block_statistics, features_on
from pasca.shards.engine import Shards
from pasca.shards.graph import GraphRows
from pasca.shards.tiles import Matrix, Operator

# A feature as it is read, selected, made a double and squared.
_BYTES_PER_FEATURE = 32


class Inputs:
    """`training` stands for the graph without the validation and test nodes' edges."""

    def __init__(self, graph: GraphRows, shards: Shards) -> None:
        self.graph, self.shards = graph, shards
        self._vectors: dict[str, np.ndarray] = {}

    @cached_property
    def split(self) -> np.ndarray:
        return self.graph.array("split")

    @cached_property
    def numbers_in_row(self) -> int:
        """The most that a row of features takes, as it is stored."""
        graph = self.graph
        if not graph.is_sparse:
            return graph.width
        names = {"features", graph.training_features}
        return max(1, *(2 * int(np.diff(graph.offsets(name)).max()) for name in names))

    def operator(self, name: OperatorName, training: bool = False) -> Operator:
        key = f"{'training' if training else 'whole'}.{name}"
        return self.shards.operator(key, partial(self.operator_rows, name, training))

    def operator_rows(self, name: OperatorName, training: bool, rows: slice) -> sp.csr_array:
        if name == "triangle":
            counts = self.graph.adjacency(rows, "triangles.training" if training else "triangles")
            return operators.triangle_rows(counts, rows.start)
        (mean,) = self._vector(f"mean/{training}", partial(self._mean_weight, training))
        degrees = self._vector(f"degrees/{training}", partial(self._degrees, training, mean))
        augmented = operators.with_self_loops(self._edges(training, rows), mean, rows.start)
        return operators.normalised_rows(name, augmented, degrees, rows.start)

    def entries(self, name: OperatorName) -> int:
        def count() -> np.ndarray:
            return np.array([self.operator_rows(name, False, cut).nnz for cut in self._cuts()])

        return int(self._vector(f"entries/{name}", lambda: count().sum(keepdims=True))[0])

    def statistics(self, inductive: bool) -> Tensor:
        def blocks() -> Iterator[np.ndarray | sp.csr_array]:
            name = self.graph.training_features if inductive else "features"
            for rows, block in self._feature_blocks(name):
                yield block[~self._held_out[rows]] if inductive else block

        compute = partial(block_statistics, blocks(), self.graph.width)
        return torch.from_numpy(self._vector(f"statistics/{inductive}", compute))

    def features(self, scaling: FeatureScaling, inductive: bool, name: str = "features") -> Matrix:
        def make(rows: slice, columns: slice) -> np.ndarray:
            block = self.graph.features(rows, columns, name)
            dense: np.ndarray = block.toarray() if self.graph.is_sparse else block  # type: ignore[union-attr]
            if scaling == "standard":
                mean, deviation = self.statistics(inductive).numpy()[:, columns]
                dense = (dense - mean) / deviation
            elif scaling == "row":
                dense = dense * self._vector(f"norms/{name}", partial(self._norms, name))[rows]
            return dense

        key = f"{name}.{scaling}" + ".inductive" * (inductive and scaling == "standard")
        scratch = self.numbers_in_row * self.graph.is_sparse
        return self.shards.matrix(key, self.graph.width, make, scratch=scratch)

    def _vector(self, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if key not in self._vectors:
            self._vectors[key] = self.shards.vector(key, compute)
        return self._vectors[key]

    @cached_property
    def _held_out(self) -> np.ndarray:
        return np.isin(self.split, (VAL, TEST))

    def _cuts(self) -> Iterator[slice]:
        for cut in self.shards.layout.cuts:
            self.shards.check()
            yield cut

    def _edges(self, training: bool, rows: slice) -> sp.csr_array:
        edges = self.graph.adjacency(rows)
        if training:
            edges = operators.without_nodes(edges, self._held_out, rows.start)
        return operators.without_zeros(edges)

    def _mean_weight(self, training: bool) -> np.ndarray:
        weights = (self._edges(training, cut).data for cut in self._cuts())
        total, count = np.sum([(each.sum(dtype=np.float64), len(each)) for each in weights], axis=0)
        return np.array([total / count if count else 1.0])

    def _degrees(self, training: bool, mean: float) -> np.ndarray:
        return np.concatenate(
            [
                operators.with_self_loops(self._edges(training, cut), mean, cut.start).sum(axis=1)
                for cut in self._cuts()
            ]
        )

    def _feature_blocks(self, name: str) -> Iterator[tuple[slice, np.ndarray | sp.csr_array]]:
        for rows in self.shards.layout.batches(_BYTES_PER_FEATURE * self.numbers_in_row):
            self.shards.check()
            yield rows, self.graph.features(rows, name=name)

    def _norms(self, name: str) -> np.ndarray:
        blocks = (features_on(block, "cpu") for _, block in self._feature_blocks(name))
        scaled = (ScaledFeatures(block, "row", torch.empty(0)) for block in blocks)
        return torch.cat([block.inverse_norms for block in scaled]).numpy()
