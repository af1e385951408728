"""All that a model reads of a graph, as plain matrices that can be cut down or altered."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch

from pasca.columns.matrix import Matrix
from pasca.graph.blocks import Block
from pasca.sgap.engine import KnownLabels
from pasca.sgap.features import features_on
from pasca.sgap.memory import MemoryEngine
from pasca.sgap.operators import Operators, as_tensor, operators_of


@dataclass(frozen=True)
class Scene:
    # Encoded, and followed by any structural ones.
    features: Matrix
    adjacency: sp.csr_array
    blocks: Mapping[Block, np.ndarray]
    # The known labels and their folds, for a model that reads them.
    known: tuple[np.ndarray, np.ndarray] | None
    # By device. Scenes that differ only in their values share these.
    _operators: dict[torch.device, Operators] = field(default_factory=dict)

    def engine(self, statistics: torch.Tensor) -> MemoryEngine:
        device, known = statistics.device, None
        operators = self._operators.setdefault(device, operators_of(self.adjacency, device))
        if self.known:
            labels, folds = (as_tensor(each, device) for each in self.known)
            known = KnownLabels(labels, folds, labels.shape[1])
        ready = {block: as_tensor(x, device) for block, x in self.blocks.items()}
        raw = features_on(self.features, device)
        return MemoryEngine(raw, operators, statistics, ready=ready, known=known)

    def with_edges(self, adjacency: sp.csr_array) -> Self:
        return replace(self, adjacency=adjacency, _operators={})

    def take(self, nodes: np.ndarray) -> Self:
        """These rising nodes, and the edges between them."""
        if len(nodes) == self.features.shape[0]:
            return self
        known = self.known and (self.known[0][nodes], self.known[1][nodes])
        blocks = {block: x[nodes] for block, x in self.blocks.items()}
        return type(self)(self.features[nodes], self.adjacency[nodes][:, nodes], blocks, known)


def without_entries(adjacency: sp.csr_array, is_dropped: np.ndarray) -> sp.csr_array:
    kept = ~is_dropped
    starts = adjacency.indptr - np.flatnonzero(is_dropped).searchsorted(adjacency.indptr)
    arrays = adjacency.data[kept], adjacency.indices[kept], starts.astype(adjacency.indptr.dtype)
    return sp.csr_array(arrays, adjacency.shape)


def without_nodes(adjacency: sp.csr_array, is_hidden: np.ndarray) -> sp.csr_array:
    """They keep their numbers, and lose their edges."""
    from_hidden = np.repeat(is_hidden, np.diff(adjacency.indptr))
    return without_entries(adjacency, from_hidden | is_hidden[adjacency.indices])


def around(
    adjacency: sp.csr_array, seeds: np.ndarray, hops: int, most_nodes: int, most_entries: int
) -> np.ndarray:
    """The seeds and the nodes nearest to them, rising. The last hop that fits may be a sample."""
    inside, frontier, degrees = seeds, seeds, np.diff(adjacency.indptr)
    for _ in range(hops):
        reached = np.setdiff1d(adjacency[frontier].indices, inside)
        reached = np.random.default_rng(0).permutation(reached)[: max(0, most_nodes - len(inside))]
        frontier = reached[degrees[reached].cumsum() <= most_entries - degrees[inside].sum()]
        inside = np.concatenate([inside, frontier])
    return np.sort(inside)
