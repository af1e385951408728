"""The engine for a graph that one process holds whole, on a CPU or a GPU."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pasca.graph.blocks import Block, BlockSize
from pasca.graph.known_labels import known_labels, label_folds
from pasca.sgap.aggregators import OperatorName
from pasca.sgap.architecture import FeatureScaling
from pasca.sgap.engine import Engine, Features, KnownLabels, Reductions
from pasca.sgap.features import RawFeatures, ScaledFeatures
from pasca.sgap.operators import Operators, SparseMatrix, as_tensor
from pasca.sgap.shape import GPU_BLOCK_ROWS, Shape
from pasca.targets.target import Blocks, Target
from pasca_kernels.product import empty_rows

# Rows that pass through a function together, so that its temporaries stay in cache.
_BLOCK_ROWS = 1024
_READ_ROWS = 65_536
_LINE_COLUMNS = 16
_CACHED_BYTES = 16 * 2**20


def labels_on(
    target: Target, labels: np.ndarray, split: np.ndarray, device: torch.device
) -> KnownLabels[Tensor]:
    known = known_labels(target, labels, split)
    folds = label_folds(target, labels, split, np.arange(len(split)))
    return KnownLabels(as_tensor(known, device), as_tensor(folds, device), known.shape[1])


class Tensors(Reductions[Tensor]):
    """Reductions of plain tensors, such as the rows that a training reads."""

    def apply(self, function: Callable[..., Tensor], x: Tensor, *others: Tensor) -> Tensor:
        return function(x, *others)

    def update(self, function: Callable[..., Tensor], x: Tensor, *others: Tensor) -> Tensor:
        if x.nbytes < _CACHED_BYTES or x.requires_grad or not x.is_cpu:
            return function(x, *others)
        for blocks in zip(*(each.split(_BLOCK_ROWS) for each in (x, *others)), strict=True):
            function(*blocks)
        return x

    def copy(self, x: Tensor) -> Tensor:
        return x.clone()


@dataclass(frozen=True)
class MemoryEngine(Tensors, Engine[Tensor]):
    """`statistics` are the features' means and deviations [2, features], for `standard` scaling."""

    raw: RawFeatures
    operators: Operators
    statistics: Tensor
    ready: Mapping[Block, Tensor] = field(default_factory=dict, kw_only=True)
    # Only a model that reads labels is given them.
    known: KnownLabels[Tensor] | None = field(default=None, kw_only=True)

    def features(self, scaling: FeatureScaling) -> Features[Tensor]:
        return ScaledFeatures(self.raw, scaling, self.statistics)

    def operator(self, name: OperatorName) -> SparseMatrix:
        return self.operators(name)

    def degrees(self) -> Tensor:
        means = self.operator("neighbours")
        firsts = means.indices[means.indptr[:-1]]
        is_alone = firsts == torch.arange(len(firsts), device=firsts.device)
        return means.indptr.diff().masked_fill_(is_alone, 0).float()[:, None]

    def block(self, block: Block) -> Tensor:
        return self.ready[block]

    def known_labels(self) -> KnownLabels[Tensor]:
        assert self.known is not None
        return self.known

    def shape(self, target: Target, operators: Iterable[OperatorName]) -> Shape:
        stored = len(self.raw.values) if isinstance(self.raw, SparseMatrix) else None
        entries = {name: len(self.operator(name).values) for name in operators}
        nodes, features = self.raw.shape
        sizes = {block: BlockSize(width=x.shape[1]) for block, x in self.ready.items()}
        return Shape(nodes, features, stored, target.outputs, target.soft_width, entries, sizes)

    def product(self, terms: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
        total = None
        for x, weight in terms:
            total = x.new_zeros(len(x), weight.shape[1]) if total is None else total
            total.addmm_(x, weight)
        assert total is not None
        return total

    def joined(self, pieces: Iterable[tuple[int, Tensor]], width: int) -> Tensor:
        whole = empty_rows(self.raw.shape[0], width, like=self.statistics)
        for start, piece in pieces:
            whole[:, start : start + piece.shape[1]] = piece
        return whole

    def map_rows(self, function: Callable[[Tensor], Tensor], x: Tensor, width: int) -> Tensor:
        mapped = empty_rows(len(x), width, like=x)
        rows = _BLOCK_ROWS if x.is_cpu else GPU_BLOCK_ROWS
        for block, out in zip(x.split(rows), mapped.split(rows), strict=True):
            out.copy_(function(block))
        return mapped

    def select(self, x: Tensor, nodes: np.ndarray, spare: Tensor | None = None) -> Tensor:
        out = empty_rows(len(nodes), x.shape[1], like=x) if spare is None else spare
        return torch.index_select(x, 0, torch.from_numpy(nodes).to(x.device), out=out)

    def blocks(self, x: Tensor) -> Blocks:
        return partial(iter, x.split(_READ_ROWS))

    def padded(self, x: Tensor) -> Tensor:
        """A row that waits on memory comes faster if it straddles no more lines than it must."""
        nodes, width = x.shape
        spare = -width % _LINE_COLUMNS
        if not spare or spare > width // 3 or x.nbytes < _CACHED_BYTES:
            return x
        padded = empty_rows(nodes, width + spare, like=x)
        padded[:, :width], padded[:, width:] = x, 0
        return padded
