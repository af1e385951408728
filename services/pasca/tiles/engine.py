"""The engine whose matrices are recipes for tiles. Nothing is computed until it is `held`."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pasca.graph.arrays import ALL
from pasca.graph.blocks import Block
from pasca.sgap.aggregators import OperatorName
from pasca.sgap.architecture import FeatureScaling
from pasca.sgap.engine import Engine, Features, KnownLabels
from pasca.sgap.features import ScaledFeatures, features_on
from pasca.sgap.shape import Shape
from pasca.targets.target import Blocks, Target
from pasca.tiles.graph import TiledGraph
from pasca.tiles.matrices import Derived, TiledMatrix, TiledOperator, same_slices
from pasca.tiles.scheduler import BYTES_PER_NUMBER

# A number as it is read, joined and normalised, while the next batch arrives.
_BYTES_PER_READ = 20


class _RowRecipe(NamedTuple):
    """How to make rows of a matrix: from whole rows of `reads`, holding `scratch` more a row."""

    make: Callable[[slice, slice], Tensor]
    reads: Sequence[TiledMatrix]
    scratch: int


class TileEngine(Engine[TiledMatrix]):
    """What it derives is named by `scope` and its turn. So workers that run the same steps in one
    scope share their tiles, and a scope must stand for those steps and their weights.

    Tiles lie on the host, and visit the device to be multiplied. Nodes are in the local order.
    """

    holds_terms = True

    def __init__(self, graph: TiledGraph, statistics: Tensor, scope: str) -> None:
        self.graph, self._tiles, self.device = graph, graph.tiles, graph.tiles.device
        self.statistics = statistics.to(self.device)
        self._keys = (f"{scope}/{turn}" for turn in count())
        self._recipes: dict[TiledMatrix, _RowRecipe] = {}

    def features(self, scaling: FeatureScaling) -> Features[TiledMatrix]:
        return _TiledFeatures(self, scaling)

    def operator(self, name: OperatorName) -> TiledOperator:
        return self.graph.operator(name)

    def degrees(self) -> TiledMatrix:
        return self.graph.degrees()

    def block(self, block: Block) -> TiledMatrix:
        return self.graph.block(block)

    def known_labels(self) -> KnownLabels[TiledMatrix]:
        return self.graph.known_labels()

    def shape(self, target: Target, operators: Iterable[OperatorName]) -> Shape:
        entries = {name: self.graph.entries(name) for name in operators}
        return Shape.of(self.graph.reader.outline, entries)

    def apply(
        self, function: Callable[..., Tensor], x: TiledMatrix, *others: TiledMatrix
    ) -> TiledMatrix:
        inputs = (x, *others)

        def make(nodes: slice, columns: slice) -> np.ndarray:
            rows = (_rows(each, nodes, columns if each.width > 1 else ALL) for each in inputs)
            return function(*rows).numpy()

        row_bytes = BYTES_PER_NUMBER * self._tiles.layout.columns * len(inputs)
        key, reads = next(self._keys), same_slices(inputs)
        return Derived(self._tiles, key, x.width, make, reads, row_bytes, x.chosen, replaces=x)

    def update(
        self, function: Callable[..., Tensor], x: TiledMatrix, *others: TiledMatrix
    ) -> TiledMatrix:
        return self.apply(lambda rows, *others: function(rows.clone(), *others), x, *others)

    def copy(self, x: TiledMatrix) -> TiledMatrix:
        return x

    def product(self, terms: Iterable[tuple[TiledMatrix, Tensor]]) -> TiledMatrix:
        matrices, weights = zip(*terms, strict=True)
        weight = torch.cat(weights).detach().to(self.device)

        def make(nodes: slice, columns: slice) -> Tensor:
            rows = torch.cat([_rows(x, nodes) for x in matrices], dim=1)
            return rows.to(self.device) @ weight[:, columns]

        return self.by_rows(_RowRecipe(make, matrices, 0), weight.shape[1])

    def joined(self, pieces: Iterable[tuple[int, TiledMatrix]], width: int) -> TiledMatrix:
        matrices = [matrix for _, matrix in sorted(pieces, key=lambda piece: piece[0])]

        def make(nodes: slice, columns: slice) -> Tensor:
            return torch.cat([_rows(x, nodes) for x in matrices], dim=1)[:, columns]

        return self.by_rows(_RowRecipe(make, matrices, 0), width)

    def map_rows(
        self, function: Callable[[Tensor], Tensor], x: TiledMatrix, width: int
    ) -> TiledMatrix:
        """Where `x` is made row by row too, it is never stored."""
        stored = _RowRecipe(lambda nodes, columns: _rows(x, nodes), [x], 0)
        source, reads, scratch = self._recipes.get(x, stored)

        def make(nodes: slice, columns: slice) -> Tensor:
            return function(source(nodes, ALL).to(self.device))[:, columns]

        return self.by_rows(_RowRecipe(make, reads, scratch + x.width + width), width)

    def select(
        self, x: TiledMatrix, nodes: np.ndarray, spare: TiledMatrix | None = None
    ) -> TiledMatrix:
        if spare:
            self._tiles.demote(spare)
        return self._tiles.selected(x, next(self._keys), nodes)

    def blocks(self, x: TiledMatrix) -> Blocks:
        batches = self._tiles.layout.batches
        return lambda: (_rows(x, nodes) for nodes in batches(_BYTES_PER_READ * x.width))

    def held(self, matrices: Sequence[TiledMatrix]) -> AbstractContextManager[None]:
        return self._tiles.completed(matrices)

    def by_rows(self, recipe: _RowRecipe, width: int) -> TiledMatrix:
        def make(nodes: slice, columns: slice) -> np.ndarray:
            return recipe.make(nodes, columns).numpy(force=True)

        matrix = self._tiles.matrix(next(self._keys), width, make, recipe.reads, recipe.scratch)
        self._recipes[matrix] = recipe
        return matrix


@dataclass(frozen=True)
class _TiledFeatures:
    engine: TileEngine
    scaling: FeatureScaling

    def project(self, weight: Tensor) -> TiledMatrix:
        graph, weight = self.engine.graph, weight.detach().to(self.engine.device)

        def make(nodes: slice, columns: slice) -> Tensor:
            with torch.inference_mode():  # As with a cell that is used once.
                raw = features_on(graph.feature_rows(nodes), self.engine.device)
            scaled = ScaledFeatures(raw, self.scaling, self.engine.statistics)
            return scaled.project(weight[:, columns])

        return self.engine.by_rows(_RowRecipe(make, [], graph.numbers_in_row), weight.shape[1])

    def column_slices(self) -> list[tuple[slice, TiledMatrix]]:
        if not self.engine.graph.reader.outline.features:
            return []
        return [(ALL, self.engine.graph.features(self.scaling, self.engine.statistics))]


def _rows(x: TiledMatrix, nodes: slice, columns: slice = ALL) -> Tensor:
    return torch.from_numpy(x.read(nodes, columns))
