"""A graph's operators and scaled features as tiles, built from runs of its rows."""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pasca.graph.arrays import ORDER, WHOLE, ArraySpec, Visibility
from pasca.graph.blocks import Block
from pasca.graph.known_labels import known_labels, label_folds
from pasca.sgap import operators
from pasca.sgap.aggregators import OperatorName
from pasca.sgap.architecture import FeatureScaling
from pasca.sgap.engine import KnownLabels
from pasca.sgap.features import ScaledFeatures, features_on
from pasca.tiles.matrices import TiledMatrix, TiledOperator
from pasca.tiles.scheduler import Tiles

# A feature as it is read, selected, made a double and squared.
_BYTES_PER_FEATURE = 32
_LABELS, _SPLIT = ArraySpec(name="labels"), ArraySpec(name="split")


class TiledGraph:
    """As much of a graph as `visibility` shows."""

    def __init__(self, tiles: Tiles, visibility: Visibility = WHOLE) -> None:
        reader = tiles.reader
        self.reader, self.tiles, self._visibility = reader, tiles, visibility
        self._vectors: dict[str, np.ndarray] = {}
        # The most that a row of features takes, as it is stored.
        self.numbers_in_row = max(1, reader.outline.features)
        if reader.outline.stored_features is not None:
            lengths = np.diff(reader.indptr(reader.features_spec(visibility)))
            self.numbers_in_row = max(1, 2 * int(lengths.max()))

    def operator_rows(self, name: OperatorName, rows: slice) -> sp.csr_array:
        if name == "triangle":
            counts = self.reader.edges(rows, self._visibility, "triangles")
            return operators.mean_rows(counts, rows.start)
        if name == "neighbours":
            return operators.mean_rows(self._edges(rows), rows.start)
        (mean,) = self._vector("mean", self._mean_weight)
        degrees = self._vector("degrees", partial(self._degrees, mean))
        return operators.normalised_rows(name, self._augmented(rows, mean), degrees, rows.start)

    def entries(self, name: OperatorName) -> int:
        def count() -> np.ndarray:
            return np.array([sum(self.operator_rows(name, cut).nnz for cut in self._cuts())])

        return int(self._vector(f"entries/{name}", count)[0])

    def feature_rows(self, rows: slice) -> np.ndarray | sp.csr_array:
        return self.reader.features(rows, self._visibility)

    def feature_batches(self) -> Iterator[slice]:
        for rows in self.tiles.layout.batches(_BYTES_PER_FEATURE * self.numbers_in_row):
            self.tiles.check()
            yield rows

    def features(self, scaling: FeatureScaling, statistics: Tensor) -> TiledMatrix:
        outline, moments = self.reader.outline, statistics.numpy(force=True)

        def make(rows: slice, columns: slice) -> np.ndarray:
            block = self.reader.features(rows, self._visibility, columns)
            dense: np.ndarray = block if isinstance(block, np.ndarray) else block.toarray()
            if scaling == "standard":
                mean, deviation = moments[:, columns]
                dense = (dense - mean) / deviation
            elif scaling == "row":
                dense = dense * self._vector("norms", self._norms)[rows]
            return dense

        key = f"features.{self.reader.features_spec(self._visibility).visibility.key}.{scaling}"
        if scaling == "standard":
            key += hashlib.sha256(moments.tobytes()).hexdigest()[:16]
        scratch = 0 if outline.stored_features is None else self.numbers_in_row
        return self.tiles.matrix(key, outline.features, make, scratch=scratch)

    def degrees(self) -> TiledMatrix:
        def count() -> np.ndarray:
            counts = [np.diff(self._edges(cut).indptr) for cut in self._cuts()]
            return np.concatenate(counts, dtype=np.float32, casting="unsafe")[:, None]

        key = f"degrees.{self._visibility.key}"
        return self.tiles.matrix(key, 1, lambda rows, _: self._vector("neighbours", count)[rows])

    def block(self, block: Block) -> TiledMatrix:
        def make(rows: slice, columns: slice) -> np.ndarray:
            return self.reader.block(block, rows, self._visibility, columns)

        width = self.reader.outline.blocks[block].width
        return self.tiles.matrix(f"block.{block}.{self._visibility.key}", width, make)

    def known_labels(self) -> KnownLabels[TiledMatrix]:
        target, reader = self.reader.outline.target, self.reader

        def read(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            return reader.array(_LABELS, rows), reader.array(_SPLIT, rows)

        def labels(rows: slice, columns: slice) -> np.ndarray:
            return known_labels(target, *read(rows))[:, columns]

        def folds(rows: slice, columns: slice) -> np.ndarray:
            return label_folds(target, *read(rows), reader.fact(ORDER, rows))

        width = target.outputs + 1
        matrix = self.tiles.matrix("labels", width, labels, scratch=2 * width)
        return KnownLabels(matrix, self.tiles.matrix("folds", 1, folds, scratch=width), width)

    def operator(self, name: OperatorName) -> TiledOperator:
        key = f"{self._visibility.key}.{name}"
        return TiledOperator(self.tiles, key, partial(self.operator_rows, name))

    def _vector(self, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if name not in self._vectors:
            self._vectors[name] = self.tiles.vector(f"{self._visibility.key}/{name}", compute)
        return self._vectors[name]

    def _cuts(self) -> Iterator[slice]:
        for cut in self.tiles.layout.cuts:
            self.tiles.check()
            yield cut

    def _edges(self, rows: slice) -> sp.csr_array:
        return operators.without_zeros(self.reader.edges(rows, self._visibility))

    def _augmented(self, rows: slice, mean: float) -> sp.csr_array:
        return operators.with_self_loops(self._edges(rows), mean, rows.start)

    def _mean_weight(self) -> np.ndarray:
        weights = (self._edges(cut).data for cut in self._cuts())
        total, count = np.sum([(each.sum(dtype=np.float64), len(each)) for each in weights], axis=0)
        return np.array([total / count if count else 1.0])

    def _degrees(self, mean: float) -> np.ndarray:
        return np.concatenate([self._augmented(cut, mean).sum(axis=1) for cut in self._cuts()])

    def _norms(self) -> np.ndarray:
        blocks = (features_on(self.feature_rows(rows), "cpu") for rows in self.feature_batches())
        scaled = (ScaledFeatures(block, "row", torch.empty(0)) for block in blocks)
        return torch.cat([block.inverse_norms for block in scaled]).numpy()
